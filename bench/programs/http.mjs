// Both ends of the benchmarks of HTTP: `serve KEY CERT`, and `work URL`, the client that runs directly or in a sandbox.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { connect, createSecureServer } from "node:http2";
import { Agent, get } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { connect as connectTls, createSecureContext } from "node:tls";

const BLOCK = Buffer.alloc(1 << 20);
const AT_ONCE = 8;
const PROXY = process.env.HTTPS_PROXY && new URL(process.env.HTTPS_PROXY);

async function serve(key, cert) {
  const options = { key: readFileSync(key), cert: readFileSync(cert), allowHTTP1: true, noDelay: true };
  const server = createSecureServer(options, async (request, response) => {
    const megabytes = Number(request.url.slice(1));
    response.setHeader("Content-Length", megabytes * BLOCK.length + 2);
    for (let sent = 0; sent < megabytes; sent++) if (!response.write(BLOCK)) await once(response, "drain");
    response.end("ok");
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  console.log(server.address().port);
  process.stdin.resume().on("end", () => process.exit());
}

/** A connection through the proxy that the peer names in HTTPS_PROXY, which Node 20 would not use by itself. */
async function tunnelTo(host, port) {
  const login = btoa(decodeURIComponent(`${PROXY.username}:${PROXY.password}`));
  const path = `${host}:${port}`;
  const headers = { Host: path, "Proxy-Authorization": `Basic ${login}` };
  const asking = request({ host: PROXY.hostname, port: PROXY.port, method: "CONNECT", path, headers });
  const [{ statusCode }, socket] = await once(asking.end(), "connect");
  if (statusCode !== 200) throw new Error(`The proxy answered ${statusCode}.`);
  return socket.setNoDelay();
}

class TunnelAgent extends Agent {
  createConnection(options, done) {
    tunnelTo(options.host, options.port).then((socket) => done(null, connectTls({ ...options, socket })), done);
  }
}

// One for all, or the client's own set-up would hide what a new connection costs on its way.
const secureContext = createSecureContext();
const newAgent = (options) => new (PROXY ? TunnelAgent : Agent)({ ...options, secureContext });

async function timed(task) {
  const start = performance.now();
  await task();
  return performance.now() - start;
}

async function perSecond(count, task) {
  return (1000 * count) / (await timed(task));
}

async function inARow(count, task) {
  for (let done = 0; done < count; done++) await task();
}

function inLanes(count, task) {
  return Promise.all(Array.from({ length: AT_ONCE }, () => inARow(count / AT_ONCE, task)));
}

/** Carries out each line `TASK AMOUNT` of stdin, and prints a figure for it. */
async function work(url) {
  const keptAlive = newAgent({ keepAlive: true });
  const fetchOne = async (megabytes = 0, agent = keptAlive) => {
    const [response] = await once(get(`${url}/${megabytes}`, { agent }), "response");
    if (response.statusCode !== 200) throw new Error(`The server answered ${response.statusCode}.`);
    await once(response.resume(), "end");
  };
  const tasks = {
    download: (megabytes) => perSecond(megabytes, () => fetchOne(megabytes)),
    async downloadOverHttp2(megabytes) {
      const { hostname: host, port } = new URL(url);
      const socket = PROXY && (await tunnelTo(host, port));
      const createConnection = PROXY && (() => connectTls({ host, socket, ALPNProtocols: ["h2"] }));
      const session = connect(url, { settings: { initialWindowSize: 8 << 20 }, createConnection });
      await once(session, "connect");
      session.setLocalWindowSize(8 << 20);
      const stream = session.request({ ":path": `/${megabytes}` }).resume();
      const [[headers], speed] = await Promise.all([
        once(stream, "response"),
        perSecond(megabytes, () => once(stream, "end")),
      ]);
      if (headers[":status"] !== 200) throw new Error(`The server answered ${headers[":status"]}.`);
      session.close();
      return speed;
    },
    /** The median milliseconds of one. */
    async latency(count) {
      const times = [];
      while (times.length < count) times.push(await timed(fetchOne));
      return times.toSorted((a, b) => a - b)[count >> 1];
    },
    requests: (count) => perSecond(count, () => inARow(count, fetchOne)),
    requestsAtOnce: (count) => perSecond(count, () => inLanes(count, fetchOne)),
    // An agent of its own has no session to resume, like a program that has just started.
    connections: (count) => perSecond(count, () => inARow(count, () => fetchOne(0, newAgent()))),
    clone() {
      const folder = mkdtempSync(join(tmpdir(), "cordon-clone-"));
      const cloning = timed(() => execFileSync("git", ["clone", "--quiet", "--bare", url, folder]));
      return cloning.finally(() => rmSync(folder, { recursive: true }));
    },
    hold: (count) => timed(() => inLanes(count, () => fetchOne(0, newAgent({ keepAlive: true })))),
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const [task, amount] = line.split(" ");
    console.log(await tasks[task](Number(amount)));
  }
  process.exit(0);
}

const [role, ...args] = process.argv.slice(2);
await { serve, work }[role](...args);
