import { once } from "node:events";
import { type AddressInfo, connect as connectPlain, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority } from "../../src/gateway/authority.ts";
import { acceptTls, identityFor } from "../../src/gateway/opened/client-tls.ts";

const authority = createAuthority();

/** A port on which each client is told the port that it came from, inside TLS. */
async function listen(protocol: string): Promise<{ port: number; failures: unknown[] }> {
  const failures: unknown[] = [];
  const server = createServer((socket) => {
    const from = String(socket.remotePort);
    acceptTls(socket, identityFor(authority, "api.test"), [protocol], 10_000).then(
      (secure) => secure.end(from),
      (error) => failures.push(error),
    );
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { port: (server.address() as AddressInfo).port, failures };
}

async function protocolAt(port: number): Promise<unknown> {
  const trust = { servername: "api.test", ca: authority.certificatePem };
  const client = connect({ host: "127.0.0.1", port, ALPNProtocols: ["h2", "http/1.1"], ...trust });
  await once(client, "secureConnect");
  const { localPort, alpnProtocol } = client;
  expect(await text(client)).toBe(String(localPort));
  return alpnProtocol;
}

test("clients of one host each get their own stream and protocol, in a row and at once", async () => {
  const [newer, older] = [await listen("h2"), await listen("http/1.1")];
  const ports = [newer, newer, older, older, newer].map(({ port }) => port);
  const wanted = ["h2", "h2", "http/1.1", "http/1.1", "h2"];
  for (const [index, port] of ports.entries()) expect(await protocolAt(port)).toBe(wanted[index]);
  expect(await Promise.all(ports.map(protocolAt))).toEqual(wanted);
});

test("a handshake that stalls and then fails does not touch the others", async () => {
  const { port, failures } = await listen("h2");
  await protocolAt(port);
  const stalled = connectPlain(port, "127.0.0.1").on("error", () => {});
  await once(stalled, "connect");
  expect(await protocolAt(port)).toBe("h2");
  stalled.resume().end("this is not TLS\n");
  await expect.poll(() => failures.length).toBe(1);
  expect(await protocolAt(port)).toBe("h2");
});

test("an identity is kept for one host under one authority, and only for the hosts last used", () => {
  const own = createAuthority();
  const [used, unused] = [identityFor(own, "used.test"), identityFor(own, "unused.test")];
  expect(used.cert).not.toBe(unused.cert);
  expect(identityFor(authority, "used.test").cert).not.toBe(used.cert);
  for (let host = 0; host < 64; host++) {
    identityFor(own, `host-${host}.test`);
    expect(identityFor(own, "used.test")).toBe(used);
  }
  expect(identityFor(own, "unused.test")).not.toBe(unused);
});
