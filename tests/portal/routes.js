// Visits every route that the portal describes as each kind of visitor, and tests the checks that all share.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import http from "node:http";

import { as, home, rota, step, until } from "./lab.js";

const origin = `http://127.0.0.1:${process.env.PORT}`;
const KEY = readFileSync(`${process.env.TESTS}/../crates/user-input/tests/keys/ed25519.pub`, "utf8");
const SECRET = "ada's secret";

/** Sends a request. Unlike fetch, this can name any Host and any Origin, or none. */
function send(headers, method, path, body, length) {
  const data = body === undefined || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const given = Object.entries({
    origin,
    "content-length": length ?? Buffer.byteLength(data ?? ""),
    ...headers,
  }).filter(([, value]) => value !== null);
  return new Promise((resolve, reject) => {
    const request = http.request(
      origin + path,
      { method, headers: Object.fromEntries(given), agent: false },
      async (response) => {
        const text = Buffer.concat(await response.toArray()).toString();
        resolve({
          status: response.statusCode,
          headers: response.headers,
          text,
          json: () => JSON.parse(text),
        });
      },
    );
    request.on("error", reject).end(data);
  });
}
const status = async (...request) => (await send(...request)).status;
const link = (user) => as(user, "rota", "portal").slice(origin.length);

async function signIn(user) {
  const { headers, text } = await send({}, "GET", link(user));
  return {
    cookie: headers["set-cookie"][0].split(";")[0],
    "x-rota-key": text.match(/data-finish="(\w+)"/)[1],
  };
}

const portalPid = () =>
  execFileSync("sh", ["-c", `pgrep -P ${process.env.OWN_DAEMON} -x rota-portal || true`], {
    encoding: "utf8",
  }).trim();

/** Kills the portal, and waits until the daemon has started another. */
async function restartPortal() {
  const first = portalPid();
  process.kill(Number(first), "SIGKILL");
  await until(() => portalPid() && portalPid() !== first);
}

/** Moves the expiry of every credential that exists, as if this much time had passed. */
const age = (milliseconds) =>
  execFileSync("/usr/bin/python3", [
    "-c",
    `import sqlite3\nwith sqlite3.connect('own.state/store/rota.db') as db: db.execute('UPDATE passes SET expires = expires - ${milliseconds}')`,
  ]);

as("ada", "sh", "-c", `echo "${SECRET}" >private && chmod 600 private && mkdir -m 700 closed`);
as(
  "ada",
  "sh",
  "-c",
  "mkdir -p .snapshots/monday && cp private .snapshots/monday && chmod 644 .snapshots/*/*",
);
as(
  "ada",
  "sh",
  "-c",
  `mkdir -p .config/rota/apps && printf 'program = "python3"\\narguments = ["-c", "%s", "{port}"]' "$0" >.config/rota/apps/echo.toml`,
  "import http.server as s, sys\\nclass H(s.BaseHTTPRequestHandler):\\n def do_GET(h):\\n  h.send_response(200)\\n  [h.send_header('Set-Cookie', c) for c in ('rota-portal-1=mine', 'own=1')]\\n  h.end_headers()\\n  h.wfile.write(str(h.headers).encode())\\ns.HTTPServer(('127.0.0.1', int(sys.argv[1])), H).serve_forever()",
);
const ada = await signIn("ada");
const visitors = {
  nobody: {},
  cookie: { cookie: ada.cookie },
  bob: await signIn("bob"),
  ada,
  cyd: await signIn("cyd"),
};
const description = (await send({}, "GET", "/api/v1/openapi.json")).json();
const batch = (...options) =>
  as(
    "ada",
    "sbatch",
    "--parsable",
    "-t120",
    "-J",
    "<script>alert(1)</script>",
    ...options,
    "--wrap",
    `echo "${SECRET}"; exec sleep 600`,
  );
const running = batch("--gres=gpu:2");
const ended = batch("--hold");
const app = rota("ada", "app", "start", "echo", "--detach").job;
as("ada", "scancel", ended);
const [lent] = [rota("ada", "book", "--cpus", "1", "--from", "now", "--for", "1h")].flat();

const post = async (who, path, fields) => (await send(who, "POST", path, fields)).json();
const waiting = () => batch("--gres=gpu:2", "--mem=100M");
let made = 0;
function newFile() {
  as("ada", "touch", `file-${++made}`);
  return `${home("ada")}/file-${made}`;
}
// Its one task prints the secret, which the table shows as its last line.
const array = as(
  "ada",
  "sbatch",
  "--parsable",
  "--wait",
  "--mem=20M",
  "--array=1",
  "--wrap",
  `echo "${SECRET}"`,
);
/**
 * The fields for each route that needs some. They name something of ada's, which is made afresh for each
 * visit if a visit uses it up.
 */
const aims = {
  "GET /apps/{job}": () => ({ job: app }),
  "GET /parts/files": () => ({ query: `path=${home("ada")}/closed` }),
  "GET /signin/link": () => ({ query: "token=guess" }),
  "POST /api/v1/session/link": () => ({ body: { token: "guess" } }),
  "POST /api/v1/session/mail": () => ({ body: { who: "ada" } }),
  "POST /api/v1/session/oidc/finish": () => ({ body: { state: "guess", code: "guess" } }),
  "GET /assets/{version}/{name}": () => ({ name: "portal.js" }),
  "DELETE /api/v1/passes/{id}": async () => ({ id: (await post(ada, "/api/v1/passes", {})).id }),
  "GET /join": () => ({ query: "ticket=guess" }),
  "POST /api/v1/access": () => ({ body: { ticket: "guess" } }),
  "POST /api/v1/keys": () => ({ body: { key: KEY } }),
  "POST /api/v1/keys/remove": () => ({ body: { fingerprint: "ada@laptop" } }),
  "POST /api/v1/people": () => ({ body: { user: "dee", "dry-run": true } }),
  "POST /api/v1/people/decisions": () => ({
    body: { who: "ada", decision: "suspend", reason: "a test", "dry-run": true },
  }),
  "POST /api/v1/people/import": () => ({ body: { file: btoa("user\nada") } }),
  "POST /api/v1/people/import/preview": () => ({ body: { file: btoa("user\nada") } }),
  "POST /api/v1/jobs": () => ({ body: { commands: "true", time: "1m" } }),
  "POST /api/v1/run": () => ({ body: { command: ["true"], time: "1m" } }),
  "POST /api/v1/jobs/{job}/cancel": () => ({ job: batch("--hold") }),
  "POST /api/v1/jobs/{job}/release": () => ({ job: batch("--hold", "--begin=now+1days") }),
  "POST /api/v1/jobs/{job}/extend": () => ({ body: { by: "1m" } }),
  "POST /api/v1/jobs/{job}/hasten": () => {
    for (const job of rota("ada", "jobs").filter(
      ({ state, gpus }) => gpus && ["PENDING", "RUNNING"].includes(state),
    ))
      if (job.id !== Number(running)) as("ada", "scancel", String(job.id));
    const job = waiting();
    return { job, body: { option: rota("ada", "why", job).suggestion.option } };
  },
  "POST /api/v1/jobs/{job}/retry": () => ({ job: ended }),
  "POST /api/v1/bookings": () => ({ body: { from: `+${++made}d`, until: "+1h" } }),
  "POST /api/v1/bookings/{id}/release": async () => ({
    id: (await post(ada, "/api/v1/bookings", { from: `+${++made}d`, until: "+1h" })).id,
  }),
  "POST /api/v1/bookings/{id}/reclaim": () => ({ id: lent.id }),
  ...Object.fromEntries(
    Object.entries({ change: { note: "changed" }, extend: { by: "1m" }, give: { to: "bob" } }).map(
      ([action, body]) => [
        `POST /api/v1/bookings/{id}/${action}`,
        async () => ({
          id: (await post(ada, "/api/v1/bookings", { from: `+${++made}d`, until: "+1h" })).id,
          body,
        }),
      ],
    ),
  ),
  "POST /api/v1/jobs/{job}/hold": () => ({ job: batch("--begin=now+1days") }),
  "POST /api/v1/jobs/{job}/unblock": () => ({ job: batch("--hold", `--dependency=afterok:${running}`) }),
  "POST /api/v1/jobs/{job}/requeue": () => ({ job: batch("--mem=20M", "--no-requeue") }),
  "GET /api/v1/jobs/{job}/tasks": () => ({ job: array }),
  "GET /parts/tasks": () => ({ query: `job=${array}` }),
  "POST /api/v1/apps/{job}/share": () => ({ job: app, body: { user: "cyd" } }),
  "POST /api/v1/apps/{job}/unshare": () => ({ job: app, body: { user: "cyd" } }),
  "GET /files/view": () => ({ query: `path=${home("ada")}/private` }),
  "GET /api/v1/files/text": () => ({ query: `path=${home("ada")}/private` }),
  "POST /api/v1/files/text": () => ({ body: { path: `${home("ada")}/text-${++made}`, content: "new" } }),
  "POST /api/v1/files/move": () => ({ body: { path: newFile(), name: `moved-${made}` } }),
  "POST /api/v1/files/remove": () => ({ body: { path: newFile() } }),
  "POST /api/v1/storage/clear": () => {
    as("ada", "mkdir", "-p", ".cache/whisper");
    return { body: { path: `${home("ada")}/.cache/whisper` } };
  },
  "POST /api/v1/software/dismiss": () => ({ body: { name: "thesis" } }),
  "POST /api/v1/apps": () => ({ body: { app: "echo" } }),
  "POST /api/v1/apps/{job}/link": () => ({ job: app }),
  "GET /api/v1/files": () => ({ query: `path=${home("ada")}/closed` }),
  "POST /api/v1/files/folders": () => ({ body: { path: home("ada"), name: `folder-${++made}` } }),
  "GET /api/v1/files/content": () => ({ query: `path=${home("ada")}/private` }),
  "PUT /api/v1/files/content": () => ({
    query: `path=${home("ada")}/file-${++made}`,
    body: Buffer.from("new"),
  }),
  "POST /api/v1/downloads": () => ({ body: { path: `${home("ada")}/private` } }),
  "GET /parts/versions": () => ({ query: `path=${home("ada")}/private` }),
  "GET /api/v1/storage": () => ({ query: `area=${home("ada")}/closed` }),
  "GET /api/v1/storage/versions": () => ({ query: `path=${home("ada")}/private` }),
  "POST /api/v1/storage/restore": () => ({ body: { path: `${home("ada")}/private`, from: "1", to: "old" } }),
  "POST /api/v1/mounts/remove": () => {
    as("ada", "rota", "mount", "add", `store${++made}`, "nowhere:", "--no-check");
    return { body: { name: `store${made}` } };
  },
  "POST /api/v1/admin/suspend": () => ({ body: { gpu: "0", reason: "a test" } }),
  "POST /api/v1/admin/resume": () => ({ body: { gpu: "0" } }),
  "POST /api/v1/admin/maintenance": () => ({ body: { from: "+100d", until: "+1h" } }),
  "POST /api/v1/admin/limits": () => ({ body: { of: "each_user", on: "queued", most: 100 } }),
  "POST /api/v1/admin/announcements": () => ({ body: { text: "hello" } }),
  "POST /api/v1/admin/log/{id}/undo": async () => ({
    id: (await post(visitors.cyd, "/api/v1/admin/announcements", { text: `again ${++made}` })).id,
  }),
};

/** Returns the types of JSON Schema that a value has. */
function typesOf(value) {
  if (value === null) return ["null"];
  if (Array.isArray(value)) return ["array"];
  return Number.isInteger(value) ? ["integer", "number"] : [typeof value];
}

/**
 * Returns the ways in which a value differs from its schema in the description. An object must have every
 * required field, and no field that the schema lacks.
 */
function differences(value, schema, place) {
  if (schema === true) return [];
  if (schema.$ref)
    return differences(value, description.components.schemas[schema.$ref.split("/").pop()], place);
  if (schema.anyOf) {
    const ofEach = schema.anyOf.map((choice) => differences(value, choice, place));
    return ofEach.some((found) => found.length === 0) ? [] : ofEach.flat();
  }
  const types = [schema.type].flat();
  if (!typesOf(value).some((type) => types.includes(type)))
    return [`${place} should be ${types.join(" or ")}, and is ${JSON.stringify(value)}`];
  if (Array.isArray(value))
    return value.flatMap((item, index) => differences(item, schema.items, `${place}[${index}]`));
  if (value === null || typeof value !== "object") return [];
  const missing = (schema.required ?? []).filter((name) => !Object.hasOwn(value, name));
  const inFields = Object.entries(value).flatMap(([name, field]) => {
    const ofField = schema.properties?.[name] ?? schema.additionalProperties;
    return ofField ? differences(field, ofField, `${place}.${name}`) : [`${place}.${name} is not described`];
  });
  return [...missing.map((name) => `${place}.${name} is missing`), ...inFields];
}

// The check must itself notice a field that is missing, and a field too many.
assert.deepEqual(
  differences({ user: "ada", uid: 1, shell: "sh" }, description.components.schemas.CurrentUser, "me"),
  ["me.administrator is missing", "me.shell is not described"],
);

const routes = [
  ...description["x-pages"].map((path) => ["GET", path]),
  ...Object.entries(description.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path]),
  ),
];
console.log(
  `${Object.keys(visitors)
    .map((name) => name.padEnd(7))
    .join("")}with what is ada's; cyd administers`,
);
for (const [method, path] of routes) {
  const route = `${method} ${path}`;
  const statuses = [];
  for (const [name, usual] of Object.entries(visitors)) {
    const headers = route === "DELETE /api/v1/session" && usual["x-rota-key"] ? await signIn(name) : usual;
    const aim = { job: running, ...(await aims[route]?.()) };
    const address =
      path.replace(/\{(\w+)\}/g, (_, part) => aim[part] ?? "guess") + (aim.query ? `?${aim.query}` : "");
    let answer = await send(headers, method, address, aim.body);
    const schema =
      description.paths[path]?.[method.toLowerCase()].responses[answer.status === 200 ? 200 : "default"]
        .content["application/json"]?.schema;
    if (schema) assert.deepEqual(differences(answer.json(), schema, route), []);
    // Anyone who has signed in gets a download's address. Access is checked when the address is used.
    if (route === "POST /api/v1/downloads" && answer.status === 200)
      answer = await send({}, "GET", answer.json().url);
    assert.ok(
      ["ada", "cyd"].includes(name) || !/ada(&#39;|')s secret/.test(answer.text),
      `${name} read it at ${route}`,
    );
    assert.ok(
      !answer.headers["content-type"]?.includes("html") || !answer.text.includes("<script>alert"),
      route,
    );
    assert.match(answer.headers["content-security-policy"], /default-src 'none'/);
    statuses.push(String(answer.status).padEnd(7));
  }
  console.log(statuses.join("") + route);
}

await step("every change needs the portal's own Origin, and every request its Host", async () => {
  for (const [method, path] of routes) {
    const address = path.replace(/\{\w+\}/g, running);
    assert.equal(await status({ ...visitors.cyd, host: "rebound.example" }, method, address), 421, path);
    for (const other of [
      `http://127.0.0.1:${Number(process.env.PORT) + 1}`,
      "null",
      ...(method === "GET" ? [] : [null]),
    ]) {
      assert.equal(
        await status({ ...visitors.cyd, origin: other }, method, address),
        403,
        `${path} from ${other}`,
      );
    }
  }
});

await step("one session's key does not go with another's cookie", async () => {
  assert.equal(await status({ ...visitors.bob, cookie: ada.cookie }, "GET", "/api/v1/me"), 401);
  assert.equal(
    await status({ authorization: `Bearer ${ada.cookie.split("=")[1]}` }, "GET", "/api/v1/me"),
    401,
  );
});

await step("an app never sees or sets the portal's cookie, and admits no other page", async () => {
  const url = new URL((await post(ada, `/api/v1/apps/${app}/link`)).url);
  const at = (headers, path) => send({ host: url.host, origin: null, ...headers }, "GET", path);
  const token = (await at({}, url.pathname + url.search)).headers["set-cookie"]
    .find((cookie) => cookie.startsWith("rota-token"))
    .split(";")[0];
  const { text, headers } = await at({ cookie: `${ada.cookie}; ${token}; own=1` }, url.pathname);
  assert.match(text, /^cookie: own=1$/im);
  assert.deepEqual(headers["set-cookie"], ["own=1"]);
  assert.notEqual((await at(ada, url.pathname)).status, 200);
  assert.notEqual(
    (await at({ cookie: token, origin, connection: "upgrade", upgrade: "websocket" }, url.pathname)).status,
    200,
  );
  assert.notEqual((await at(ada, "/api/v1/me")).status, 200);
  assert.equal(await status({ host: `p${process.env.PORT}.localhost` }, "GET", "/signin"), 404);
});

await step("a symlink to another user's file, or to root's, gives nothing and changes nothing", async () => {
  const job = as("bob", "sbatch", "--parsable", "-t1", "-o", "out", "--wrap", "true");
  await until(() => rota("bob", "why", job).ended);
  for (const target of [`${home("ada")}/private`, "/etc/shadow"]) {
    const before = readFileSync(target, "utf8");
    as("bob", "ln", "-sf", target, "out");
    for (const who of [visitors.bob, visitors.cyd])
      assert.match((await send(who, "GET", `/api/v1/jobs/${job}/log`)).text, /Permission denied/);
    assert.match(
      (await send(visitors.bob, "GET", "/api/v1/files/content?path=out")).text,
      /Permission denied/,
    );
    await send(visitors.bob, "PUT", "/api/v1/files/content?path=out&replace=true", Buffer.from("mine now"));
    assert.equal(readFileSync(target, "utf8"), before);
  }
});

await step(
  "an upload that is too large, breaks off, or would replace a file leaves all as it was",
  async () => {
    const path = "/api/v1/files/content?path=private";
    assert.match((await send(ada, "PUT", path, Buffer.from("x"))).text, /already exists/);
    assert.match(
      (await send(ada, "PUT", `${path}&replace=true`, Buffer.alloc(0), 2 << 20)).text,
      /larger than the limit of 1M/,
    );
    const partial = () => readdirSync(home("ada")).some((name) => name.startsWith(".rota-upload"));
    const request = http.request(`${origin}${path}&replace=true`, {
      method: "PUT",
      headers: { ...ada, origin, "content-length": 100 },
    });
    request.on("error", () => {}).write("half");
    await until(partial);
    request.destroy();
    await until(() => !partial());
    assert.equal(readFileSync(`${home("ada")}/private`, "utf8"), `${SECRET}\n`);
  },
);

await step(
  "the portal runs as nobody in particular, never acts as root or a service, and comes back if it dies",
  async () => {
    const first = portalPid();
    const facts = readFileSync(`/proc/${first}/status`, "utf8");
    assert.throws(() => execFileSync("getent", ["passwd", facts.match(/^Uid:\t(\d+)/m)[1]]));
    assert.match(facts, /^CapEff:\t0+$/m);
    for (const words of [[], ["--user", "root"], ["--user", "daemon"], ["--user", "nobody"]])
      assert.throws(() => as("root", "rota", "portal", ...words), /can't use the portal/);
    assert.throws(() => as("cyd", "rota", "portal", "--user", "ada"), /only root/);
    await restartPortal();
    assert.equal((await send(ada, "GET", "/api/v1/me")).json().user, "ada");
  },
);

await step("bodies are limited, and a misspelt field is refused", async () => {
  assert.equal(await status({}, "POST", "/api/v1/session/mail", { who: "x".repeat(17_000) }), 413);
  assert.match((await post(ada, "/api/v1/jobs", { comands: "true" })).error.hint, /did you mean commands/);
  assert.match(
    (await post(ada, "/api/v1/jobs", { commands: "true", name: "a\n#SBATCH --qos=x" })).error.message,
    /one line/,
  );
});

await step("a link works once, not from another site's page, and not after ten minutes", async () => {
  const [used, late] = [link("ada"), link("ada")];
  assert.equal(
    (await send({ "sec-fetch-site": "cross-site" }, "GET", used)).headers["set-cookie"],
    undefined,
  );
  assert.equal(await status({}, "GET", used), 200);
  assert.equal(await status({}, "GET", used), 403);
  age(601_000);
  assert.match((await send({}, "GET", late)).text, /has already been used, or has expired/);
});

await step("a token works until it is revoked or expires, and a feed's address is no token", async () => {
  const issue = (fields) => post(ada, "/api/v1/passes", fields);
  const [short, revoked, feed] = [await issue({ days: 1 }), await issue({}), await issue({ feed: true })];
  const tries = ({ secret }) =>
    status({ authorization: `Bearer ${secret}`, origin: null }, "POST", "/api/v1/jobs/preview", {});
  assert.deepEqual(
    [await tries(short), await tries(revoked), await tries({ secret: feed.secret.split("/").at(-2) })],
    [200, 200, 401],
  );
  await send(ada, "DELETE", `/api/v1/passes/${revoked.id}`);
  age(86_400_000);
  assert.deepEqual([await tries(short), await tries(revoked)], [401, 401]);
  for (const file of [
    "own.log",
    ...readdirSync("own.state/store").map((name) => `own.state/store/${name}`),
  ]) {
    assert.ok(![short.secret, ada["x-rota-key"]].some((secret) => readFileSync(file).includes(secret)), file);
  }
});

await step("a script with a token from the command line queues a sweep, and a job after it", async () => {
  const { id, secret } = rota("bob", "portal", "token", "create");
  const token = { authorization: `Bearer ${secret}`, origin: null };
  const run = (fields) => post(token, "/api/v1/run", { time: "1m", mem: "100M", ...fields });
  const sweep = {
    command: ["sh", "-c", 'echo "$1 $GREETING $(cat)"', "sh", "{who}"],
    param: ["who=a b,$HOME"],
    env: { GREETING: "hello" },
    stdin: "piped",
  };
  assert.equal((await run({ ...sweep, dry_run: true })).tasks, 2);
  const { job } = await run(sweep);
  const after = await run({ command: ["true"], after: String(job) });
  as("bob", "rota", "wait", String(after.job));
  assert.deepEqual(
    rota("bob", "show", String(job)).tasks.map((task) => task.last_line),
    ["a b hello piped", "$HOME hello piped"],
  );
  assert.match((await run({ ...sweep, param: ["whom=1"] })).error.message, /\{who\}/);
  as("bob", "rota", "portal", "token", "revoke", String(id));
  assert.equal(await status(token, "POST", "/api/v1/run", { command: ["true"] }), 401);
});

await step(
  "a request with an idempotency key is carried out once, even across a crash of the portal",
  async () => {
    const book = (who, fields) =>
      send({ ...who, "idempotency-key": "k1" }, "POST", "/api/v1/bookings", {
        from: "+110d",
        until: "+1h",
        ...fields,
      });
    const count = () => rota("ada", "bookings").length;
    const before = count();
    const answers = await Promise.all([book(ada), book(ada), book(ada)]);
    assert.deepEqual(
      answers.map(({ status, text }) => [status, text]),
      Array(3).fill([200, answers[0].text]),
    );
    assert.match((await book(ada, { note: "other" })).text, /used for another request/);
    assert.equal((await book(visitors.bob)).json().holder, "bob");
    await restartPortal();
    assert.equal((await book(ada)).json().error.kind, "outcome_unknown");
    assert.equal(count(), before + 2);
  },
);

await step("guessing is cut off, and those who have signed in go on", async () => {
  const statuses = [];
  while (statuses.length < 31)
    statuses.push(await status({}, "POST", "/api/v1/session/link", { token: "guess" }));
  assert.deepEqual([statuses[0], statuses.at(-1), await status(ada, "GET", "/")], [403, 429, 200]);
});
