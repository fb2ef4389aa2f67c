// For each line `TASK COUNT`, does that task so often and prints its median milliseconds.
import { createInterface } from "node:readline";
import pg from "pg";

async function connect() {
  const client = new pg.Client(process.env.DATABASE_URL);
  await client.connect();
  return client;
}

const TASKS = {
  simple: (client, id) => client.query(`select item from orders where id = ${id}`),
  prepared: (client, id) => client.query({ name: "one", text: "select item from orders where id = $1", values: [id] }),
  async inTransaction(client, id) {
    await client.query("begin");
    await TASKS.simple(client, id);
    await client.query("commit");
  },
  update: (client, id) => client.query(`update orders set status = 'paid' where id = ${id}`),
  connect: async () => (await connect()).end(),
  rows: (client) => client.query("select n, repeat('x', 100) from generate_series(1, 200000) n"),
};

async function main() {
  const client = await connect();
  for await (const line of createInterface({ input: process.stdin })) {
    const [task, count] = line.split(" ");
    const times = [];
    for (let id = 1; id <= Number(count); id++) {
      const start = performance.now();
      await TASKS[task](client, id);
      times.push(performance.now() - start);
    }
    console.log(times.sort((a, b) => a - b)[times.length >> 1]);
  }
  await client.end();
}

main();
