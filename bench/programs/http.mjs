// The two ends of the gateway's benchmark: `serve`, and the clients that run directly and inside a sandbox.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect, createSecureServer } from "node:http2";
import { Agent, get } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const BLOCK = Buffer.alloc(1 << 20);

async function serve(key, cert) {
  const options = { key: readFileSync(key), cert: readFileSync(cert), allowHTTP1: true };
  const server = createSecureServer(options, async (request, response) => {
    const megabytes = Number(request.url.slice(1));
    response.setHeader("Content-Length", megabytes * BLOCK.length + 2);
    for (let sent = 0; sent < megabytes; sent++) if (!response.write(BLOCK)) await once(response, "drain");
    response.end("ok");
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  console.log(server.address().port);
}

/** Carries out each line of stdin, and prints a figure for it. */
async function work(url) {
  const agent = new Agent({ keepAlive: true });
  const fetchOne = async (megabytes, options = { agent }) => {
    const [response] = await once(get(`${url}/${megabytes}`, options), "response");
    if (response.statusCode !== 200) throw new Error(`The server answered ${response.statusCode}.`);
    await once(response.resume(), "end");
  };
  const timed = async (task) => {
    const start = performance.now();
    await task();
    return performance.now() - start;
  };
  const tasks = {
    download: (megabytes) => timed(() => fetchOne(megabytes)),
    async downloadOverHttp2(megabytes) {
      const session = connect(url, { settings: { initialWindowSize: 8 << 20 } });
      await once(session, "connect");
      session.setLocalWindowSize(8 << 20);
      const stream = session.request({ ":path": `/${megabytes}` }).resume();
      const [[headers], time] = await Promise.all([once(stream, "response"), timed(() => once(stream, "end"))]);
      if (headers[":status"] !== 200) throw new Error(`The server answered ${headers[":status"]}.`);
      session.close();
      return time;
    },
    async requests(count) {
      const times = [];
      while (times.length < count) times.push(await timed(() => fetchOne(0)));
      return times.toSorted((a, b) => a - b)[count >> 1];
    },
    clone() {
      const folder = mkdtempSync(join(tmpdir(), "cordon-clone-"));
      const cloning = timed(() => execFileSync("git", ["clone", "--quiet", "--bare", url, folder]));
      return cloning.finally(() => rmSync(folder, { recursive: true }));
    },
    async hold(count) {
      for (let held = 0; held < count; held++) await fetchOne(0, { agent: new Agent({ keepAlive: true }) });
      return count;
    },
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const [task, amount] = line.split(" ");
    console.log(await tasks[task](Number(amount)));
  }
  process.exit(0);
}

const [role, ...args] = process.argv.slice(2);
await { serve, work }[role](...args);
