import { generateKeyPairSync } from "node:crypto";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { withoutTokens } from "../../src/broker/providers/github/answer-tokens.ts";
import { permissionsFor } from "../../src/broker/providers/github/app-token.ts";
import { siteOf } from "../../src/broker/providers/github/site.ts";
import { githubSchema } from "../../src/core/capabilities/github.ts";
import { EVERYTHING, github } from "./github-support.ts";

const APP = "/repos/acme/app";

test.each([
  [{}, "https://github.com", "https://api.github.com", "", "/graphql"],
  [{ url: "https://acme.ghe.com/" }, "https://acme.ghe.com", "https://api.acme.ghe.com", "", "/graphql"],
  [{ url: "https://ghe.test" }, "https://ghe.test", "https://ghe.test", "/api/v3", "/api/graphql"],
  [
    { url: "https://t.test", api_url: "https://t.test/api/v1/" },
    "https://t.test",
    "https://t.test",
    "/api/v1",
    "/api/v1/graphql",
  ],
])("%j has its git and its APIs in the usual places", (keys, web, ...expected) => {
  const { git, api, restPath, graphqlPath } = siteOf({ repo: "acme/app", ...keys });
  expect([git.href, api.origin, restPath, graphqlPath]).toEqual([`${web}/acme/app.git`, ...expected]);
});

test("repo is OWNER/NAME, and can has no word for merging", () => {
  const isValid = (keys) => githubSchema.safeParse({ kind: "github", credential: { env: "T" }, ...keys }).success;
  expect(isValid({ repo: "acme/app.js", can: EVERYTHING })).toBe(true);
  expect(["acme", "acme/..", "a/b/c", "acme/app.git", "acme/*"].filter((repo) => isValid({ repo }))).toEqual([]);
  expect(isValid({ repo: "acme/app", can: ["merge"] })).toBe(false);
});

describe("REST", () => {
  test("with everything granted, nothing merges, changes a setting or leaves the repository", async () => {
    const { rest, written } = await github();
    const pull = { title: "x", head: "agent/a", base: "main" };
    const lines = `PUT /pulls/2/merge, POST /pulls/2/merge, PUT /pulls/2/update-branch, POST /merges, POST /merge-upstream
      PATCH , DELETE , POST /forks, POST /transfer, GET /hooks, GET /keys, GET /actions/secrets, GET /collaborators
      GET /branches/main/protection, GET /branches/main%2Fprotection, POST /branches/agent/a/rename, POST /releases
      POST /dispatches, POST /statuses/abc, GET /compare/main...fork:main, GET /commits?sha=fork:main, GET /forks
      GET /issues/1/timeline, GET /contents/..%2F..%2Fother, GET /contents/%252e%252e, GET /issues?sudo=admin
      POST /issues?title=x, POST /pulls/2/reviews/1/events, GET -private/issues, GET //issues`;
    const requests = [
      ...lines.split(/\s*\n\s*|, /).map((line) => [line.replace(" ", ` ${APP}`)]),
      ...["GET /repos/acme/other", "GET /user/repos", "GET /repositories/2", "POST /gists"].map((line) => [line]),
      [`POST ${APP}/pulls/2/reviews`, { event: "APPROVE" }],
      [`POST ${APP}/pulls/2/reviews`, { body: "pending" }],
      [`POST ${APP}/pulls`, { ...pull, head: "fork:agent/a" }],
      [`POST ${APP}/pulls`, { ...pull, head: "release" }],
      [`POST ${APP}/pulls`, { ...pull, head_repo: "other" }],
      [`POST ${APP}/pulls`, { ...pull, HEAD: "release" }],
      [`PATCH ${APP}/pulls/2`, { base: "release" }],
      [`PATCH ${APP}/pulls/3`, { state: "closed" }],
      [`PATCH ${APP}/issues/3`, { state: "closed" }],
      [`PATCH ${APP}/pulls/4`, { state: "closed" }],
      [`PUT ${APP}/contents/a`, { message: "x", content: "" }],
      [`PUT ${APP}/contents/a`, { branch: "main" }],
      [`PATCH ${APP}/git/refs/heads/main`, { sha: "a" }],
      [`POST ${APP}/git/refs`, { ref: "refs/heads/main", sha: "a" }],
      [`POST ${APP}/issues`, "title=x"],
    ];
    for (const [line, body] of requests) expect(await rest(line, body), line).toHaveProperty("refused");
    expect(written()).toEqual([]);
  });

  test.each([
    ["pull-request", "POST /pulls", { head: "agent/a", base: "main" }, "open a pull request from agent/a into main"],
    ["pull-request", "PATCH /issues/2", { state: "closed" }, "edit pull request #2"],
    ["issues", "PATCH /issues/1", { state: "closed" }, "edit issue #1"],
    ["issues", "POST /issues", { title: "x", labels: ["bug"] }, "open an issue"],
    ["comment", "POST /issues/3/comments", { body: "x" }, "comment on #3"],
    ["comment", "POST /pulls/3/reviews", { event: "COMMENT" }, "comment on #3"],
    ["push", "PUT /contents/a/b", { branch: "agent/a" }, "update refs/heads/agent/a"],
    ["tags", "POST /git/refs", { ref: "refs/tags/v1" }, "create refs/tags/v1"],
    ["delete", "DELETE /git/refs/heads/agent%2Fa", undefined, "delete refs/heads/agent/a"],
  ])("%s, and no other word, allows %s", async (word, line, body, summary) => {
    const { rest, written } = await github({ can: [word] });
    const { use } = await rest(line.replace(" ", ` ${APP}`), body);
    expect(use).toMatchObject({ writes: true, target: `acme/app: ${summary}` });
    expect(written()).toHaveLength(1);
    expect(use.check({ can: EVERYTHING.filter((other) => other !== word) })?.bound).toBe("can");
    expect(await rest(`GET ${APP}`)).toMatchObject({ bound: "can" });
  });

  test("the server gets the body that was judged", async () => {
    const { rest, written } = await github();
    await rest(`POST ${APP}/pulls`, '{"head": "release", "base": "main", "head": "ACME:agent/a"}');
    expect(written()[0].text).toBe('{"head":"agent/a","base":"main"}');
  });

  test("answers lose their own tokens, the parent repository and the private part of a profile", async () => {
    const { rest } = await github();
    const get = async (path: string) => JSON.parse((await rest(`GET ${path}`)).text);
    expect(await get("/repos/Acme/App")).toEqual({
      full_name: "acme/app",
      default_branch: "main",
      temp_clone_token: "",
    });
    expect((await get(`${APP}/readme`)).download_url).toMatch(/README\.md$/);
    expect(await get("/user")).toEqual({ login: "test-user", id: 1 });
  });

  test("whatever path is sent on stays below the repository", async () => {
    const { rest, mock } = await github();
    const piece = fc.constantFrom(..."/.;\\a", "..", "%2e", "%2F", "%25", "%3F", "%23", "%00", "contents/", "commits/");
    await fc.assert(
      fc.asyncProperty(fc.array(piece, { maxLength: 8 }), async (pieces) => {
        await rest(`GET ${APP}/contents/${pieces.join("")}`);
      }),
      { numRuns: 300 },
    );
    expect(mock.requests.length).toBeGreaterThan(10);
    for (const { url } of mock.requests) {
      expect(new URL(url, "http://x").pathname).toBe(url);
      expect(url).toMatch(/^\/api\/v3\/repos\/acme\/app\/contents\/(?!.*%2[EF5])/i);
    }
  });
});

describe("an App", () => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const pem = privateKey.export({ type: "pkcs1", format: "pem" }) as string;
  const asApp = (can: string[], app = {}, KEY = pem) =>
    github(
      { can, credential: { app: { id: 7, installation: 9, key: { env: "KEY" } } } },
      { app: { id: 7, installation: 9, publicKey, ...app }, env: { KEY } },
    );

  test("gets one token for concurrent requests, for this repository and what can needs", async () => {
    const { rest, mock, secrets } = await asApp(["read", "pull-request"], {}, pem.replaceAll("\n", "\\n"));
    const answers = await Promise.all([1, 2, 3].map(() => rest(`GET ${APP}`)));
    expect(answers.map(({ status }) => status)).toEqual([200, 200, 200]);
    expect([...mock.appTokens.values()]).toEqual([
      {
        repositories: ["app"],
        permissions: { metadata: "read", contents: "read", pull_requests: "write", issues: "read", checks: "read" },
        expires: expect.any(Number),
      },
    ]);
    expect(secrets).toEqual(expect.arrayContaining(mock.requests.map(({ secret }) => secret)));
    expect(permissionsFor({ can: ["push"] }, { issues: "write" })).toEqual({ metadata: "read", contents: "write" });
  });

  test("replaces its token before it expires, and when it is revoked", async () => {
    const { rest, mock } = await asApp(["read"]);
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const madeAfter = async (minutes: number) => {
      vi.setSystemTime(Date.now() + minutes * 60_000);
      expect((await rest(`GET ${APP}`)).status).toBe(200);
      return mock.requests.filter(({ url }) => url.endsWith("/access_tokens")).length;
    };
    expect([await madeAfter(0), await madeAfter(45), await madeAfter(10)]).toEqual([1, 1, 2]);
    mock.appTokens.clear();
    expect(await madeAfter(1)).toBe(3);
  });

  test("gets one token a minute at most, however often the server answers 401", async () => {
    const { rest, mock } = await asApp(["read"]);
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    expect((await rest(`GET ${APP}`)).status).toBe(200);
    mock.appTokens.clear();
    for (const seconds of [0, 30, 29]) {
      vi.setSystemTime(Date.now() + seconds * 1000);
      expect((await rest(`GET ${APP}`)).status).toBe(401);
    }
    expect(mock.appTokens.size).toBe(0);
    vi.setSystemTime(Date.now() + 1000);
    expect((await rest(`GET ${APP}`)).status).toBe(200);
  });

  test("gets no token from another account's installation, or with the wrong id", async () => {
    for (const app of [{ account: "elsewhere" }, { id: 8 }]) {
      const { rest, mock } = await asApp(["read"], app);
      expect(await rest(`GET ${APP}`)).toMatchObject({ bound: "credential" });
      expect(mock.appTokens.size).toBe(0);
    }
  });

  test("with a key that is none stops the run, and names the source but not the text", async () => {
    const { message } = await asApp(["read"], {}, "made-up-not-a-key").catch((error) => error);
    expect(message).toMatch(/KEY.*is not an RSA private key/);
    expect(message).not.toContain("made-up");
  });
});

test("tokens are taken out of an answer in whichever form of JSON it is asked for", async () => {
  const { send } = await github();
  const get = async (route: string, type: string) =>
    JSON.parse((await send(`GET /api/v3${APP}${route}`, "", { accept: `application/vnd.github.${type}` })).text);
  expect((await get("/readme", "object")).download_url).toMatch(/README\.md$/);
  expect((await get("", "raw+json")).temp_clone_token).toBe("");
});

test("tokens are taken out of an answer however it is cut, and nothing else changes", async () => {
  const entry = (token: string) => ({
    temp_clone_token: token,
    body: 'é "temp_clone_token": "quoted"',
    download_url: `https://raw.test/a${token && `?token=${token}`}`,
    other: { download_url: null },
  });
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 90 }), fc.nat(2), async (size, indent) => {
      const answer = (token: string) => JSON.stringify([entry(token), entry(token)], null, indent);
      const bytes = Buffer.from(answer("made-up-token-of-some-length"));
      const chunks = Array.from({ length: bytes.length }, (_, n) => bytes.subarray(n * size, (n + 1) * size));
      expect(await text(withoutTokens(Readable.from(chunks)))).toBe(answer(""));
    }),
  );
});

test("a large answer is passed on before it has ended", async () => {
  const endless = new Readable({ read() {} });
  endless.push(`{"content": "${"x".repeat(1000)}`);
  expect((await withoutTokens(endless).next()).value.length).toBeGreaterThan(900);
});
