// Uses the portal in Chromium, as people do.

import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";

import { atProvider, faultsOf, launch, open, visitor } from "./chromium.js";
import { as, home, rota, step, until } from "./lab.js";
import { provide } from "./provider.js";

const origin = `http://127.0.0.1:${process.env.PORT}`;
const HOSTILE = `<script>alert(1)</script>"'><img src=x onerror=alert(2)>`;
const provider = await provide(process.env.PROVIDER_PORT, [
  { client_id: "rota", client_secret: "not so secret", redirect_uris: [`${origin}/signin/oidc`] },
]);
const browser = await launch();
const { page, troubles } = await visitor(browser, origin);
const button = (name, on = page) => on.getByRole("button", { name, exact: true });
const sees = (text, on = page) => on.getByText(text).first().waitFor();

await step("an account at the provider that nobody has linked gets no session", async () => {
  const stranger = await visitor(browser, origin);
  await stranger.page.goto("/");
  await button("Sign in with University", stranger.page).click();
  await atProvider(stranger.page, "ada");
  await sees("Your single sign-on identity is not linked to any user here yet", stranger.page);
  assert.deepEqual(await stranger.page.evaluate(() => localStorage.length), 0);
  await stranger.page.context().close();
});

await step(
  "a link signs in, the account is linked, and the provider then leads to the page that was asked for",
  async () => {
    await page.goto(as("ada", "rota", "portal"));
    await sees("3 of 3 GPUs free");
    await sees("No jobs are running or waiting.");
    await page.getByRole("link", { name: "ada" }).click();
    await button("Link my login").click();
    await atProvider(page, "s-1815");
    await sees("s-1815 at http://localhost");
    await button("Sign out").click();
    await page.waitForURL("/signin");
    await page.context().clearCookies();
    await page.goto("/jobs?mine=true");
    await button("Sign in with University").click();
    await atProvider(page, "s-1815");
    await page.waitForURL("/jobs?mine=true");
    await sees("No jobs match your search.");
  },
);

const day = (offset) => {
  const now = new Date();
  const monday = Date.UTC(
    now.getUTCFullYear(),
    now.getUTCMonth(),
    now.getUTCDate() + 14 - ((now.getUTCDay() + 6) % 7),
  );
  return new Date(monday + offset * 86_400_000).toISOString().slice(0, 10);
};
const booked = () =>
  rota("ada", "bookings").map(
    ({ holder, cards, from, until }) => `${holder} ${cards[0].index} ${from} ${until}`,
  );
async function drag(gpu, from, to) {
  const box = await page.locator(`.track[data-gpu="${gpu}"]`).boundingBox();
  await page.mouse.move(box.x + (box.width * from) / 7, box.y + box.height - 10);
  await page.mouse.down();
  await page.mouse.move(box.x + (box.width * to) / 7, box.y + box.height - 10, { steps: 4 });
  await page.mouse.up();
}

await step("a drag snaps to the house's block, and books it", async () => {
  await page.goto(`/calendar?from=${day(0)}`);
  await drag(1, 0.4, 1.7);
  await sees("You get GPU 1 (a100)");
  await page.getByRole("dialog").getByLabel("Note").fill(HOSTILE);
  await button("Book", page.getByRole("dialog")).click();
  await page.locator(".bar.mine").getByText(HOSTILE).waitFor();
  assert.deepEqual(booked(), [`ada 1 ${day(0)}T00:00:00Z ${day(3)}T00:00:00Z`]);
});

await step("a broken rule is shown before it can be confirmed", async () => {
  await drag(2, 3.2, 3.9);
  await page.getByRole("alert").getByText("You can't book two time blocks in a row").waitFor();
  assert.ok(await button("Book", page.getByRole("dialog")).isDisabled());
  await page.keyboard.press("Escape");
});

await step("the keyboard alone books, and the booking can be called off", async () => {
  await page.reload();
  await button("Book").focus();
  while (!(await page.evaluate(() => document.activeElement.matches(".track"))))
    await page.keyboard.press("Tab");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"])
    await page.keyboard.press(key);
  await sees("You get GPU 2 (a100)");
  await page.keyboard.press("Enter");
  await page.locator("#booking-2").waitFor();
  assert.equal(booked()[1], `ada 2 ${day(5)}T00:00:00Z ${day(7)}T00:00:00Z`);
  await button("Cancel booking", page.locator("#booking-2")).click();
  await page.locator("#booking-2").waitFor({ state: "detached" });
  assert.equal(booked().length, 1);
});

await step("without a public address there is no feed, and the file has the booking", async () => {
  assert.equal(await button("Create calendar link").count(), 0);
  const link = page.getByRole("link", { name: "Download my bookings" });
  const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
  assert.match(
    readFileSync(await download.path(), "utf8"),
    new RegExp(`DTSTART:${day(0).replaceAll("-", "")}T000000Z`),
  );
});

let job;
await step("the form shows its script and its start, and the job's log grows", async () => {
  await open(page, "/jobs/new");
  await page.getByRole("textbox", { name: "Time limit" }).fill("soon");
  await page.getByRole("alert").getByText("soon").waitFor();
  await page.getByRole("textbox", { name: "Time limit" }).fill("20m");
  await page.getByRole("textbox", { name: "Name" }).fill(HOSTILE);
  await page
    .getByLabel("Commands")
    .fill(
      `printf '10%%\\r\\033[32m<b>first</b>\\033[0m\\n'\nuntil [ -e go ]; do sleep 0.1; done\necho second\nsleep 600`,
    );
  await sees("The job would start now. It gets 1 GPU");
  await page.locator("[data-field=script]").getByText("sleep 600").waitFor();
  const script = await page.locator("[data-field=script]").textContent();
  await button("Submit").click();
  await page.waitForURL(/jobs\/\d+$/);
  job = page.url().split("/").pop();
  assert.equal(as("ada", "scontrol", "write", "batch_script", job, "-"), script.trim());
  await until(async () => (await page.locator(".log").textContent()) === "<b>first</b>\n");
  as("ada", "touch", "go");
  await until(async () => (await page.locator(".log").textContent()) === "<b>first</b>\nsecond\n");
  assert.equal(await page.locator("h1 bdi").textContent(), HOSTILE);
});

await step("it is extended, cancelled and resubmitted", async () => {
  await button("Add time").click();
  await page.locator(".facts").getByText("1h20m").waitFor();
  await button("Cancel job").click();
  await page.getByRole("button", { name: /^Resubmit( unchanged)?$/ }).click();
  await page.waitForURL(`/jobs/${++job}`);
  await page.locator(".log").getByText("second").waitFor();
});

await step("a waiting job says why, and the suggested change starts it", async () => {
  const waiting = as("ada", "sbatch", "--parsable", "--gres=gpu:3", "--time=1:00:00", "--wrap", "true");
  await page.goto(`/jobs/${waiting}`);
  await sees("This job is at position 1 in the queue");
  await page.getByRole("button", { name: "Change the job to 2 GPUs" }).click();
  await sees(`Job ${waiting} completed`);
});

await step("a search narrows the list as one types, and the front page follows the cards", async () => {
  await page.goto("/jobs");
  await until(async () => (await page.locator("tbody tr").count()) === 3);
  await page.getByRole("searchbox").fill("<SCRIPT");
  await until(async () => (await page.locator("tbody tr").count()) === 2);
  await page.goto("/");
  writeFileSync("cards/0.percent", "87");
  await page.locator(".card").first().getByText("87%").waitFor();
});

await step("files go up and come down, as the user", async () => {
  await open(page, "/files");
  await page.getByLabel("Name of the new folder").fill("my data");
  await button("Create").click();
  await page.getByRole("link", { name: "my data" }).click();
  await sees("This folder is empty.");
  const [name, buffer] = [
    "<img src=x onerror=alert(3)> é&.html",
    Buffer.from("<script>alert(4)</script>".repeat(20_000)),
  ];
  await page.locator("input[type=file]").setInputFiles({ name, mimeType: "text/html", buffer });
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download").click()]);
  assert.deepEqual(readFileSync(await download.path()), buffer);
  assert.equal(statSync(`${home("ada")}/my data/${name}`).uid, Number(as("ada", "id", "-u")));
});

await step("a deleted file comes back from a snapshot, and a cache is named", async () => {
  as(
    "ada",
    "sh",
    "-c",
    'echo draft >"my data/<b>text" && mkdir -p .snapshots/monday .cache/pip && cp -a "my data" .snapshots/monday',
  );
  as("ada", "sh", "-c", 'rm "my data/<b>text" && head -c 3M /dev/urandom >.cache/pip/wheel');
  await page.getByRole("link", { name: "Earlier versions" }).click();
  await button("Clear pip's cache").waitFor();
  await page.getByRole("link", { name: "<b>text" }).click();
  await page.waitForURL(/text/);
  await button("Restore from monday").click();
  await sees("The earlier version is restored.");
  assert.equal(readFileSync(`${home("ada")}/my data/<b>text`, "utf8"), "draft\n");
});

await step("an environment is made, and found by a package in it", async () => {
  await open(page, "/software");
  await page.getByLabel("Name").first().fill("thesis");
  await button("Create environment").click();
  await button("Open notebook in thesis").waitFor();
  await page.getByRole("searchbox").fill("setuptools");
  await button("Search").click();
  await page.getByText(/^setuptools \d/).waitFor();
});

await step("a second click on its notebook leads to the first, and takes no other GPU", async () => {
  for (let clicks = 0; clicks < 2; clicks++) {
    await open(page, "/software");
    await button("Open notebook in thesis").click();
    await page.waitForURL(/\/apps?\//, { waitUntil: "commit" });
  }
  await page.goto("about:blank");
  assert.equal(rota("ada", "app", "list").yours.length, 1);
  as("ada", "rota", "app", "stop");
  await until(() => rota("ada", "app", "list").yours.length === 0);
});

await step("one click opens a notebook at an origin of its own, and a cell runs on its GPU", async () => {
  await page.goto("/");
  await button("Open a notebook").click();
  await page.waitForURL(/^http:\/\/p\d+\.localhost:\d+\/app\//);
  await page.locator('.jp-LauncherCard[data-category="Notebook"]').first().click();
  // The toolbar's indicator says idle before there is a kernel, and JupyterLab drops a cell that is run then.
  await page.locator(".jp-StatusBar-TextItem", { hasText: "| Idle" }).waitFor();
  await page
    .locator(".jp-Cell .cm-content")
    .first()
    .fill("import os; print('on', os.environ['SLURM_JOB_GPUS'], 'as', os.environ['USER'])");
  await page.keyboard.press("Shift+Enter");
  const [{ cards }] = rota("ada", "app", "list").yours;
  assert.equal(await page.locator(".jp-OutputArea-output").textContent(), `on ${cards[0].index} as ada\n`);
  await page.goto("/apps");
  await button("Stop").click();
  await until(() => rota("ada", "app", "list").yours.length === 0);
});

await step("an app that can't start says why", async () => {
  as(
    "ada",
    "sh",
    "-c",
    `mkdir -p .config/rota/apps && printf 'program = "sh"\\narguments = ["-c", "echo no licence; exit 3", "{socket}"]' >.config/rota/apps/broken.toml`,
  );
  await open(page, "/apps");
  await button("Start broken").click();
  await page.locator(".log").getByText("no licence").waitFor();
  await sees("has ended");
});

const admin = await visitor(browser, origin);
await step(
  "an administrator takes a card out, sets a limit, announces, enters maintenance, and undoes",
  async () => {
    const on = admin.page;
    const form = (route) => on.locator(`form[data-api$="admin/${route}"]`);
    await on.goto(as("cyd", "rota", "portal"));
    await on.getByRole("link", { name: "Administration" }).click();
    await on.getByLabel("Reason for taking GPU 2 out of service").fill("its fan rattles");
    await on.keyboard.press("Enter");
    await sees("Its fan rattles", on);
    await form("limits").getByLabel("At most").fill("2");
    await button("Set limit", on).click();
    await on.locator("#policy").getByText("Limit:").waitFor();
    await on.getByLabel("Message").fill(HOSTILE);
    await button("Announce", on).click();
    await sees("The announcement is being sent to everyone.", on);
    await form("maintenance")
      .getByLabel("From")
      .fill(`${day(3)} 9:00`);
    await form("maintenance").getByLabel("Until").fill("+8h");
    await button("Schedule maintenance", on).click();
    await on.locator("#windows").getByText("The whole machine").waitFor();
    assert.equal(rota("bob", "admin", "policy").limits[0].most, 2);
    await button("Undo", on).last().click();
    await on.locator("#policy").getByText("There are no limits on users or accounts.").waitFor();
    await form("limits").getByLabel("Name").fill("bob");
    await form("limits").getByLabel("At most").fill("many");
    await button("Set limit", on).click();
    await sees("“At most” can't be 'many': it must be a whole number.", on);
    await form("limits").getByLabel("At most").fill("1");
    await button("Set limit", on).click();
    await on.locator("#policy").getByText("bob").waitFor();
    await page.goto("/");
    await page.locator(".banner").getByText(HOSTILE).waitFor();
    await on.locator("[data-private$=announcements]").getByText(HOSTILE).waitFor();
    await page.locator(".card").last().getByText("out of service").waitFor();
  },
);

await step("the guide's examples are accepted as they are", async () => {
  await page.goto("/guide");
  await sees("You can't book two time blocks in a row");
  const examples = await page.locator(".code pre").allTextContents();
  as(
    "bob",
    "sh",
    "-c",
    'printf "%s\\n" "$0" >train.sh && sbatch --test-only train.sh',
    examples.find((text) => text.includes("#SBATCH")),
  );
  as(
    "bob",
    "sh",
    "-c",
    examples.find((text) => text.startsWith("rota book")),
  );
  as(
    "bob",
    "sh",
    "-c",
    examples.find((text) => text.startsWith("rota run")).replace("python train.py", "true"),
  );
});

await step("every page fits and passes axe, light and dark, on a phone and a desktop", async () => {
  const paths = [
    "/",
    `/calendar?from=${day(0)}`,
    "/calendar?view=day",
    "/jobs",
    "/jobs/new",
    "/jobs/new?template=sweep",
    `/jobs/${job}`,
    "/apps",
    "/software",
    "/files",
    "/storage?path=my data",
    "/usage",
    "/usage/statements",
    "/usage/waste",
    "/guide",
    "/account",
    "/signin",
  ];
  const faults = [];
  for (const [on, path] of [...paths.map((path) => [page, path]), [admin.page, "/admin"]]) {
    await open(on, path);
    faults.push(...(await faultsOf(on)));
  }
  assert.deepEqual(faults, []);
});

await step("there was no console error, and no request to another host", () =>
  assert.deepEqual(
    [...troubles, ...admin.troubles].filter((trouble) => !/\/admin: .*status of 400/.test(trouble)),
    [],
  ),
);
await browser.close();
provider.close();
