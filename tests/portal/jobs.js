// Submits scripts and sweeps, repairs jobs and arrays that failed, and starts and shares apps.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { faultsOf, launch, open, signedIn, terminalTalk } from "./chromium.js";
import { as, home, rota, step, until } from "./lab.js";

const browser = await launch();
const ada = await signedIn(browser, "ada");
const { page, button, sees, questions } = ada;
const field = (name) => page.getByLabel(name, { exact: true });
const commands = page.getByLabel("Commands, or a whole script");
const show = (job) => rota("ada", "show", String(job));
const batch = (...words) => as("ada", "sbatch", "--parsable", "--mem=50M", "-t5", ...words);

/** Presses a button that leads to a new job's page, and returns that job's id. */
async function submit(control = button("Submit")) {
  const before = page.url();
  await control.click();
  await page.waitForURL((url) => url.href !== before && /jobs\/\d+$/.test(url.pathname));
  return page.url().split("/").pop();
}

await step("the preview notices a missing folder or venv, and names the field that is wrong", async () => {
  await open(page, "/jobs/new?template=train");
  await sees("would fail, because ~/.venv does not exist");
  assert.equal(await page.getByText("would start now").count(), 0);
  await commands.fill("true");
  await page.getByText("Software", { exact: true }).last().click();
  for (const [name, value, words] of [
    ["Working folder", "nowhere", "nowhere"],
    ["Python venv", "missing", "missing"],
    ["Memory", "lots", "“Memory” can't be 'lots'"],
  ]) {
    await field(name).fill(value);
    await page.getByRole("alert").getByText(words).waitFor();
    assert.deepEqual(await terminalTalk(page), []);
    await field(name).fill("");
  }
  await sees("The job would start now");
});

let pasted;
await step("the directives of a pasted script count, and a field overrides one", async () => {
  await open(page, "/jobs/new");
  await commands.fill("#!/bin/sh\n#SBATCH -J pasted --gpus=2 --time=7\n#SBATCH --mem-per-cpu=60M\necho ran");
  await field("Memory").fill("70M");
  await sees("It gets 2 GPUs");
  pasted = await submit();
  await sees("completed");
  const { name, gpus, time_limit_seconds, memory_mib } = show(pasted);
  assert.deepEqual([name, gpus, time_limit_seconds, memory_mib], ["pasted", 2, 420, 70]);
});

await step("it is edited as a new job", async () => {
  await page.getByRole("link", { name: "Edit as a new job" }).click();
  await sees("It gets 2 GPUs");
  await field("GPUs").fill("1");
  await sees("It gets 1 GPU");
  const { name, gpus, time_limit_seconds, memory_mib } = show(await submit());
  assert.deepEqual([name, gpus, time_limit_seconds, memory_mib], ["pasted", 1, 420, 70]);
});

await step(
  "a job that is edited as a new one keeps its indices and its GPUs' type, and says what is left out",
  async () => {
    const first = batch(
      "--hold",
      "--array=1,2,7",
      "--gres=gpu:a100:1",
      "-n2",
      "-o",
      "mine.out",
      "--wrap",
      "true",
    );
    await open(page, `/jobs/new?like=${first}`);
    await sees(/The form does not have these settings of job \d+: tasks, output\./);
    assert.equal(await field("Array indices").inputValue(), "1-2,7");
    await commands.fill("#SBATCH --gres=gpu:a100:1\ntrue");
    await page.getByRole("combobox", { name: "GPU type" }).selectOption("");
    await field("GPUs").fill("2");
    await sees("Each task gets 2 a100 GPUs");
    as("ada", "scancel", first);
  },
);

await step("a script is submitted from its folder as it is, after another job", async () => {
  const script = '#!/bin/sh\n#SBATCH --mem=50M\necho "in $PWD with $1"\n';
  as("ada", "sh", "-c", 'mkdir paper && printf %s "$0" >paper/train.sh', script);
  const first = batch("--hold", "--wrap", "true");
  await open(page, "/files/view?path=paper/train.sh");
  await page.getByRole("link", { name: "Submit as a job" }).click();
  await field("Script arguments").fill("'two words'");
  await page.getByText("When to start").click();
  await field("After these jobs succeed").fill(first);
  await sees("The job would wait");
  const second = await submit();
  await button("Run anyway").waitFor();
  assert.equal(as("ada", "scontrol", "write", "batch_script", second, "-"), script.trim());
  assert.deepEqual(await terminalTalk(page), []);
  await open(page, `/jobs/${first}`);
  assert.deepEqual(await terminalTalk(page), []);
  await button("Release job").click();
  await open(page, `/jobs/${second}`);
  await sees(`in ${home("ada")}/paper with two words`);
  await page.locator(".facts").getByRole("link").click();
  await page.getByRole("link", { name: "train.sh" }).waitFor();
});

await step("a job that ran out of memory gets the advised amount with one click", async () => {
  await open(page, `/jobs/${batch("--wrap", "exec python3 -c \"b'x' * (60 << 20)\"")}`);
  const advised = page.getByRole("button", { name: /^Resubmit with \d+M of memory/ });
  await advised.waitFor();
  assert.deepEqual(await terminalTalk(page), []);
  const retried = await submit(advised);
  await sees(`Job ${retried} completed`);
});

await step("a running job is restarted, and one that can save its work lets others go first", async () => {
  for (const [label, flags] of [
    ["Restart job", []],
    ["Let others go first", ["--resume"]],
  ]) {
    const program = "trap 'exit 75' USR1; echo attempt; while :; do sleep 0.1; done";
    const job = as(
      "ada",
      "rota",
      "run",
      "--detach",
      "--mem=50M",
      "--time=1h",
      ...flags,
      "--",
      "bash",
      "-c",
      program,
    );
    await open(page, `/jobs/${job}`);
    await page.locator(".log").getByText("attempt").waitFor();
    await button(label).click();
    await until(() => show(job).attempts.length === 2);
    as("ada", "scancel", job);
  }
});

let sweep;
const counts = async () => (await page.locator(".counts a").allTextContents()).join(", ");
await step("a sweep shows its commands, and its page leads with counts", async () => {
  const program = `case $1 in 1|3|5) [ -e mended ] || exit 1 ;; 6) exec sleep 600 ;; esac
    echo "{\\"loss\\": 0.$((9 - $1))}" >$ROTA_RESULT`;
  as("ada", "sh", "-c", 'printf "%s\\n" "$0" >task', program);
  await open(page, "/jobs/new?template=sweep");
  await page.getByLabel("Command (write each parameter").fill("sh task {n} >log");
  await sees("This command does not run in a shell");
  await page.getByLabel("Command (write each parameter").fill("SEED=1 sh ~/task {n}");
  await page.getByLabel("Parameters, one on each line").fill("n=0..41");
  await field("Time limit").fill("soon");
  await sees("“Time limit” can't be 'soon'");
  await field("Time limit").fill("20m");
  await field("Maximum running tasks").fill("1");
  await sees(`sh ${home("ada")}/task 41`);
  sweep = await submit();
  await until(async () => (await counts()) === "3 failed, 1 running, 35 waiting, 3 completed, 42 total");
  assert.deepEqual(await faultsOf(page), []);
});

await step("its waiting tasks are cancelled, and its failures retried, while one task runs on", async () => {
  await button("Hold waiting tasks").click();
  await button("Release waiting tasks").click();
  await button("Hold waiting tasks").waitFor();
  await button("Cancel waiting tasks").click();
  await until(async () => (await counts()) === "3 failed, 1 running, 3 completed, 35 cancelled, 42 total");
  as("ada", "touch", "mended");
  await button("Resubmit 3 failed tasks").click();
  assert.equal(questions.at(-1), "Run the 3 failed tasks again?");
  await until(async () => (await counts()) === "1 running, 6 completed, 35 cancelled, 42 total");
});

await step("its table is filtered, sorted by a result, and downloaded", async () => {
  const column = (number) => page.locator(`.tasks td:nth-child(${number})`).allTextContents();
  await page.getByRole("link", { name: "6 completed" }).click();
  await page.getByRole("link", { name: "loss" }).click();
  await until(async () => (await column(2)).join() === "5,4,3,2,1,0");
  assert.deepEqual(await column(5), ["0.4", "0.5", "0.6", "0.7", "0.8", "0.9"]);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    button("Download all as CSV").click(),
  ]);
  assert.equal(
    readFileSync(await download.path(), "utf8")
      .trim()
      .split("\n").length,
    43,
  );
  await button("Cancel all tasks").click();
  await button("Resubmit all").waitFor();
  await page.getByRole("link", { name: "Edit as a new job" }).click();
  await sees("Each of its 42 tasks");
});

await step("a large array has pages, in its table and in a search for its number", async () => {
  const array = batch(
    "--hold",
    "--array=0-999",
    "-J",
    "a-name-of-thirty-four-characters-x",
    "--wrap",
    "true",
  );
  as("ada", "scancel", `${array}_[100-899]`);
  await open(page, `/jobs/${array}?state=waiting`);
  await page.getByRole("link", { name: "Next page" }).click();
  await page.getByRole("link", { name: `${array}_900` }).waitFor();
  assert.equal(await page.locator(".tasks tbody tr").count(), 100);
  await open(page, `/jobs?q=${sweep}&state=completed`);
  assert.deepEqual(
    await page.locator("tbody .id").allTextContents(),
    [0, 2, 4].map((task) => `${sweep}_${task}`),
  );
  await open(page, `/jobs?q=${array}&state=failed`);
  await page.getByRole("link", { name: "Next page of tasks" }).click();
  await page.waitForURL(/from=150/);
  await open(page, "/");
  assert.ok(await page.locator("#queue").evaluate((panel) => panel.scrollWidth <= panel.clientWidth));
  as("ada", "scancel", array);
});

await step("an app with other resources is another app, and one with the same is the same", async () => {
  const start = async (memory) => {
    await open(page, "/apps");
    await page.getByText("Resources and software", { exact: true }).click();
    await field("Memory").fill(memory);
    await page.keyboard.press("Enter");
    await button("Start files").click();
    await page.waitForURL(/\/app\//);
    return rota("ada", "app", "list").yours.map((app) => app.memory_mib);
  };
  assert.deepEqual(
    [await start("100M"), await start("100M"), await start("150M")],
    [[100], [100], [100, 150]],
  );
});

await step("an app is shared, opened by the colleague, and no longer shared", async () => {
  const bob = await signedIn(browser, "bob");
  await open(page, "/apps");
  await button("Share").first().click();
  await field("Colleague's user name").fill("bob");
  await button("Share app").click();
  await button("Stop sharing").waitFor();
  await open(bob.page, "/apps");
  await bob.button("Open ada's files").click();
  await bob.sees("Directory listing");
  await button("Stop sharing").click();
  await until(() => rota("bob", "app", "list").shares.length === 0);
});

await step("no script failed", () => assert.deepEqual(ada.scriptErrors(), []));
await browser.close();
