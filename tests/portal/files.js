// Edits, views, moves and deletes files, clears a cache, and makes environments.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";

import { faultsOf, launch, open, signedIn } from "./chromium.js";
import { as, home, step, until } from "./lab.js";

const browser = await launch();
const ada = await signedIn(browser, "ada");
const { page, button, sees, dialog, questions } = ada;
const at = (path) => `${home("ada")}/${path}`;
const shell = (...words) => as("ada", "sh", "-c", ...words);
const row = (name) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });
const editor = page.getByLabel("File contents");
const upload = (name, text) =>
  page.locator("input[type=file]").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(text) });

await step("a file is made and edited, and someone else's change is not overwritten", async () => {
  await open(page, "/files");
  await button("New file").click();
  await dialog.getByLabel("File name or path").fill("a & b.html");
  await page.keyboard.press("Enter");
  for (const text of ["\n", "<script>alert(1)</script>\n"]) {
    await editor.fill(text);
    await button("Save").click();
    await sees("The file is saved.");
    assert.equal(readFileSync(at("a & b.html"), "utf8"), text);
  }
  await open(page, page.url());
  assert.equal(await editor.inputValue(), "<script>alert(1)</script>\n");
  assert.deepEqual(await faultsOf(page), []);
  shell("echo theirs >'a & b.html'");
  await editor.fill("mine");
  await page.keyboard.press("Control+s");
  await sees("has changed since you opened it");
  assert.equal(readFileSync(at("a & b.html"), "utf8"), "theirs\n");
});

await step("editing or replacing a colleague's file leaves it theirs", async () => {
  as("root", "sh", "-c", `cd ${home("ada")} && install -o bob -g users -m 660 /dev/null shared.txt`);
  const stateOfFile = () => shell("stat -c '%U %G %a' shared.txt && cat shared.txt");
  await open(page, "/files/view?path=shared.txt");
  await editor.fill("edited");
  await button("Save").click();
  await sees("The file is saved.");
  assert.equal(stateOfFile(), "bob users 660\nedited");
  await open(page, "/files");
  await upload("shared.txt", "uploaded");
  await until(() => stateOfFile() === "bob users 660\nuploaded");
});

await step("a picture is shown without its script, and a program is not shown", async () => {
  const picture = '<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20" onload="alert(2)"/>';
  shell('printf %s "$0" >plot.svg && cp /bin/true program', picture);
  await open(page, "/files/view?path=plot.svg");
  assert.deepEqual(
    await page.getByAltText("plot.svg").evaluate((image) => [image.width, image.src.slice(0, 5)]),
    [30, "data:"],
  );
  await open(page, "/files/view?path=program");
  await sees("This is not a text file");
});

await step("the list notices a new folder, and a file is renamed into it but replaces nothing", async () => {
  await open(page, "/files");
  shell("mkdir results && echo kept >results/taken.svg");
  await row("results").waitFor();
  await button("Rename or move", row("plot.svg")).click();
  await dialog.getByLabel("Name", { exact: true }).fill("taken.svg");
  await dialog.getByLabel("Folder").fill("results");
  await button("Save").click();
  await sees("already exists");
  await dialog.getByLabel("Name", { exact: true }).fill("loss.svg");
  await button("Save").click();
  await row("plot.svg").waitFor({ state: "detached" });
  assert.deepEqual(readdirSync(at("results")), ["loss.svg", "taken.svg"]);
});

await step("deleting a folder asks first, and says what is lost", async () => {
  await button("Delete", row("results")).click();
  await sees("Everything in this folder will also be deleted.");
  await page.keyboard.press("Enter");
  assert.ok(existsSync(at("results")));
  await button("Delete", row("results")).click();
  await button("Delete permanently").click();
  await row("results").waitFor({ state: "detached" });
  assert.ok(!existsSync(at("results")));
});

await step("a hidden file is replaced after a question, and an upload is cancelled", async () => {
  shell("echo old >.env");
  await upload(".env", "new");
  await until(() => readFileSync(at(".env"), "utf8") === "new");
  assert.match(questions.at(-1), /^Replace \.env\?/);

  const network = await page.context().newCDPSession(page);
  const limitUpload = (uploadThroughput) =>
    network.send("Network.emulateNetworkConditions", {
      offline: false,
      latency: 0,
      downloadThroughput: -1,
      uploadThroughput,
    });
  const isPartial = () => readdirSync(home("ada")).some((name) => name.startsWith(".rota-upload"));
  await limitUpload(20_000);
  await upload("large", "x".repeat(5 << 20));
  await until(isPartial);
  await button("Cancel large").click();
  await until(() => !isPartial());
  assert.ok(!existsSync(at("large")));
  await limitUpload(-1);
});

await step("Storage clears a cache, and leads to a folder whose sizes have the same unit", async () => {
  shell("mkdir -p data .cache/whisper && head -c 3M /dev/urandom | tee data/set >.cache/whisper/model");
  await open(page, "/storage");
  await button("Clear Whisper's models").click();
  await sees("The cache is cleared.");
  assert.ok(!existsSync(at(".cache/whisper")));
  await page.locator(".meter", { hasText: "3M" }).getByRole("link", { name: /^data/ }).click();
  await row("set").getByText("3M").waitFor();
});

await step("an environment is not ready while it is made, and its failure outlasts a reload", async () => {
  // pip waits at the pipe until the test writes a requirement that is none.
  shell("mkfifo slow.txt && echo '-r slow.txt' >requirements.txt");
  await open(page, "/software");
  await page.getByLabel("Name").first().fill("thesis");
  await page.getByLabel("File that lists the packages").fill("requirements.txt");
  await button("Create environment").click();
  await until(() => shell("rota software --json").includes("thesis"));
  await open(page, "/software");
  await sees("thesis is being created");
  await sees("not ready");
  assert.equal(await button("Open notebook in thesis").count(), 0);
  shell("echo '!!!' >slow.txt");
  await sees("Invalid requirement");
  await open(page, "/software");
  await sees("thesis could not be created");
  await button("Dismiss").click();
  await until(async () => (await page.getByText("thesis").count()) === 0);
});

await step("no script failed, and no file's script ran", () => assert.deepEqual(ada.scriptErrors(), []));
await browser.close();
