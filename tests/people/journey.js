// A student's way from asking to leaving, in Chromium and by SSH.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";

import { atProvider, faultsOf, launch, open, visitor } from "../portal/chromium.js";
import { as, rota, step, until } from "../portal/lab.js";

const origin = "http://127.0.0.1:8740";
const browser = await launch();
const person = () => visitor(browser, origin, { ignoreHTTPSErrors: true });
const [dee, ada, cyd] = [await person(), await person(), await person()];
const button = ({ page }, name) => page.getByRole("button", { name, exact: true });
const sees = ({ page }, text) => page.getByText(text).first().waitFor();
const faults = [];

function ssh(command) {
  const { status, stdout, stderr } = spawnSync("ssh", ["-i", "dee", "dee@lab", command], {
    encoding: "utf8",
  });
  return status === 0 ? stdout.trim() : `refused: ${stderr}`;
}

const letter = (to, subject) =>
  until(() =>
    readFileSync("mail", "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .findLast((mail) => mail.to[0] === to && mail.subject.includes(subject)),
  );

/** Opens the link in that mail. */
async function follow(who, to, subject) {
  const { body } = await letter(to, subject);
  await open(who.page, body.match(/http:[^\s,]+/)[0]);
}

async function signIn(who, name) {
  await who.page.goto("/signin");
  await button(who, "Sign in with University").click();
  if (name) await atProvider(who.page, name);
}

await step("a student signs in at the provider and asks, and a private key is not even sent", async () => {
  await signIn(dee, "s1815");
  await sees(dee, "Rota will send email to s1815@uni.example");
  await dee.page.getByLabel("Your full name").fill("Dee <b>Ng</b>");
  await dee.page.getByLabel("Choose a user name").fill("dee");
  await dee.page.getByLabel("Account").selectOption("vision");
  await dee.page.getByLabel("Your sponsor").fill("ada@lab.example");
  await dee.page.getByLabel("Your public SSH key").fill(readFileSync("dee", "utf8"));
  const sent = [];
  dee.page.on("request", (request) => sent.push(request.postData() ?? ""));
  await button(dee, "Ask for access").click();
  await sees(dee, "THAT IS A PRIVATE KEY");
  faults.push(...(await faultsOf(dee.page)));
  await dee.page.getByLabel("Your public SSH key").fill(readFileSync("dee.putty", "utf8"));
  await button(dee, "Ask for access").click();
  await sees(dee, "is waiting for your supervisor, ada");
  assert.ok(!sent.join().includes("PRIVATE"));
  await signIn(dee);
  await sees(dee, "is waiting for your supervisor, ada");
  assert.match(ssh("true"), /Permission denied/);
});

await step("her supervisor confirms, and an administrator approves, each from a mail's link", async () => {
  await ada.page.goto(as("ada", "rota", "portal"));
  await cyd.page.goto(as("cyd", "rota", "portal"));
  await Promise.all([ada, cyd].map((who) => sees(who, "GPUs free")));
  await follow(ada, "ada@lab.example", "their supervisor must confirm");
  await button(ada, "Confirm dee").click();
  await follow(cyd, "cyd@lab.example", "needs approval");
  await cyd.page.getByText("Dee <b>Ng</b> (dee)").click();
  faults.push(...(await faultsOf(cyd.page)));
  await button(cyd, "Approve dee").click();
  await letter("ada@lab.example", "cyd approved the request of Dee <b>Ng</b> (dee)");
  const { body } = await letter("s1815@uni.example", "Welcome to lab");
  assert.match(body, /Host lab\n {4}HostName gpu.lab.example\n {4}User dee\n[^]*8740\/guide/);
});

let token;
const portal = async () =>
  (await fetch(`${origin}/api/v1/me`, { headers: { authorization: `Bearer ${token}` } })).json();

await step("she logs in by SSH, runs a job, and signs in to the portal", async () => {
  assert.equal(
    ssh("echo thesis >draft && rota run --gpus 1 -- sh -c 'echo $USER $SLURM_JOB_ACCOUNT'"),
    "dee vision",
  );
  await signIn(dee);
  await sees(dee, "GPUs free");
  await open(dee.page, "/account");
  await sees(dee, "dee@laptop");
  faults.push(...(await faultsOf(dee.page)));
  await dee.page.getByLabel("Token name").fill("scripts");
  await button(dee, "Create token").click();
  token = await until(() => dee.page.locator("[data-field=secret]").textContent());
  assert.equal((await portal()).user, "dee");
});

await step(
  "she and her supervisor are warned, and after the end SSH, the portal and sbatch refuse her",
  async () => {
    // Her own file is one that Rota never touches.
    ssh(`mkdir -p .ssh && echo '${readFileSync("dee.pub", "utf8")}' >.ssh/authorized_keys`);
    as("cyd", "rota", "people", "change", "dee", "--until", "+10s");
    await letter("s1815@uni.example", "Your access to lab ends on");
    await letter("ada@lab.example", "(dee) ends on");
    await letter("s1815@uni.example", "Your access to lab ended on");
    const why = /our access to lab ended on [^]*ask your supervisor, ada/;
    assert.match(ssh("true"), why);
    assert.throws(() => as("dee", "sbatch", "--wrap", "true"), why);
    assert.match(JSON.stringify((await portal()).error, ["message", "hint"]), why);
    await dee.page.goto("/jobs");
    await sees(dee, "ask your supervisor, ada");
    await signIn(dee);
    await sees(dee, "ask your supervisor, ada");
  },
);

await step("her supervisor renews with one click, and all of it works again, with her files", async () => {
  await follow(ada, "ada@lab.example", "(dee) ended on");
  await button(ada, "Renew dee").click();
  await sees(ada, "Renewed dee's access");
  assert.equal(ssh("sbatch --quiet --wait -o out --wrap 'cat draft' && cat out"), "thesis");
  assert.equal((await portal()).user, "dee");
  await open(dee.page, "/people");
  await sees(dee, "You have access until");
});

await step("she asks for help from a job's page, after reading the message", async () => {
  await open(dee.page, `/jobs/${rota("dee", "jobs").at(-1).id}`);
  await dee.page.getByText("Ask for help").click();
  await dee.page.getByLabel("What did you expect").fill("Is this right?");
  await button(dee, "Preview message").click();
  await sees(dee, "End of the output:");
  await button(dee, "Send message").click();
  assert.match((await letter("cyd@lab.example", "dee asks for help")).body, /Is this right\?[^]*thesis/);
});

await step("a course is imported as Excel saves it, after a preview, and a student joins", async () => {
  await open(cyd.page, "/people");
  const list = (last) => ({
    name: "course.csv",
    mimeType: "text/csv",
    buffer: Buffer.from(`Vorname;Name;E-Mail\r\nZoë;Müller;zoe@uni.example\r\nLi;Wei;${last}\r\n`, "latin1"),
  });
  await cyd.page.getByLabel("CSV file").setInputFiles(list("li.uni.example"));
  await sees(cyd, 'Line 3: "li.uni.example" is not a valid email address');
  await cyd.page.getByLabel("CSV file").setInputFiles(list("li@uni.example"));
  await sees(cyd, "Li Wei (li@uni.example) is invited as a student");
  assert.equal(rota("cyd", "people").length, 1);
  await button(cyd, "Import").click();
  const zoe = await person();
  await follow(zoe, "zoe@uni.example", "cyd invites you");
  await button(zoe, "Join").click();
  await sees(zoe, "you have access as zoe");
  assert.match(as("root", "getent", "passwd", "zoe"), /:Zoë Müller:\/home\/zoe:/);
});

await step("when she leaves, her keys and token go, and her files stay", async () => {
  await open(cyd.page, "/people");
  const row = cyd.page.getByRole("listitem").filter({ hasText: "(dee)" });
  await row.getByText("(dee)").first().click();
  await row.getByRole("button", { name: "Remove" }).click();
  await cyd.page.getByRole("dialog").getByLabel("Reason").fill("graduated");
  await cyd.page.getByLabel("I want to remove this person").check();
  await button(cyd, "Remove permanently").click();
  await cyd.page.getByRole("heading", { name: "No access" }).waitFor();
  assert.match(ssh("true"), /was ended on .*: graduated/);
  assert.match((await portal()).error.message, /sign in/);
  assert.equal(readFileSync("/home/dee/draft", "utf8"), "thesis\n");
});

await step("the pages pass axe and fit a phone, with no error but the refusals", () => {
  const troubles = [dee, ada, cyd].flatMap((who) => who.troubles);
  assert.deepEqual([...faults, ...troubles.filter((trouble) => !trouble.includes("status of 403"))], []);
});
await browser.close();
