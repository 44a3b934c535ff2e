// Finds, invites, imports, changes and shuts out people, as cyd the administrator and as bob the manager.

import assert from "node:assert/strict";

import { faultsOf, launch, open, signedIn, terminalTalk, visitor } from "../portal/chromium.js";
import { as, rota, step, until } from "../portal/lab.js";

const browser = await launch();
const cyd = await signedIn(browser, "cyd");
const { page, button, sees, dialog } = cyd;
const person = (name) => rota("cyd", "people", "show", name);
const inviteForm = page.locator("form", { has: page.getByLabel("Email address", { exact: true }) });

/** Searches for a person, and opens their entry. */
async function find(name) {
  await open(page, "/people");
  await page.getByRole("searchbox").fill(name);
  await until(async () => (await page.locator(".people > li").count()) === 1);
  await page.locator(".people summary").click();
}

/** Follows a link in a browser of its own, as a newcomer does. */
async function follow(link) {
  const newcomer = (await visitor(browser, new URL(link).origin)).page;
  await newcomer.goto(link);
  return newcomer;
}

async function withoutMail() {
  await step("every user is listed, in pages, and a search finds one", async () => {
    await open(page, "/people");
    await sees(/1 to 50 of 20\d/);
    await page.getByRole("link", { name: "Next page" }).click();
    await sees(/51 to 100 of/);
    await find("user187");
    assert.deepEqual(await faultsOf(page), []);
  });

  await step(
    "a user who never asked is suspended, their open page says so, and their jobs are ended",
    async () => {
      const ada = await signedIn(browser, "ada");
      const job = as("ada", "sbatch", "--parsable", "--mem=50M", "-o/dev/null", "--wrap", "sleep 600");
      await find("ada");
      await button("Suspend").click();
      await dialog.getByLabel("Reason").fill("a test");
      await page.keyboard.press("Enter");
      // A part of the old page can show the refusal a moment before the page is replaced.
      await ada.page.getByText("is not responding").waitFor({ state: "detached" });
      await ada.sees("suspended");
      await find("ada");
      await button("Cancel all jobs").click();
      await until(() => rota("cyd", "show", job).state === "CANCELLED");
    },
  );

  await step(
    "Enter in the reason for removing them removes nobody, and the question says what is lost",
    async () => {
      await button("Remove").click();
      await sees("Remove ada permanently?");
      await sees("Their SSH keys, tokens and roles will be deleted");
      await dialog.getByLabel("Reason").fill("left");
      await page.keyboard.press("Enter");
      await button("Cancel", dialog).click();
      assert.equal(person("ada").state, "suspended");
      await button("Restore ada").click();
      await until(() => person("ada").state === "user");
    },
  );

  await step("inviting someone who has access changes nothing", async () => {
    await inviteForm.getByLabel("Email address", { exact: true }).fill("ada@lab.example");
    await inviteForm.getByLabel("User name").fill("ada");
    await button("Invite").click();
    await sees("already has access, so nothing was changed");
    assert.deepEqual(await terminalTalk(page), []);
    assert.deepEqual([person("ada").state, person("ada").until], ["user", null]);
  });

  await step("a user gets terms, and changing only the affiliation keeps the others", async () => {
    await find("user001");
    await button("Give access").first().click();
    await dialog.getByLabel("Access until").fill("2040-06-30");
    await dialog.getByLabel("Partitions").fill("study");
    await button("Give access", dialog).click();
    await sees("user001 now has access");
    await find("user001");
    await button("Change").click();
    await dialog.getByRole("combobox", { name: "Affiliation" }).selectOption("guest");
    await button("Save").click();
    await sees("now have access as a guest");
    const { until: end, partitions } = person("user001");
    assert.deepEqual([end.slice(0, 4), partitions], ["2040", ["study"]]);
  });

  const bob = await signedIn(browser, "bob");
  const importList = async (...lines) => {
    await open(bob.page, "/people");
    const buffer = Buffer.from(["user,email", ...lines].join("\n"));
    await bob.page.getByLabel("CSV file").setInputFiles({ name: "list.csv", mimeType: "text/csv", buffer });
    await bob.page.getByLabel("Skip lines").check();
    await bob.button("Import").click();
  };
  await step("an import says when nobody was imported", async () => {
    await importList("root,", "daemon,");
    await bob.sees("Nobody was imported. Refused: 2 lines.");
  });

  let invitation;
  await step("an import keeps each newcomer's link, and puts an existing user in the account", async () => {
    await importList(",li@uni.example", "zoe,zoe@uni.example", "user002,");
    await bob.sees("Imported: 3 people.");
    const links = bob.page.locator("[data-outcome] pre");
    await links.first().click({ clickCount: 3 });
    await bob.button("Invite again li@uni.example").waitFor();
    const [first, second] = await links.allTextContents();
    invitation = first;
    await (await follow(second)).locator(".self").getByText("zoe").waitFor();
    assert.match(as("cyd", "sacctmgr", "-nP", "show", "assoc", "format=account,user"), /^vision\|user002$/m);
  });

  await step("an invitation is sent again, and whoever accepts it can sign in at once", async () => {
    await bob.page.getByLabel("Email address", { exact: true }).fill("li@uni.example");
    await bob.button("Invite").click();
    await bob.sees("is already invited, so nothing was changed");
    await bob.button("Invite again li@uni.example").click();
    await bob.sees("the earlier link no longer works");
    await (await follow(invitation)).getByText("has already been used, or has expired").waitFor();
    const li = await follow(await bob.page.locator("[data-outcome] pre").first().textContent());
    await li.getByLabel("Your full name").fill("Li Wei");
    await li.getByLabel("Choose a user name").fill("liwei");
    await li.getByRole("button", { name: "Join" }).click();
    await li.locator("[data-outcome]").getByRole("link", { name: "Sign in" }).click();
    await li.getByRole("button").first().click();
    await li.locator(".self").getByText("liwei").waitFor();
  });

  await step("the list notices a change made elsewhere, and usage is filtered by account", async () => {
    as("cyd", "rota", "people", "suspend", "zoe", "--reason", "elsewhere");
    await bob.sees("by cyd: elsewhere");
    for (const [account, words] of [
      ["vision", "Allocated to jobs"],
      ["speech", "Nothing was used"],
    ]) {
      await open(page, "/usage");
      await page.getByRole("combobox", { name: "Account" }).selectOption(account);
      await button("Show").click();
      await page.waitForURL(new RegExp(`account=${account}`));
      await sees(words);
    }
  });
}

async function withStuckMail() {
  await step("mail that is stuck is shown, with its cause", async () => {
    await open(page, "/people");
    await inviteForm.getByLabel("Email address", { exact: true }).fill("max@uni.example");
    await button("Invite").click();
    await page.getByRole("link", { name: "See why" }).click();
    await page
      .locator("#outbox")
      .getByRole("row", { name: /max@uni\.example.*refused/i })
      .waitFor();
  });
}

await (process.argv.includes("stuck-mail") ? withStuckMail() : withoutMail());
assert.deepEqual(cyd.scriptErrors(), []);
await browser.close();
