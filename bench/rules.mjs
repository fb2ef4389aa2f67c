// The time of one decision under 200 rules.
import { createRequire } from "node:module";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ROOT } from "../scripts/steps.mjs";
import { report } from "./figures.mjs";
import { median, scratch } from "./support.mjs";

const RULES = 200;
const BATCHES = 41;
const BATCH_SIZE = 200;

const EXEC = { on: "exec", program: "git", args: ["commit", "-m", "Correct the totals", "--no-verify"], cwd: "/app" };
const HTTP = {
  on: "http",
  scheme: "https",
  host: "api.test",
  port: 443,
  method: "GET",
  path: "/v1/items/42",
  query: "",
};

const MIX = [
  (n) => ["exec", `action.program == 'tool${n}' && 'publish' in action.args`],
  (n) => ["exec", `action.program == 'git' && action.args.exists(a, a.startsWith('--force${n}'))`],
  (n) => ["exec", `action.program in ['curl${n}', 'wget${n}'] && action.args.join(' ').matches('-T|--upload')`],
  (n) => ["http", `action.host == 'api${n}.test' && action.method != 'GET'`],
  (n) => ["http", `action.host == 'api.test' && action.path.matches('^/v[0-9]+/admin${n}/')`],
  (n) => ["http", `action.host.endsWith('.zone${n}.test') && action.path.startsWith('/upload')`],
  (n) => ["connect", `action.port == ${1000 + n}`],
];

// No rule matches, so each decision has to get through all of them.
const CASES = [
  ["A mix of kinds, on a program", EXEC, (n) => MIX[n % MIX.length](n)],
  ["A mix of kinds, on a request", HTTP, (n) => MIX[n % MIX.length](n)],
  ["All about the program that starts", EXEC, (n) => ["exec", `action.program == 'git' && 'push${n}' in action.args`]],
  ["All loop over its arguments", EXEC, (n) => ["exec", `action.args.exists(a, a.contains('secret${n}'))`]],
  ["All run a pattern on the path", HTTP, (n) => ["http", `action.path.matches('^/v[0-9]+/[a-z]+/[0-9]{${n + 3}}$')`]],
  [
    "The same, anchored or not",
    HTTP,
    (n) => [
      "http",
      `action.path.matches('${[`(?i)admin${n}`, `[a-z]+[.]x${n}$`, `^/v${n + 2}/`, `.*/key${n}/.*`][n % 4]}')`,
    ],
  ],
  [
    "All run a pattern on the joined arguments",
    EXEC,
    (n) => ["exec", `action.args.join(' ').lowerAscii().matches('[a-z]+ [0-9]{${n + 1}}')`],
  ],
];

function loadRules() {
  const outfile = join(scratch, "rules.cjs");
  buildSync({ entryPoints: [join(ROOT, "src/policy/rules/index.ts")], bundle: true, platform: "node", outfile });
  return createRequire(import.meta.url)(outfile);
}

function medianMicroseconds(work) {
  const times = Array.from({ length: BATCHES }, () => {
    const start = performance.now();
    for (let round = 0; round < BATCH_SIZE; round++) work();
    return ((performance.now() - start) * 1000) / BATCH_SIZE;
  });
  return median(times);
}

const { compileRules } = loadRules();
for (const [name, action, ruleAt] of CASES) {
  const rules = Array.from({ length: RULES }, (_, n) => ruleAt(n));
  const set = compileRules(rules.map(([on, when], n) => ({ name: `rule-${n}`, on, when, effect: "deny" })));
  const time = medianMicroseconds(() => {
    if (set.decide(action, { tainted: false })) throw new Error(`A rule matched in "${name}".`);
  });
  report(name, time, { unit: "µs", atMost: 100 });
}
