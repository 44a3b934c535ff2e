// Changes bookings, is refused some, and loses an answer. The site's clock is Berlin's.

import assert from "node:assert/strict";

import { faultsOf, launch, open, signedIn, SIZES } from "./chromium.js";
import { as, rota, step, until } from "./lab.js";

const browser = await launch();
const ada = await signedIn(browser, "ada");
const bob = await signedIn(browser, "bob");
const { page, button, sees, dialog } = ada;

// The clocks go back on the last Sunday of October. The day after it begins a week without a change.
const october = new Date(Date.UTC(new Date(Date.now() + 90 * 86_400_000).getUTCFullYear(), 9, 31));
const dayAfterChange = (days) =>
  new Date(october.getTime() + (days - october.getUTCDay()) * 86_400_000).toISOString().slice(0, 10);
const DAY = dayAfterChange(1);
const hour = (time) =>
  new Date(time).toLocaleTimeString("en-GB", { timeZone: "Europe/Berlin", timeStyle: "short" });
const booked = () =>
  rota("ada", "bookings")
    .sort((a, b) => a.id - b.id)
    .map(
      ({ holder, cards, from, until }) =>
        `${holder} ${cards[0]?.index ?? "waits"} ${hour(from)}-${hour(until)}`,
    );
const book = (user, gpu, hours) => rota(user, "book", "--gpu", String(gpu), `${DAY} ${hours}`).id;
const releaseAll = () =>
  rota("ada", "bookings").forEach(({ id }) => as("cyd", "rota", "bookings", "release", String(id)));

/** Returns the point at an hour of the day on a GPU's row, in the lane of its bookings. */
async function point(gpu, hours, hoursInDay = 24) {
  const box = await page.locator(`.track[data-gpu="${gpu}"]`).boundingBox();
  return [box.x + (box.width * hours) / hoursInDay, box.y + 18];
}
async function drag(from, to) {
  await page.mouse.move(...(await from));
  await page.mouse.down();
  await page.mouse.move(...(await to), { steps: 4 });
  await page.mouse.up();
}
async function save(expected) {
  await button("Save").click();
  await until(() => booked().join() === expected);
  await dialog.waitFor({ state: "hidden" });
  await page.reload();
}

await step("a booking is dragged to another time and GPU, and resized at both ends", async () => {
  book("ada", 0, "9:30..12:15");
  await open(page, `/calendar?view=day&from=${DAY}`);
  await drag(point(0, 10.5), point(1, 13.5));
  assert.deepEqual(booked(), ["ada 0 09:30-12:15"]);
  await save("ada 1 12:30-15:15");
  await drag(point(1, 15.2), point(1, 17.5));
  await save("ada 1 12:30-18:00");
  await drag(point(1, 12.55), point(1, 10.5));
  await save("ada 1 10:00-18:00");
});

await step("its note is set and emptied, and it is extended and given away", async () => {
  for (const note of ["thesis", ""]) {
    await page.locator(".bar.mine").click();
    await dialog.getByLabel("Note").fill(note);
    await save("ada 1 10:00-18:00");
    assert.equal(rota("ada", "bookings")[0].note, note);
  }
  await button("Extend").click();
  await button("Extend booking").click();
  await sees("10:00 to 19:00");
  await button("Give to someone").click();
  await dialog.getByLabel("New owner's user name").fill("bbo");
  await page.keyboard.press("Enter");
  await dialog.getByRole("alert").getByText("bob").waitFor();
  await dialog.getByLabel("New owner's user name").fill("bob");
  await page.keyboard.press("Enter");
  await sees("Booked for bob");
  assert.deepEqual(booked(), ["bob 1 10:00-19:00"]);
});

await step(
  "clicking someone's booking offers to wait, and the answer names the GPU and the place",
  async () => {
    rota("cyd", "book", "--gpu", "1", "--wait", `${DAY} 10:00..12:00`);
    await page.locator(".bar.theirs").click();
    await sees("You will be number 2 on the waiting list for GPU 1 (a100)");
    await button("Book", dialog).click();
    await sees("You are number 2 on the waiting list for GPU 1 (a100)");
    await button("Leave waiting list").click();
    await until(() => booked().length === 2);
  },
);

await step("a refusal offers another GPU, the nearest slot and the waiting list, as buttons", async () => {
  for (const [label, expected] of [
    [/^Book GPU 0 \(a100\) instead$/, "ada 0 17:00-20:00"],
    [/^Book .* 19:00 to 22:00 instead$/, "ada 1 19:00-22:00"],
    [/^Join the waiting list$/, "ada waits 17:00-20:00"],
  ]) {
    await page.reload();
    await drag(point(1, 19.5), point(1, 17.5));
    await dialog.getByRole("button", { name: label }).waitFor();
    assert.doesNotMatch(await dialog.getByRole("alert").textContent(), /--|“/);
    if (expected.includes("waits")) assert.deepEqual(await faultsOf(page), []);
    await dialog.getByRole("button", { name: label }).click();
    await until(() => booked().at(-1) === expected);
    as("ada", "rota", "bookings", "release");
  }
});

await step("an open form notices a clash, and that the clash is over", async () => {
  await page.reload();
  await drag(point(2, 3.5), point(2, 4.5));
  await sees("You get GPU 2");
  book("bob", 2, "4:00..6:00");
  await button("Join the waiting list").waitFor();
  releaseAll();
  await sees("You get GPU 2");
  await page.keyboard.press("Escape");
});

await step("a form that is opened for now says now, and a lost answer books only once", async () => {
  await open(page, "/calendar");
  await button("Book").click();
  assert.equal(await dialog.getByLabel("From").inputValue(), "now");
  await page.route("/api/v1/bookings", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button("Book", dialog).click();
  await dialog.getByRole("alert").getByText("Rota is not responding").waitFor();
  assert.equal(booked().length, 1);
  await button("Book", dialog).click();
  await sees("Booked for ada");
  assert.equal(booked().length, 1);
  releaseAll();
});

await step("a start that passes while the form is open becomes now", async () => {
  await open(page, `/calendar?view=day&from=${DAY}`);
  await page.mouse.click(...(await point(0, 8.5)));
  await sees("You get GPU 0");
  await page.route("/calendar?*", async (route) => {
    const response = await route.fetch();
    const body = (await response.text()).replace(/data-now="[^"]*"/, `data-now="${DAY}T08:01"`);
    await route.fulfill({ response, body });
  });
  await until(async () => (await dialog.getByLabel("From").inputValue()) === "now");
  await page.unrouteAll({ behavior: "wait" });
  await page.keyboard.press("Escape");
});

await step("the heading is kept up to date with the grid", async () => {
  const heading = page.locator("#heading p");
  const text = await heading.textContent();
  await heading.evaluate((line) => (line.textContent = "yesterday"));
  await until(async () => (await heading.textContent()) === text);
});

await step("each of the two hours that autumn has at two o'clock can be booked", async () => {
  await open(page, `/calendar?view=day&from=${dayAfterChange(0)}`);
  for (const gpu of [0, 1]) {
    await page.mouse.click(...(await point(gpu, 2.5 + gpu, 25)));
    await sees(`You get GPU ${gpu}`);
    await button("Book", dialog).click();
    await dialog.waitFor({ state: "hidden" });
  }
  const times = rota("ada", "bookings").map(({ from, until }) =>
    [from, until].map((time) => time.slice(11, 16)),
  );
  assert.deepEqual(times, [
    ["00:00", "01:00"],
    ["01:00", "02:00"],
  ]);
});

await step("a booking that began the day before moves only as far as it is dragged", async () => {
  releaseAll();
  rota("ada", "book", "--gpu", "0", "--from", `${DAY} 20:00`, "--for", "14h");
  await open(page, `/calendar?view=day&from=${dayAfterChange(2)}`);
  await drag(point(0, 5.5), point(0, 4.5));
  await save("ada 0 19:00-09:00");
});

await step("a weekly booking is made and called off as a whole", async () => {
  releaseAll();
  await open(page, `/calendar?view=day&from=${DAY}`);
  await page.mouse.click(...(await point(0, 8.5)));
  await dialog.getByText("More GPUs, weekly repeats").click();
  await dialog.getByLabel("Repeat weekly").fill("3");
  await sees("It repeats in the next 2 weeks");
  await button("Book", dialog).click();
  await button("Cancel this and later weeks").waitFor();
  assert.equal(booked().length, 3);
  await button("Cancel this and later weeks").click();
  await until(() => booked().length === 0);
});

await step("on a phone the week says that it scrolls, and a short booking's label can be read", async () => {
  book("ada", 0, "9:00..10:00");
  await bob.page.setViewportSize(SIZES.phone);
  await open(bob.page, `/calendar?from=${DAY}`);
  await bob.sees("Swipe sideways");
  const label = bob.page.locator(".bar > span");
  assert.ok(await label.evaluate((span) => span.clientWidth > 15 && span.scrollWidth <= span.clientWidth));
});

await step("a tab follows when someone else signs in", async () => {
  await open(page, "/guide");
  const other = await page.context().newPage();
  await other.goto(as("bob", "rota", "portal"));
  await page.bringToFront();
  await page.locator(".self").getByText("bob").waitFor();
});

await step("no script failed", () => assert.deepEqual([...ada.scriptErrors(), ...bob.scriptErrors()], []));
await browser.close();
