// Goes from a mailed link to an app, by the host names under which a lab would publish the portal and apps.

import assert from "node:assert/strict";
import { createHash, X509Certificate } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";

import { launch, open, visitor } from "./chromium.js";
import { step, until } from "./lab.js";

const origin = `https://gpu.lab.test:${process.env.PORT}`;
const key = new X509Certificate(readFileSync("site.pem")).publicKey.export({ type: "spki", format: "der" });
const browser = await launch(
  "--host-resolver-rules=MAP *.lab.test 127.0.0.1",
  `--ignore-certificate-errors-spki-list=${createHash("sha256").update(key).digest("base64")}`,
);
const { page, troubles } = await visitor(browser, origin);

await step("a link comes by mail, survives being opened by a filter, and signs in", async () => {
  writeFileSync("mail", "");
  for (const who of ["nobody@lab.example", "root", "ada@elsewhere.example", "Ada@lab.example"]) {
    await page.goto("/signin");
    await page.getByRole("textbox").fill(who);
    await page.keyboard.press("Enter");
    await page.getByText("Rota is sending a link by email").waitFor();
  }
  const mail = JSON.parse(await until(() => readFileSync("mail", "utf8")));
  assert.deepEqual(mail.to, ["ada@lab.example"]);
  const [link] = mail.body.match(/https:\S+/);
  await page.goto(link);
  await page.goto(link);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByText("GPUs free").waitFor();
  const [{ secure, httpOnly, sameSite }] = await page.context().cookies();
  assert.deepEqual({ secure, httpOnly, sameSite }, { secure: true, httpOnly: true, sameSite: "Lax" });
});

await step("a feed has the public address, and its label is listed", async () => {
  await open(page, "/calendar");
  await page.getByLabel("Name of the link").fill(`Outlook ${process.env.PORT}`);
  await page.getByRole("button", { name: "Create calendar link" }).click();
  const address = await until(() => page.locator("[data-field=secret]").textContent());
  assert.ok(address.startsWith(`${origin}/feed/`), address);
  assert.match(await page.evaluate(async (feed) => (await fetch(feed)).text(), address), /^BEGIN:VCALENDAR/);
  await open(page, "/account");
  await page.getByText(`Calendar link Outlook ${process.env.PORT}`).waitFor();
});

await step("an upload arrives", async () => {
  await open(page, "/files");
  await page.locator("input[type=file]").setInputFiles({
    name: `data-${process.env.PORT}`,
    mimeType: "text/plain",
    buffer: Buffer.alloc(3 << 20),
  });
  await page.getByRole("row", { name: `data-${process.env.PORT} 3M` }).waitFor();
});

await step("an app opens at an origin that is not the portal's, and can't act there", async () => {
  await open(page, "/apps");
  await page.getByRole("button", { name: "Start files" }).click();
  await page.getByRole("link", { name: "marker" }).waitFor();
  console.log(new URL(page.url()).origin.replace(`:${process.env.PORT}`, ":PORT").replace(/\d+/, "N"));
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  const attempt = (origin) =>
    fetch(`${origin}/api/v1/passes`, { method: "POST", credentials: "include", mode: "no-cors" });
  await page.evaluate(attempt, origin).catch(() => {});
  await open(page, "/account");
  assert.equal(await page.locator("li", { hasText: "Token" }).count(), 0);
});

assert.deepEqual(troubles, []);
await browser.close();
