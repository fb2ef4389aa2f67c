import fc from "fast-check";
import { expect, test } from "vitest";
import { wildcardMatches } from "../../src/core/glob.ts";
import { describePolicy } from "../../src/policy/describe.ts";
import { withoutSecrets } from "../../src/policy/load.ts";
import { secretsInCommand, serverWithoutSecrets } from "../../src/policy/mcp/secrets.ts";
import { trustProject } from "../../src/policy/trust.ts";
import { Place, refusalOf } from "./support.ts";

const API = "{ kind: http, url: https://api.test/v1, credential: { env: API_KEY }, token_env: API_KEY }";
const REMOTE = "url: https://mcp.test/mcp, tools: [search], credential: { env: MCP_KEY }";

test("a server with a command gets only what its own entry gives it", async () => {
  const { policy, serverTools, tools } = await new Place().loadText(`
env: { SHARED: "1" }
network: { allow: [agent.example.com] }
capabilities: { api: ${API}, mine: ${API.replace("token_env: API_KEY", "uses: 1")} }
mcp:
  files: { command: [mcp-server-filesystem, .], tools: [read_text_file] }
  search:
    command: [npx, search]
    tools: ["*"]
    resources: false
    timeout: 5s
    env: { DEPTH: 2 }
    network: { allow: [npm] }
    capabilities: [api]
`);
  expect(policy.mcp?.[0]).toEqual({
    name: "files",
    rule: "mcp.files",
    command: ["mcp-server-filesystem", "."],
    tools: ["read_text_file"],
    resources: true,
    prompts: true,
    sampling: false,
    timeout: 60_000,
    env: {},
    passEnv: [],
    project: "staged",
    allow: [],
    capabilities: [],
  });
  expect(policy.mcp?.[1]).toMatchObject({
    resources: false,
    timeout: 5000,
    env: { DEPTH: "2" },
    capabilities: ["api"],
  });
  expect(JSON.stringify(policy.mcp?.[1])).toContain("mcp.search.network.allow[0]");
  expect(policy.network.allow.map(({ host }) => host)).toEqual(["agent.example.com"]);
  expect(policy.capabilities?.map(({ name, isReserved }) => [name, isReserved])).toEqual([
    ["api", true],
    ["mine", undefined],
  ]);
  expect(serverTools?.search).not.toEqual(tools);
});

test("a remote server's credential becomes a capability that the agent does not hold", async () => {
  const { policy } = await new Place().loadText(`mcp: { docs: { ${REMOTE}, expires: 5m } }`);
  expect(policy.mcp).toMatchObject([{ url: "https://mcp.test/mcp", capability: "mcp.docs" }]);
  expect(policy.capabilities).toMatchObject([{ name: "mcp.docs", isReserved: true, lifetime: 300_000 }]);
});

test.each([
  ["mcp: { a: { tools: [x] } }", /mcp\.a: A server has either a command or a url/],
  ["mcp: { a: { command: [x], url: https://a.test } }", /either a command or a url/],
  ["mcp: { a__b: { command: [x] } }", /cannot be a server's name/],
  ["mcp: { a_: { command: [x] } }", /cannot be a server's name/],
  ["mcp: { a: { command: npx server } }", /list of words/],
  ["mcp: { a: { command: [] } }", /empty/],
  ['mcp: { a: { command: [""] } }', /cannot be run/],
  ["mcp: { a: { command: [x], args: [y] } }", /after the program/],
  ["mcp: { a: { command: [x], tool: [y] } }", /Did you mean "tools"/],
  ["mcp: { a: { command: [x], tools: y } }", /Expected a list/],
  ["mcp: { a: { command: [x], network: [npm] } }", /network: \{ allow/],
  ["mcp: { a: { command: [x], network: { allow: [nmp] } } }", /mcp\.a\.network\.allow\[0\].*\n.*"npm"/],
  ["mcp: { a: { command: [x], timeout: 30 } }", /has no unit/],
  ["mcp: { a: { command: [x], project: orignal } }", /Did you mean "original"/],
  ["mcp: { a: { command: [x], env: { A-B: c } } }", /mcp\.a\.env\.A-B/],
  ["mcp: { a: { command: [x], capabilities: [db] } }", /no capability named db/],
  ["mcp: { a: { command: [x], credential: { env: K } } }", /for a server with a url/],
  ["mcp: { a: { url: https://a.test, env: { A: b } } }", /for a server with a command/],
  ["mcp: { a: { url: https://a.test, auth: basic } }", /no credential/],
  ["mcp: { a: { url: 'https://a.test/?key=1' } }", /no login, query or fragment/],
  ["mcp: { a: { url: https://a.test, headers: { X: y } } }", /credential: \{ env/],
  [`mcp: { a: { ${REMOTE} } }\nnetwork: { allow: [mcp.test] }`, /network\.allow\[0\].*past its list of tools/],
  [`mcp: { a: { ${REMOTE} } }\npass_env: [MCP_KEY]`, /holds the credential of mcp\.a/],
  [`mcp: { a: { ${REMOTE} } }\nprofile: text`, /no network/],
  [`mcp: { a: { ${REMOTE} } }\nprofile: production`, /must expire/],
  [`mcp: { a: { command: [x], pass_env: [API_KEY] } }\ncapabilities: { api: ${API} }`, /holds the credential/],
  ["mcp: { a: { command: [x], network: { allow: [a.test] } } }\nnetwork: { deny: [a.test] }", /never match/],
])("%s is refused with its place and cause", async (text, cause) => {
  const refusal = await refusalOf(new Place().loadText(text));
  expect(refusal).toMatch(cause);
  expect(refusal).toMatch(/policy\.yaml:\d/);
});

test.each(["hunter2hunter2", "{ hunter2hunter2: x }"])("a credential written as %s is not repeated", async (text) => {
  const refusal = await refusalOf(new Place().loadText(`mcp: { a: { url: https://a.test, credential: ${text} } }`));
  expect(refusal).toMatch(/never holds it/);
  expect(refusal).not.toContain("hunter2");
});

test("what is shown or recorded of a server holds none of its secrets", async () => {
  const { policy } = await new Place().loadText(`
mcp:
  a:
    command: [server, "postgres://app:canary1@db.test/shop", --api-key, canary2, --token=canary3, --port, "80"]
    env: { SETTING: canary4 }
    tools: [query]
`);
  const shown = describePolicy(policy).join("\n");
  expect(shown).toMatch(/mcp +a: server .*db\.test\/shop.*--port 80\n +tools \[query\].*\n.*env \[SETTING\]/);
  expect(shown + JSON.stringify(withoutSecrets(policy))).not.toContain("canary");
});

test.each([
  ["https://mcp.test/mcp?api_key=canary1&profile=a&token=canary2", "https://mcp.test/mcp?api_key=*&profile=a&token=*"],
  ['{"apiKey": "canary1","db":"a","password":"canary2"}', '{"apiKey": "*","db":"a","password":"*"}'],
  ["--header=Authorization: Bearer canary1", "--header=Authorization: *"],
  ["https://app:canary1@db.test/?key=canary2", "https://app:*@db.test/?key=*"],
  ["https://mcp.test/keys?sort=name", "https://mcp.test/keys?sort=name"],
])("a server's argument %s is shown and recorded as %s", (word, shown) => {
  const command = ["server", word];
  expect(serverWithoutSecrets({ command, env: {} } as never, "*")).toMatchObject({ command: ["server", shown] });
  expect(secretsInCommand(command).sort()).toEqual((word.match(/(Bearer )?canary\d/g) ?? []).sort());
});

test("a project's file that names a server needs trust", async () => {
  const place = new Place();
  const text = `mcp: { a: { command: [x, y], tools: [t], network: { allow: [npm] } }, b: { ${REMOTE} } }`;
  place.write("project/cordon.yaml", text);
  const refusal = await refusalOf(place.load());
  for (const line of ["mcp.a: command [x y], tools [t]", "mcp.a.network.allow: npm", "credential { env MCP_KEY }"]) {
    expect(refusal).toContain(line);
  }
  await trustProject(place.project, place.host);
  expect((await place.load()).policy.mcp).toHaveLength(2);
});

const LISTED = "command: [db], tools: [read_*], prompts: false, capabilities: [api], project: original";
const CEILING = `capabilities: { api: ${API} }\nmcp: { db: { ${LISTED}, timeout: 10s }, docs: { ${REMOTE} } }`;

function under(ceiling: string, text: string) {
  const place = new Place();
  place.write("etc/policy.yaml", ceiling);
  return place.loadText(text);
}

test("under a ceiling, a listed server can be had, and narrowed", async () => {
  const narrower = LISTED.replace("read_*", "read_row*");
  const text = `capabilities: { api: ${API} }\nmcp: { db: { ${narrower} }, docs: { ${REMOTE} } }`;
  expect((await under(CEILING, text)).policy.mcp).toMatchObject([{ tools: ["read_row*"], timeout: 10_000 }, {}]);
});

test.each([
  ["an MCP server named other", `other: { ${LISTED} }`],
  ["this value of tools", `db: { ${LISTED.replace("read_*", "'*'")} }`],
  ["this value of command", `db: { ${LISTED.replace("[db]", "[db, --unsafe]")} }`],
  ["this value of env", `db: { ${LISTED}, env: { NODE_OPTIONS: x } }`],
  ["this value of sampling", `db: { ${LISTED}, sampling: true }`],
  ["this value of network", `db: { ${LISTED}, network: { allow: [a.test] } }`],
  ["leaving out prompts", `db: { ${LISTED.replace("prompts: false,", "")} }`],
  ["leaving out project", `db: { ${LISTED.replace(", project: original", "")} }`],
  ["this value of credential", `db: { ${LISTED} }, docs: { ${REMOTE.replace("MCP_KEY", "OTHER")} }`],
  ["the agent to hold api", ""],
])("a ceiling that lists servers does not allow %s", async (what, servers) => {
  const text = `capabilities: { api: ${API} }\nmcp: { ${servers} }`;
  expect(await refusalOf(under(CEILING, text))).toContain(`does not allow ${what}`);
});

test.each([
  ["network: { allow: [a.test] }", "command: [x], network: { allow: [b.test] }", /outside the ceiling/],
  ["pass_env: [LANG]", "command: [x], pass_env: [HOME]", /passing HOME/],
  ["profile: text", "url: https://a.test", /any network/],
  ["capabilities: {}", REMOTE, /a capability named mcp\.a/],
])("the ceiling %s bounds a server too", async (ceiling, server, cause) => {
  expect(await refusalOf(under(ceiling, `mcp: { a: { ${server} } }`))).toMatch(cause);
});

test("an entry of tools matches as a pattern with only * does", () => {
  const text = (letters: string) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
  fc.assert(
    fc.property(text("ab*"), text("ab"), (pattern, name) => {
      expect(wildcardMatches(pattern, name)).toBe(new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(name));
    }),
    { numRuns: 2000 },
  );
});
