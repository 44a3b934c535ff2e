// Takes a picture of every page for tools/screenshots, in a lab that is filled with what breaks a layout.

import { appendFileSync } from "node:fs";

import { launch, open, SIZES, visitor } from "./chromium.js";
import { as } from "./lab.js";

const submit = (user, name, ...options) =>
  as(
    user,
    "sbatch",
    "--parsable",
    "-J",
    name,
    "--mem=2G",
    "-c2",
    ...options,
    "--wrap",
    'for i in $(seq 900); do echo "epoch $i: loss $((900 / i))e-3"; timeout 0.$((i % 7 + 1)) yes >/dev/null; sleep 1; done',
  );
const inHours = (hours) =>
  new Date(Math.ceil(Date.now() / 3_600_000 + hours) * 3_600_000).toISOString().replace(".000", "");
const book = (user, gpu, hours, length, note) =>
  as(
    user,
    "rota",
    "book",
    "--gpu",
    `node1:${gpu}`,
    "--from",
    inHours(hours),
    "--for",
    length,
    "--note",
    note,
  );

book("ada", 0, 24, "30h", "paper deadline");
book("cyd", 3, 40, "2d", "thesis");
book("bob", 1, 66, "36h", "benchmarks");
as(
  "ada",
  "rota",
  "admin",
  "maintenance",
  "--from",
  inHours(110),
  "--for",
  "24h",
  "--reason",
  "driver upgrade",
);
const job = submit("ada", "finetune-vit", "--gres=gpu:1", "-t", "20:00:00");
submit("bob", "diffusion-ablation", "--gres=gpu:1", "-t", "1-12");
submit("cyd", "pretrain", "--gres=gpu:2", "-t", "1-06");
submit("ada", "evaluate", "--gres=gpu:1", "-t", "2:00:00", `--dependency=afterok:${job}`);

as(
  "ada",
  "sh",
  "-c",
  "mkdir -p paper .cache/pip .snapshots/monday && echo 1 >paper/main.tex && cp -a paper .snapshots/monday && rm paper/*",
);
as("ada", "sh", "-c", "head -c 9M /dev/urandom >.cache/pip/wheel && rota software create thesis");

/** Fills the lab with what wrecks a layout: long names, 200 people, short bookings and a sweep with failures. */
function crowd() {
  const LONG = "maximiliane-von-hohenzollern-sig";
  const names = [LONG, ...Array.from({ length: 199 }, (_, number) => `student${number}`)];
  const entry = (name, number) => `${name}:x:${31_000 + number}:100::/tmp:/bin/bash\n`;
  appendFileSync("/etc/passwd", names.map(entry).join(""));
  appendFileSync("/etc/group", `${LONG}:x:31000:\n`);
  as(
    "ada",
    "rota",
    "people",
    "add",
    LONG,
    "--as",
    "student",
    "--name",
    "Maximiliane von Hohenzollern-Sigmaringen",
  );
  as("ada", "rota", "people", "invite", "annemarie.vandenbroucke-oyelaran@students.physics.uni.example");
  as(
    "ada",
    "rota",
    "people",
    "suspend",
    "student7",
    "--reason",
    "ran a coin miner on all cards over the holidays",
  );
  as(
    "ada",
    "rota",
    "admin",
    "announce",
    "The building's power is off on Saturday from 8:00 until about noon.",
  );
  submit(LONG, "llama3-8b-lora-r16-alpha32-seed-0042", "--gres=gpu:1", "-t", "9:00:00");
  book(LONG, 2, 50, "2h", "a rehearsal of the demonstration for the visit of the faculty's board");
  book("bob", 2, 53, "1h", "demo");
  const task = 'echo "{\\"validation_loss\\": 0.$((RANDOM))}" >$ROTA_RESULT; echo "step 100"; [ $0 != 3 ]';
  const flags = [
    "--name",
    "resnet50-imagenet-learning-rate-sweep",
    "--param",
    "seed=1..4",
    "--param",
    "lr=0.1,0.01,0.001",
  ];
  sweep = as(
    "ada",
    "rota",
    "run",
    "--detach",
    "--gpus",
    "0",
    ...flags,
    "--",
    "bash",
    "-c",
    task,
    "{seed}",
    "{lr}",
  );
  as("ada", "sh", "-c", `printf '#!/bin/bash\\n#SBATCH --time=1:00:00\\npython train.py\\n' >train.sh`);
  as("ada", "touch", "checkpoint-epoch-0042-validation-loss-0.12345678-final-really-final.safetensors");
}

let sweep;
const [folder] = process.argv.slice(2);
crowd();
const link = as("ada", "rota", "portal");
const browser = await launch();
const { page, troubles } = await visitor(browser, new URL(link).origin);
await page.goto(link);
await page.waitForURL("/");

async function shoot(address, colorScheme, size, path) {
  await page.emulateMedia({ colorScheme });
  await page.setViewportSize(size);
  await open(page, address);
  await page.screenshot({ path, fullPage: true });
}

const pages = [
  "",
  "calendar",
  "calendar?view=day",
  "jobs",
  "jobs/new",
  "apps",
  "software",
  "files",
  "storage?path=paper",
  "guide",
  "account",
  "admin",
  "signin",
  "usage",
  `usage/statements?month=${new Date().toISOString().slice(0, 7)}`,
  "usage/waste",
  "people",
  "jobs/new?template=sweep",
  "files/view?path=train.sh",
  `jobs/${sweep}`,
  `jobs/${job}`,
  `jobs/${Number(job) + 2}`,
];
for (const name of pages) {
  for (const scheme of ["light", "dark"]) {
    for (const [width, size] of Object.entries(SIZES))
      await shoot(
        `/${name}`,
        scheme,
        size,
        `${folder}/${name.replace(/\W/g, "-") || "now"}.${scheme}.${width}.png`,
      );
  }
}
for (const [name, address, opener] of [
  ["book", "/calendar", "[data-book]"],
  ["change", "/calendar", ".list [data-opens=change]"],
  ["remove", "/people?q=student7", "[data-opens=remove]"],
]) {
  for (const [width, size] of Object.entries(SIZES)) {
    await page.setViewportSize(size);
    await open(page, address);
    await page.locator(opener).first().dispatchEvent("click");
    await page.screenshot({ path: `${folder}/dialog-${name}.${width}.png` });
  }
}
await browser.close();
if (troubles.length > 0) throw new Error(troubles.join("\n"));
