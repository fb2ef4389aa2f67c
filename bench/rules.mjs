// The time of one decision under 200 rules. Run it with: node bench/rules.mjs
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";

const RULES = 200;
const TARGET_MICROSECONDS = 100;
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
  ["a mix, on a program", EXEC, (n) => MIX[n % MIX.length](n)],
  ["a mix, on a request", HTTP, (n) => MIX[n % MIX.length](n)],
  ["all on this program", EXEC, (n) => ["exec", `action.program == 'git' && 'push${n}' in action.args`]],
  ["all loops over the arguments", EXEC, (n) => ["exec", `action.args.exists(a, a.contains('secret${n}'))`]],
  ["all patterns on the path", HTTP, (n) => ["http", `action.path.matches('^/v[0-9]+/[a-z]+/[0-9]{${n + 3}}$')`]],
  [
    "all patterns, anchored or not",
    HTTP,
    (n) => [
      "http",
      `action.path.matches('${[`(?i)admin${n}`, `[a-z]+[.]x${n}$`, `^/v${n + 2}/`, `.*/key${n}/.*`][n % 4]}')`,
    ],
  ],
  [
    "all patterns on joined arguments",
    EXEC,
    (n) => ["exec", `action.args.join(' ').lowerAscii().matches('[a-z]+ [0-9]{${n + 1}}')`],
  ],
];

function loadRules() {
  const folder = mkdtempSync(join(tmpdir(), "cordon-bench-"));
  try {
    const outfile = join(folder, "rules.cjs");
    const entry = new URL("../src/policy/rules/index.ts", import.meta.url).pathname;
    buildSync({ entryPoints: [decodeURIComponent(entry)], bundle: true, platform: "node", outfile });
    return createRequire(import.meta.url)(outfile);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function medianMicroseconds(work) {
  const times = Array.from({ length: BATCHES }, () => {
    const start = performance.now();
    for (let round = 0; round < BATCH_SIZE; round++) work();
    return ((performance.now() - start) * 1000) / BATCH_SIZE;
  });
  return times.sort((a, b) => a - b)[BATCHES >> 1];
}

const { compileRules } = loadRules();
console.log(`${RULES} rules, target ${TARGET_MICROSECONDS} µs; ${cpus()[0]?.model}, Node ${process.versions.node}`);
for (const [name, action, ruleAt] of CASES) {
  const rules = Array.from({ length: RULES }, (_, n) => ruleAt(n));
  const set = compileRules(rules.map(([on, when], n) => ({ name: `rule-${n}`, on, when, effect: "deny" })));
  const time = medianMicroseconds(() => {
    if (set.decide(action, { tainted: false })) throw new Error(`A rule matched in "${name}".`);
  });
  console.log(
    `${name.padEnd(34)}${time.toFixed(1).padStart(7)} µs${time < TARGET_MICROSECONDS ? "" : "  over the target"}`,
  );
}
