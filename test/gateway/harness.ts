import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import dnsPacket from "dns-packet";
import { onTestFinished } from "vitest";
import type { EventBody } from "../../src/core/event.ts";
import type { HostRule, NetworkPolicy } from "../../src/core/policy.ts";
import { Gateway, type GatewayOptions } from "../../src/gateway/gateway.ts";

export function policyOf(parts: Partial<NetworkPolicy> = {}): NetworkPolicy {
  return { allow: [], deny: [], hosts: {}, publish: [], presets: [], unlisted: "deny", ca: [], maxSent: {}, ...parts };
}

export function allowing(host: string, ports: HostRule["ports"] = "any", more: Partial<HostRule> = {}): HostRule {
  return { host, ports, rule: "network.allow[0]", ...more };
}

export function denying(host: string, ports: HostRule["ports"] = "any"): HostRule {
  return { host, ports, rule: "network.deny[0]" };
}

/** Allows api.test on every port, and leads it to loopback. */
export const API = policyOf({ allow: [allowing("api.test")], hosts: { "api.test": "127.0.0.1" } });

/** Listens until the test ends. */
export async function listening(server: Server, host = "127.0.0.1", port = 0): Promise<number> {
  const sockets: Socket[] = [];
  server.on("connection", (socket: Socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(port, host), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

export function tcpServer(serve: (socket: Socket) => void, host?: string, port?: number): Promise<number> {
  return listening(createServer({ allowHalfOpen: true }, serve), host, port);
}

/** A server that keeps what its connections sent, and ends each when the client has. */
export async function sink(greeting = "") {
  const received: Promise<Received>[] = [];
  const port = await tcpServer((socket) => {
    if (greeting) socket.write(greeting);
    received.push(readAll(socket).finally(() => socket.end()));
  });
  return { port, received };
}

export async function closedPort(): Promise<number> {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), "close");
  return port;
}

export async function open(port: number, host = "127.0.0.1"): Promise<Socket> {
  const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  return socket;
}

export interface Received {
  bytes: Buffer;
  text: string;
  /** `end`, or the code of an error. */
  ending: string;
}

export function readAll(socket: Socket): Promise<Received> {
  const chunks: Buffer[] = [];
  return new Promise((resolve) => {
    const finish = (ending: string) => {
      const bytes = Buffer.concat(chunks);
      resolve({ bytes, text: bytes.toString("latin1"), ending });
    };
    socket.on("data", (chunk: Buffer) => chunks.push(chunk)).on("end", () => finish("end"));
    socket.on("error", (error: NodeJS.ErrnoException) => finish(error.code ?? "error")).resume();
  });
}

export function query(name: string, type: dnsPacket.RecordType = "A"): Buffer {
  return dnsPacket.encode({ id: 7, flags: dnsPacket.RECURSION_DESIRED, questions: [{ name, type }] });
}

/** Like a sandbox's streams, this has no socket underneath that TLS or HTTP/2 could take over. */
export function asChannel(socket: Socket): Duplex {
  const stream = new Duplex({
    read: () => void socket.resume(),
    write: (chunk, _, done) => void socket.write(chunk, () => done()),
    final: (done) => void socket.end(() => done()),
    destroy(error, done) {
      if (!socket.writableEnded && !socket.destroyed) socket.resetAndDestroy();
      else socket.destroy();
      done(error);
    },
  });
  socket.on("data", (chunk) => stream.push(chunk) || socket.pause()).on("end", () => stream.push(null));
  socket.on("error", (error) => stream.destroy(error));
  return stream;
}

/** A gateway with loopback listeners in the sandbox's place. It looks nothing up unless a test says how. */
export function rig(
  policy: NetworkPolicy,
  options: Partial<GatewayOptions> = {},
  inside = (socket: Socket): Duplex => socket,
) {
  const events: EventBody[] = [];
  const lookups: string[] = [];
  const gateway = new Gateway({
    policy,
    emit: async (event) => void events.push(event),
    resolve: async (host) => {
      lookups.push(host);
      return [];
    },
    ...options,
  });
  onTestFinished(() => gateway.close());

  async function addressOf(name: string): Promise<string> {
    const reply = dnsPacket.decode((await gateway.answerDns(query(name))) as Buffer);
    return (reply.answers?.[0] as dnsPacket.StringAnswer | undefined)?.data ?? name;
  }
  /** A local port whose connections arrive as if the workload had made them to this host and port. */
  async function door(host: string, port: number): Promise<number> {
    const address = await addressOf(host);
    return tcpServer((socket) => gateway.accept({ stream: inside(socket.setNoDelay()), address, port }));
  }
  return {
    gateway,
    events,
    lookups,
    addressOf,
    door,
    connect: async (host: string, port: number) => open(await door(host, port)),
    of: <T extends EventBody["type"]>(type: T) =>
      events.filter((event): event is Extract<EventBody, { type: T }> => event.type === type),
  };
}

export const GET = "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n";

export function ask(socket: Socket, request: string | Buffer = GET): Promise<Received> {
  return readAll(socket.end(request));
}

export function bodyOf(response: Received): Record<string, string> {
  return JSON.parse(response.text.split("\r\n\r\n")[1] ?? "");
}

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "cordon-gateway-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A self-signed certificate for api.test. */
export function certificate(): { key: Buffer; cert: Buffer; file: string } {
  const folder = scratchFolder();
  const [keyFile, file] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const fixed = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=api.test";
  const args = [...fixed.split(" "), "-addext", "subjectAltName=DNS:api.test", "-keyout", keyFile, "-out", file];
  execFileSync("openssl", args, { stdio: "ignore" });
  return { key: readFileSync(keyFile), cert: readFileSync(file), file };
}

/** Runs a program with none of the caller's proxy or registry settings. */
export function run(program: string, ...args: string[]): Promise<{ code: unknown; stdout: string; stderr: string }> {
  const home = scratchFolder();
  return new Promise((resolve) => {
    const options = { cwd: home, env: { PATH: process.env.PATH, HOME: home } };
    const child = execFile(program, args, options, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
    child.stdin?.end();
  });
}
