import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { RemoteDriver } from "../../src/sdk/remote/index.ts";
import { ROUTES } from "../../src/server/api/routes/index.ts";
import { ROLES_OF_CALL } from "../../src/server/auth/roles.ts";
import { shareVmCache } from "../e2e/back-ends.ts";
import { CALL, SHELL, SHELL_SERVER } from "../e2e/mcp-support.ts";
import { eventually, USERS } from "../e2e/world.ts";
import { all, begin, refusalOf, Site, sh, textOf } from "./support.ts";

const ASKING = { rules: [{ name: "ask", on: "tool", then: "ask" }] };
const TOOL = { tool: "deploy", arguments: {} };
const YES = { answer: "approve", scope: "once" };

/** An OIDC issuer, and an API that says which credential it got. */
let published = [];
const outside = createServer((request, response) => {
  const answers = {
    "/.well-known/openid-configuration": { issuer, jwks_uri: `${issuer}/keys` },
    "/keys": { keys: published.map(({ jwk }) => jwk) },
  };
  if (request.url === "/source.tar")
    return response.end(spawnSync("tar", ["-c", "README"], { cwd: site.path("shop") }).stdout);
  response.end(
    JSON.stringify(
      answers[request.url] ?? { isOperator: request.headers.authorization === "Bearer made-up-api-token" },
    ),
  );
});
let issuer: string;
let site: Site;

beforeAll(async () => {
  await once(outside.listen(0, "127.0.0.1"), "listening");
  const { port } = outside.address();
  issuer = `http://127.0.0.1:${port}`;
  const api = (credential) => ({ kind: "http", url: `http://localhost:${port}/api`, credential });
  const map = [{ claims: { repository: ["acme/*"], ref_protected: true }, tenant: "acme", roles: ["run"] }];
  site = new Site(
    {
      isolation: "container",
      capabilities: {
        api: api({ env: "SHOP_SECRET" }),
        filed: api({ file: "shop-secret" }),
        broken: api({ env: "LOST_SECRET" }),
      },
      mcp: {
        own: { ...SHELL, pass_env: ["SHOP_SECRET"] },
        text: { ...SHELL, command: ["sh", "-c", "sh server.sh"], pass_env: ["SHOP_SECRET"] },
        script: { ...SHELL, command: ["sh", "server.sh"], pass_env: ["SHOP_SECRET"] },
      },
      projects: { shop: { path: "../shop" }, docs: { path: "../docs", apply: true } },
      tenants: {
        acme: { capabilities: ["api", "filed", "broken"], mcp: ["own", "script", "text"], projects: ["shop", "docs"] },
        rival: { ceiling: { network: { hosts: { "files.test": "127.0.0.1" }, allow: [`files.test:${port}`] } } },
        solo: { self_approval: true },
        small: { quotas: { snapshots: 2, requests: 8 } },
        brief: { idle: "1s" },
        warm: { warm: [{ count: 1, policy: { limits: { disk: "1GiB" }, ...ASKING } }] },
      },
      oidc: { ci: { issuer, audience: "cordon", map } },
      limits: { json: "64KiB" },
    },
    {
      "home/.gitconfig": "[user]\nname = Canary Operator\n",
      "home/.npmrc": "registry=https://canary.test/\n",
      "etc/shop-secret": "made-up-api-token",
      "shop/README": "shop\n",
      "shop/.env": "canary",
      "shop/cordon.yaml": "env: { FROM_PROJECT: canary }\n",
      "docs/README": "docs\n",
      "docs/server.sh": SHELL_SERVER,
      "tools/mcp-shell": SHELL_SERVER,
    },
    { SHOP_SECRET: "made-up-api-token", CANARY: "canary", GIT_AUTHOR_NAME: "Canary", CI: "true" },
  );
  site.env.PATH += `:${site.path("tools")}`;
  await site.serve();
});

afterAll(async () => {
  await site.remove();
  outside.closeAllConnections();
  outside.close();
});

async function asked(driver, id: string) {
  const outcome = driver.beginTool(id, TOOL);
  outcome.catch(() => {});
  const ask = await eventually(async () => (await driver.approvals(id))[0] ?? expect.fail("Nothing waits."));
  return { ask, outcome };
}

test("with no configuration it works at once, and prints a first token once", async () => {
  const own = await new Site().handTo(USERS.at(-1)).serve();
  onTestFinished(() => own.remove());
  const [, token] = /^Token: (\S+)$/m.exec(own.server.stdout);
  const { id } = await own.driver(token).create({});
  expect(await sh(own.driver(token), id, "echo hello")).toBe("hello\n");
  expect((await own.cordon("serve", "--listen", "0").done).stderr).toContain("Another server is using");
  own.server.child.kill("SIGTERM");
  expect((await own.server.done).code).toBe(0);
  await own.serve();
  expect(own.server.stdout + own.server.stderr).not.toContain("cordon_");
  expect((await own.driver(token).get(id)).status).toBe("stopped");
  expect(spawnSync("grep", ["-rF", "--", token.slice(-43), own.root]).status).toBe(1);
});

test("with two tenants, a sandbox is a VM", { timeout: 300_000 }, async () => {
  const own = new Site({ tenants: { a: {}, b: {} } });
  onTestFinished(() => own.remove());
  shareVmCache(own.path("state"), USERS[0].uid);
  const ann = await (await own.serve()).as("ann", "a");
  expect((await refusalOf(ann.create({ policy: { isolation: "container" } }))).field).toBe("policy.isolation");
  const { id } = await ann.create({});
  const bootId = "/proc/sys/kernel/random/boot_id";
  expect(await sh(ann, id, `cat ${bootId}`)).toMatch(
    new RegExp(`^(?!${readFileSync(bootId, "utf8").trim()})[\\da-f-]{36}$`, "m"),
  );
});

describe("tokens", () => {
  test("every route needs one, but for the description, the probes and the console", async () => {
    const real = await site.token("ann", "acme");
    const forged = real.slice(0, -2) + (real.endsWith("AA") ? "BB" : "AA");
    const routes = [...Object.values(ROUTES).flat(), { method: "get", path: "/nothing" }];
    for (const { method, path } of routes) {
      for (const token of [undefined, forged]) {
        const { status } = await site.fetch(`/v1${path.replace(/\{\w+\}/g, "1")}`, token, {
          method: method.toUpperCase(),
        });
        expect(status, path).toBe(401);
      }
    }
    expect((await site.fetch("/metrics")).status).toBe(401);
    for (const path of ["/openapi.json", "/health", "/healthz", "/readyz"])
      expect((await site.fetch(path)).status).toBe(200);
    expect((await site.fetch("/v1/me", real)).status).toBe(200);
  });

  test("no cookie is set or taken, and the console may load only its own files", async () => {
    const token = await site.token("ann", "acme");
    const [page, me] = [await site.fetch("/"), await site.fetch("/v1/me", token)];
    expect([page, me].map(({ status, headers }) => [status, headers.get("set-cookie")])).toEqual([
      [200, null],
      [200, null],
    ]);
    const cookie = ["token", "authorization", "cordon", "session"].map((name) => `${name}=${token}`).join("; ");
    expect((await fetch(`${site.url}/v1/me`, { headers: { cookie } })).status).toBe(401);

    const directives = page.headers.get("content-security-policy").split("; ");
    expect(directives).toEqual(expect.arrayContaining(["default-src 'none'", "require-trusted-types-for 'script'"]));
    expect(directives.filter((directive) => !/^[a-z-]+ '(none|self|script)'$/.test(directive))).toEqual([]);
  });

  test("one that the command made works until it is revoked, which cuts its streams and tunnels", async () => {
    const made = await site.cordon("token", "create", "rita", "--tenant", "acme", "--role", "run,audit").done;
    const token = made.stdout.trim();
    const rita = site.driver(token);
    expect(await rita.me()).toEqual({ user: "rita", tenant: "acme", roles: ["run", "audit"] });
    const { id } = await rita.create({});
    await begin(rita, id, `exec node -e 'require("net").createServer((s) => s.pipe(s)).listen(3000)'`);
    const tunnel = await eventually(() => rita.dial(id, 3000));
    const closed = new Promise((resolve) => tunnel.on("error", resolve).on("end", resolve).resume());
    const stream = await site.fetch(`/v1/sandboxes/${id}/events?follow=true`, token);

    expect((await site.cordon("token", "revoke", token.split("_")[1]).done).code).toBe(0);
    expect((await refusalOf(rita.me())).message).toBe("The token is revoked.");
    await expect(stream.text()).rejects.toThrow();
    await closed;
    const { stdout } = await site.cordon("token", "list", "--json").done;
    expect(JSON.parse(stdout).find(({ user }) => user === "rita")).toMatchObject({ state: "revoked" });
    expect(stdout).not.toContain("hash");
    expect((await (await site.as("ann", "acme")).get(id)).status).toBe("running");
  });

  test("one that expires ends its stream", async () => {
    const { id } = await (await site.as("ann", "acme")).create({});
    const token = await site.token("eve", "acme", ["audit"], 1500);
    const stream = await site.fetch(`/v1/sandboxes/${id}/events?follow=true`, token);
    await stream.text().catch(() => {});
    expect((await refusalOf(site.driver(token).me())).message).toBe("The token is expired.");
  });

  test("the command refuses a missing tenant, an unknown role and an unknown id", async () => {
    const lines = [
      ["create", "x"],
      ["create", "x", "--role", "admin"],
      ["revoke", "../format"],
    ];
    const results = await Promise.all(lines.map((args) => site.cordon("token", ...args).done));
    expect(results.map(({ code, stderr }) => [code, stderr.split("\n")[0]])).toEqual([
      [125, expect.stringContaining("several tenants")],
      [125, expect.stringContaining("not a role")],
      [125, expect.stringContaining("no such token")],
    ]);
  });
});

describe("an OIDC issuer", () => {
  const keyNamed = async (kid: string) => {
    const { privateKey, publicKey } = await generateKeyPair("ES256");
    return { privateKey, kid, jwk: { ...(await exportJWK(publicKey)), kid } };
  };
  const claims = (more = {}) => {
    const exp = Math.floor(Date.now() / 1000) + 300;
    return { iss: issuer, aud: "cordon", sub: "job", exp, repository: "acme/app", ref_protected: "true", ...more };
  };
  const signed = ({ privateKey, kid }, more = {}, alg = "ES256") =>
    new SignJWT(claims(more)).setProtectedHeader({ alg, kid }).sign(privateKey);
  const statusOf = async (token) => (await site.fetch("/v1/me", await token)).status;

  test("stands in for a token, with its claims mapped, and can rotate its keys", async () => {
    const [first, second, stranger] = await Promise.all(["1", "2", "1"].map(keyNamed));
    published = [first];
    expect(await site.driver(await signed(first)).me()).toEqual({ user: "ci:job", tenant: "acme", roles: ["run"] });

    for (const more of [{ aud: "other" }, { exp: 1 }, { exp: undefined }, { iss: `${issuer}/x` }, { sub: "a\nb" }])
      expect(await statusOf(signed(first, more)), JSON.stringify(more)).toBe(401);
    const shared = { kid: "1", privateKey: Buffer.from(JSON.stringify(first.jwk)) };
    for (const token of [
      signed(stranger),
      signed(second),
      signed(shared, {}, "HS256"),
      new UnsecuredJWT(claims()).encode(),
    ])
      expect(await statusOf(token)).toBe(401);
    for (const more of [{ repository: "acme-fork/app" }, { ref_protected: "false" }, { repository: undefined }])
      expect(await statusOf(signed(first, more))).toBe(403);

    published = [second];
    await eventually(async () => expect(await statusOf(signed(second))).toBe(200));
    expect(await statusOf(signed(first))).toBe(401);
  });
});

/** Each call of a driver, aimed at the given things. */
function everyCall(driver, { id, command, snapshot, ask }) {
  const bytes = Buffer.from("x");
  return {
    create: () => driver.create({ from: id }),
    get: () => driver.get(id),
    update: () => driver.update(id, { extendTimeout: 1 }),
    stop: () => driver.stop(id),
    remove: () => driver.remove(id),
    startCommand: () => driver.startCommand(id, { cmd: "true" }),
    getCommand: () => driver.getCommand(id, command),
    output: () => all(driver.output(id, command)),
    writeStdin: () => driver.writeStdin(id, command, bytes),
    kill: () => driver.kill(id, command, "SIGTERM"),
    writeFile: () => driver.writeFile(id, "f", bytes),
    readFile: () => driver.readFile(id, "f"),
    mkDir: () => driver.mkDir(id, "d"),
    dial: () => driver.dial(id, 80),
    snapshot: () => driver.snapshot(id),
    removeSnapshot: () => driver.removeSnapshot(snapshot),
    events: () => all(driver.events(id)),
    approvals: () => driver.approvals(id),
    answer: () => driver.answer(ask, YES),
    beginTool: () => driver.beginTool(id, TOOL),
    endTool: () => driver.endTool(id, "1", { bytes: 0, isError: false }),
    grants: () => driver.grants(id),
    delegate: () => driver.delegate(id, { from: "api" }),
    revoke: () => driver.revoke(id, "api"),
    changes: () => driver.changes(id),
    diff: () => all(driver.diff(id)),
    apply: () => driver.apply(id),
    undo: () => driver.undo(id),
    report: () => driver.report(id),
    receipt: () => driver.receipt(id),
  };
}

describe("tenants and roles", () => {
  let ann: RemoteDriver;
  let things: Record<"id" | "command" | "snapshot" | "ask", string>;
  beforeAll(async () => {
    ann = await site.as("ann", "acme");
    const { id } = await ann.create({ name: "secret-plan", policy: ASKING });
    const [command, snapshot] = [await begin(ann, id, "true"), await ann.snapshot(id)];
    things = { id, command: command.id, snapshot: snapshot.id, ask: (await asked(ann, id)).ask.id };
  });

  test("another tenant's run, name, snapshot and approval get the same answer as none", async () => {
    const rival = await site.as("ann", "rival", ["run", "approve", "audit"]);
    const none = { id: "0123456789ab", command: things.command, snapshot: "snap_fedcba9876543210", ask: "abababab" };
    const answers = async (aim) => {
      const source = { type: "snapshot", snapshotId: aim.snapshot };
      const calls = { ...everyCall(rival, aim), restore: () => rival.create({ source }) };
      const refusals = await Promise.all(Object.values(calls).map((call) => refusalOf(call())));
      return Object.values(aim).reduce((text, word) => text.replaceAll(word, "X"), JSON.stringify(refusals));
    };
    const expected = await answers(none);
    expect(new Set(JSON.parse(expected).map(({ code }) => code))).toEqual(new Set(["not_found"]));
    for (const id of [things.id, things.id.slice(0, 8), "secret-plan", `../../acme/runs/${things.id}`])
      expect(await answers({ ...things, id })).toBe(expected);
    expect([await rival.list(), await rival.snapshots(), await rival.approvals()]).toEqual([[], [], []]);
    expect([...Object.keys(everyCall(rival, none)), "list", "snapshots"].sort()).toEqual(
      Object.keys(ROLES_OF_CALL).sort(),
    );

    const twin = await rival.create({ name: "secret-plan" });
    expect([(await rival.get("secret-plan")).id, (await ann.get("secret-plan")).id]).toEqual([twin.id, things.id]);
  });

  test("an auditor reads and changes nothing, and an approver runs nothing", async () => {
    const reads = "get getCommand events approvals grants changes diff report receipt".split(" ");
    const passing = async (role: string) => {
      const calls = Object.entries(everyCall(await site.as("al", "acme", [role]), { ...things, ask: "0" }));
      const fields = await Promise.all(calls.map(([, call]) => call().then(String, (error) => error.field)));
      return calls.flatMap(([name], at) => (fields[at] === "Authorization" ? [] : name)).sort();
    };
    expect(await passing("audit")).toEqual([...reads, "output"].sort());
    expect(await passing("approve")).toEqual([...reads, "answer", "revoke"].sort());
    expect(await passing("metrics")).toEqual([]);
    expect((await refusalOf(ann.answer(things.ask, YES))).message).toContain("role approve");
  });

  test("whoever starts or drives a sandbox cannot approve its actions, and an approver cannot drive it later", async () => {
    const [cy, di, ed] = await Promise.all(["cy", "di", "ed"].map((user) => site.as(user, "acme", ["run", "approve"])));
    const { id } = await cy.create({ policy: ASKING });
    await di.writeFile(id, "script", Buffer.from("x"));
    const { ask, outcome } = await asked(ann, id);
    for (const driver of [cy, di, await site.as("cy", "acme", ["approve"])])
      expect((await refusalOf(driver.answer(ask.id, YES))).decision.rule).toBe("tenants.acme.self_approval");
    await ed.answer(ask.id, YES);
    expect((await outcome).decision).toMatchObject({ effect: "allow", reason: "ed approved it." });
    expect((await refusalOf(begin(ed, id, "true"))).message).toContain("cannot drive");

    const fork = await ann.create({ from: id, policy: ASKING });
    const again = await asked(ann, fork.id);
    expect((await refusalOf(di.answer(again.ask.id, YES))).code).toBe("denied");
    await di.answer(again.ask.id, { answer: "deny", scope: "once" });
    expect((await again.outcome).decision.effect).toBe("deny");
  });

  test("the operator can allow it", async () => {
    const sol = await site.as("sol", "solo", ["run", "approve"]);
    const { ask, outcome } = await asked(sol, (await sol.create({ policy: ASKING })).id);
    await sol.answer(ask.id, YES);
    expect((await outcome).decision.effect).toBe("allow");
  });

  test("an auditor gets the metrics of one tenant, and a scraper those of all", async () => {
    const read = async (role) => site.fetch("/metrics", await site.token("m", "rival", [role]));
    const [own, whole] = [await (await read("audit")).text(), await (await read("metrics")).text()];
    expect([own.includes('"rival"'), own.includes("acme")]).toEqual([true, false]);
    expect(whole).toMatch(/^cordon_sandboxes\{tenant="acme"\} [1-9]/m);
    expect(whole).toMatch(/^cordon_start_duration_seconds_bucket\{tenant="acme",le="\+Inf"\} [1-9]/m);
    expect((await read("run")).status).toBe(403);
  });
});

describe("what is the server's", () => {
  test("a sandbox gets none of its variables, identity or settings, nor a project's policy", async () => {
    const ann = await site.as("ann", "acme");
    const { id, project } = await ann.create({ project: "shop", policy: { network: { allow: ["npm"] } } });
    const seen = await sh(
      ann,
      id,
      `cat README .env ~/.npmrc; env; git config -l; cat ${site.root}/*/.npmrc ${site.root}/etc/*`,
    );
    expect([project, seen]).toEqual([
      "shop",
      expect.stringMatching(/^shop$.*user\.?name=sandbox|author\.name=sandbox/ms),
    ]);
    expect(seen).not.toMatch(/canary|made-up/i);
    // Only root can read an overlay's own work folder.
    expect(spawnSync("grep", ["-r", "--exclude-dir=work", "made-up-api-token", site.path("state")]).status).toBe(1);
  });

  test("a picked capability works, and no answer says where its credential is", async () => {
    const ann = await site.as("ann", "acme");
    const call = `curl -sS ${issuer.replace("127.0.0.1", "localhost")}/api/me`;
    const [one, two] = [await ann.create({ policy: { capabilities: { api: {} } } }), await ann.create({})];
    await ann.update(two.id, { grant: { filed: {} } });
    for (const { id } of [one, two]) expect(await sh(ann, id, call)).toBe('{"isOperator":true}');

    rmSync(site.path("etc/shop-secret"));
    const said = [
      await sh(ann, two.id, call),
      await refusalOf(ann.create({ policy: { capabilities: { broken: {} } } })),
    ];
    said.push(await refusalOf(ann.update(one.id, { grant: { broken: {} } })));
    expect(said).toMatchObject([
      expect.stringContaining("unreachable"),
      { message: expect.stringContaining("broken") },
      {},
    ]);
    for (const { id } of [one, two]) {
      said.push(await ann.grants(id), await ann.stop(id), await all(ann.events(id)), await ann.report(id));
      said.push(atob((await ann.receipt(id)).payload));
    }
    expect(JSON.stringify(said)).not.toMatch(new RegExp(`_SECRET|shop-secret|made-up|${site.root}`));
    expect(site.server.stderr).toContain("LOST_SECRET");
  });

  test("a picked MCP server has the operator's variables and none of the caller's, and the sandbox the reverse", async () => {
    const ann = await site.as("ann", "acme");
    const { id } = await ann.create({ env: { OWN: "caller" }, policy: { mcp: { own: {} } } });
    const probe = "echo $(printf %s $SHOP_SECRET | wc -c)-$OWN";
    expect(await sh(ann, id, `${CALL}\ncall own__run '${probe}'; ${probe}`)).toBe("17-\n0-caller\n");
    await ann.stop(id);
    expect(JSON.stringify(await all(ann.events(id)))).not.toContain("made-up");
  });

  test("an MCP server that holds something takes its code from the operator's project, and never the caller's files", async () => {
    const [ann, policy] = [await site.as("ann", "acme"), { mcp: { script: {} } }];
    expect(await refusalOf(ann.create({ policy }))).toMatchObject({ code: "invalid", field: "policy.mcp.script" });
    const withText = (text: object) => ann.create({ project: "docs", policy: { mcp: { text } } });
    expect((await refusalOf(withText({}))).field).toBe("policy.mcp.text");
    expect((await withText({ project: "original" })).status).toBe("running");
    const { id } = await ann.create({ project: "docs", policy });
    expect(await sh(ann, id, `echo exit > server.sh; ${CALL} call script__run 'echo whole'`)).toBe("whole\n");
  });

  test("an ask that a source's fetch raises is in the inbox, and not for its caller to approve", async () => {
    const [ray, bob] = [await site.as("ray", "rival", ["run", "approve"]), await site.as("bob", "rival", ["approve"])];
    const place = `files.test:${outside.address().port}`;
    const policy = { network: { allow: [place] }, rules: [{ name: "ask", on: "connect", then: "ask" }] };
    const created = ray.create({ source: { type: "tarball", url: `http://${place}/source.tar` }, policy });
    const ask = await eventually(async () => (await bob.approvals())[0] ?? expect.fail("Nothing waits."));
    expect((await refusalOf(ray.answer(ask.id, YES))).code).toBe("denied");
    await bob.answer(ask.id, { answer: "approve", scope: "run" });
    expect(await sh(ray, (await created).id, "cat README")).toBe("shop\n");
  });

  test("changes are written only into a project that the operator opened for that", async () => {
    const ann = await site.as("ann", "acme");
    const applied = async (project: string) => {
      const { id } = await ann.create({ project });
      await sh(ann, id, "echo more >> README");
      expect(await textOf(ann.diff(id))).toContain("+more");
      return [
        await ann.apply(id).then(
          () => "ok",
          ({ code }) => code,
        ),
        readFileSync(site.path(`${project}/README`), "utf8"),
      ];
    };
    expect(await applied("shop")).toEqual(["denied", "shop\n"]);
    expect(await applied("docs")).toEqual(["ok", "docs\nmore\n"]);
  });

  test("a source is fetched only from where the sandbox itself may go", async () => {
    const rival = await site.as("ray", "rival");
    const place = `files.test:${outside.address().port}`;
    const source = { type: "tarball", url: `http://${place}/source.tar` };
    expect((await refusalOf(rival.create({ source }))).code).toBe("denied");
    // The fetch runs on the host's system, so the caller's variables must not steer it.
    const env = { NODE_OPTIONS: "--no-such-option" };
    const { id } = await rival.create({ source, env, policy: { env, network: { allow: [place] } } });
    expect(await sh(rival, id, "cat README")).toBe("shop\n");
    expect(await sh(rival, id, "curl -s http://other.test")).toContain("in the tenant's ceiling");
  });

  test("a bad request names its field, and a large one gets 413", async () => {
    const token = await site.token("ann", "acme");
    const answer = async (body) => {
      const response = await site.fetch("/v1/sandboxes", token, { method: "POST", body: JSON.stringify(body) });
      return [response.status, (await response.json()).error.field];
    };
    expect(await answer({ policy: { mounts: ["/"] } })).toEqual([400, "policy.mounts"]);
    expect(await answer({ policy: { limits: { time: "soon" } } })).toEqual([400, "policy.limits.time"]);
    expect(await answer({ policy: { capabilities: { api: { methods: 1 } } } })).toEqual([
      400,
      "policy.capabilities.api.methods",
    ]);
    expect(await answer({ name: "a b" })).toEqual([400, "name"]);
    expect(await answer({ name: "a".repeat(70_000) })).toEqual([413, "body"]);
  });
});

describe("bounds", () => {
  test("snapshots and open requests stop at their quotas, and other tenants go on", async () => {
    const token = await site.token("sam", "small");
    const sam = site.driver(token);
    const { id } = await sam.create({});
    const taken = await Promise.all(
      [1, 2, 3, 4].map(() =>
        sam.snapshot(id).then(
          () => "ok",
          ({ code }) => code,
        ),
      ),
    );
    expect(taken.sort()).toEqual(["ok", "ok", "quota", "quota"]);

    const leaving = new AbortController();
    const follow = () => site.fetch(`/v1/sandboxes/${id}/events?follow=true`, token, { signal: leaving.signal });
    const streams = await Promise.all(Array.from({ length: 10 }, follow));
    expect(streams.filter(({ status }) => status === 429).map(({ headers }) => headers.get("retry-after"))).toEqual([
      "1",
      "1",
    ]);
    await (await site.as("ann", "acme")).me();
    leaving.abort();
    await eventually(() => sam.me());
  });

  test("rules that take too long are refused or deny, and other sandboxes' rules go on", async () => {
    const ann = await site.as("ann", "acme");
    const tests = Array(100).fill("action.arguments.text.matches('a[ab]{90}c')").join(" || ");
    const when = `size(action.arguments.text) > 9 && [${[...Array(1000).keys()]}].exists(i, ${tests})`;
    const slow = { name: "slow", on: "tool", when, then: "deny" };
    const long = { tool: "say", arguments: { text: `c${"ab".repeat(20_000)}` } };
    const refusal = await refusalOf(ann.create({ policy: { rules: [{ ...slow, examples: { pass: [long] } }] } }));
    expect(refusal).toMatchObject({ code: "invalid", field: "policy.rules" });

    const [one, other] = await Promise.all([1, 2].map(() => ann.create({ policy: { rules: [slow] } })));
    const short = { tool: "say", arguments: { text: "ab" } };
    expect((await ann.beginTool(one.id, long)).decision).toMatchObject({ effect: "deny", rule: "limits.rules" });
    expect((await ann.beginTool(one.id, short)).decision.effect).toBe("deny");
    expect((await ann.beginTool(other.id, short)).decision.effect).toBe("allow");
  });

  test("a reader that never reads holds up no other", async () => {
    const token = await site.token("ann", "acme");
    const ann = site.driver(token);
    const { id } = await ann.create({});
    const command = await begin(ann, id, "head -c 12000000 /dev/zero");
    const stalled = await site.fetch(`/v1/sandboxes/${id}/commands/${command.id}/output`, token);
    const chunks = await all(ann.output(id, command.id));
    expect(chunks.reduce((sum, { data }) => sum + data.length, 0)).toBe(12_000_000);
    expect((await ann.stop(id)).status).toBe("stopped");
    await stalled.body.cancel();
  });

  test("a sandbox that nobody uses is stopped, and one with a running command is not", async () => {
    const bo = await site.as("bo", "brief");
    const busy = await eventually(async () => {
      const { id } = await bo.create({});
      return { id, command: (await begin(bo, id, "exec sleep 600")).id };
    });
    const { id } = await bo.create({});
    await eventually(async () => expect((await bo.get(id)).status).toBe("stopped"));
    expect((await bo.get(busy.id)).status).toBe("running");
    await bo.kill(busy.id, busy.command, "SIGKILL");
    await eventually(async () => expect((await bo.get(busy.id)).status).toBe("stopped"));
  });

  test("the warm pool serves the same policy only, under the caller's name, and fills again", async () => {
    const token = await site.token("wes", "warm", ["run", "audit"]);
    const wes = site.driver(token);
    const shows = (line: string) =>
      eventually(async () => expect(await (await site.fetch("/metrics", token)).text()).toContain(line));
    await shows('cordon_sandboxes_warm{tenant="warm"} 1');
    expect(await wes.list()).toEqual([]);
    await wes.create({});
    const { id } = await wes.create({ name: "n", env: { A: "b" }, policy: { ...ASKING, limits: { disk: "1GiB" } } });
    expect([await sh(wes, id, "echo $A"), (await all(wes.events("n")))[0].user]).toEqual(["b\n", "wes"]);
    for (const start of ["warm", "cold"])
      await shows(`cordon_sandboxes_started_total{tenant="warm",start="${start}"} 1`);
    await shows('cordon_sandboxes_warm{tenant="warm"} 1');
  });
});
