// Takes the manual's pictures for tools/screenshots, from the demo that ada has started.

import { launch, open, signedIn } from "./chromium.js";
import { rota } from "./lab.js";

const job = rota("ada", "jobs").find(({ state, array }) => state === "RUNNING" && !array);
const PICTURES = [
  { name: "now", address: "/", colorScheme: "light", height: 920 },
  { name: "calendar", address: "/calendar", colorScheme: "dark", height: 806 },
  { name: "job", address: `/jobs/${job.id}`, colorScheme: "light", height: 1140 },
  { name: "usage", address: "/usage", colorScheme: "light", height: 990 },
  { name: "people", address: "/people", colorScheme: "light", height: 760 },
];

const browser = await launch();
const { page, troubles } = await signedIn(browser, "ada", { deviceScaleFactor: 1.5 });
for (const { name, address, colorScheme, height } of PICTURES) {
  await page.emulateMedia({ colorScheme });
  await page.setViewportSize({ width: 1360, height });
  await open(page, address);
  if (name === "people") await page.locator("summary", { hasText: "fay" }).click();
  await page.screenshot({ path: `docs/images/${name}.png` });
}
await browser.close();
if (troubles.length > 0) throw new Error(troubles.join("\n"));
