// A postgres capability against a direct connection, through the real command. It needs only loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buildSync } from "esbuild";
import { startPostgres } from "../test/servers/postgres.mjs";
import { CORDON, env, median, newProject, report } from "./support.mjs";

const ROUNDS = 5;
const project = newProject("postgres");
const program = join(project, "program.cjs");
const entryPoints = [join(import.meta.dirname, "programs/postgres.mjs")];
buildSync({ entryPoints, outfile: program, bundle: true, platform: "node", external: ["pg-native"] });

const server = await startPostgres();
const policy = join(project, "../postgres.json");
const orders = {
  kind: "postgres",
  host: "db.test",
  database: "shop",
  tables: { orders: ["select", "update"] },
  max_rows_changed: 100,
  credential: { env: "DATABASE_URL" },
  token_env: "DATABASE_URL",
};
writeFileSync(policy, JSON.stringify({ network: { hosts: { "db.test": "127.0.0.1" } }, capabilities: { orders } }));

function start(args, url) {
  const options = { cwd: project, env: { ...env, DATABASE_URL: url }, stdio: ["pipe", "pipe", "inherit"] };
  const child = spawn(process.execPath, args, options);
  process.on("exit", () => child.kill());
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    child,
    async ask(line) {
      child.stdin.write(`${line}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`${args.join(" ")} ended early.`);
      return Number(value);
    },
  };
}

const clients = [
  start([CORDON, "run", "--quiet", "--policy", policy, "--", "node", program], server.url),
  start([program], server.url.replace("db.test", "127.0.0.1")),
];

/** The median microseconds of each client, the one inside first. They take turns, after a round to warm up. */
async function inTurns(line) {
  const figures = [[], []];
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [index, client] of clients.entries()) figures[index].push(1000 * (await client.ask(line)));
  }
  return figures.map((all) => median(all.slice(1)));
}

const [simple, direct] = await inTurns("simple 500");
report("a simple query, capability / direct", simple, direct, "µs", 1 + 2000 / direct);
const TASKS = {
  "prepared 500": "a prepared query",
  "inTransaction 200": "BEGIN, a query and COMMIT",
  "update 100": "an update of one row",
  "connect 10": "a new connection",
  "rows 1": "200,000 rows",
};
for (const [line, name] of Object.entries(TASKS))
  report(`${name}, capability / direct`, ...(await inTurns(line)), "µs");

for (const { child } of clients) {
  child.stdin.end();
  await once(child, "exit");
}
await server.stop();
