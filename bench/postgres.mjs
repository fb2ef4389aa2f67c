// A postgres capability against a direct connection, through the real command.
import { join } from "node:path";
import { buildSync } from "esbuild";
import { startPostgres } from "../test/servers/postgres.mjs";
import { inTurns, startClient } from "./clients.mjs";
import { report } from "./figures.mjs";
import { newProject, underCordon } from "./support.mjs";

const project = newProject("postgres");
const program = join(project, "client.cjs");
const entryPoints = [join(import.meta.dirname, "programs/postgres.mjs")];
buildSync({ entryPoints, outfile: program, bundle: true, platform: "node", external: ["pg-native"] });

const server = await startPostgres();
const orders = {
  kind: "postgres",
  host: "db.test",
  database: "shop",
  tables: { orders: ["select", "update"] },
  max_rows_changed: 100,
  credential: { env: "DATABASE_URL" },
  token_env: "DATABASE_URL",
};
const policy = { network: { hosts: { "db.test": "127.0.0.1" } }, capabilities: { orders } };
const clients = [
  startClient(underCordon(policy, ["node", program]), project, { DATABASE_URL: server.url }),
  startClient(["node", program], project, { DATABASE_URL: server.url.replace("db.test", "127.0.0.1") }),
];

const TASKS = [
  ["simple 300", "a simple query", 2],
  ["prepared 100", "a prepared query"],
  ["inTransaction 50", "`BEGIN`, a query and `COMMIT`"],
  ["update 30", "an update of one row, which waits for the disk"],
  ["connect 3", "a new connection"],
];
for (const [line, name, atMost] of TASKS) {
  const [time, direct] = await inTurns(clients, line);
  report(`Time added to ${name}`, time - direct, { unit: "ms", atMost });
}
const [time, direct] = await inTurns(clients, "rows 1", 3);
report("Reading 200,000 rows, against direct", time, { against: direct, unit: "ms" });

await Promise.all(clients.map((client) => client.finish()));
await server.stop();
