import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { hostInUrl, isLoopback, parseAddress } from "../../src/core/address.ts";
import { TUNNEL_PROTOCOL } from "../../src/sdk/remote/wire.ts";
import { listen } from "../../src/server/listen/listener.ts";
import { certificateFor } from "../e2e/servers.ts";

async function listening(options = {}) {
  const reached: string[] = [];
  const fetch = async (request: Request) => {
    await request.text();
    reached.push(request.url);
    return new Response("hello");
  };
  const listener = await listen({ address: { host: "127.0.0.1", port: 0 }, fetch, ...options });
  onTestFinished(() => listener.close());
  const port = Number(new URL(listener.url).port);
  const send = (bytes: string) => {
    const socket = connect(port, "127.0.0.1");
    socket.write(bytes);
    return text(socket).catch(() => "");
  };
  const status = async (headers: string, target = "/") =>
    Number((await send(`GET ${target} HTTP/1.1\r\n${headers}\r\nConnection: close\r\n\r\n`)).split(" ")[1]);
  return { listener, port, reached, send, status };
}

test("a request with a foreign Host or Origin reaches nothing, and neither does an upgrade", async () => {
  const { port, status, reached } = await listening({ urls: ["https://cordon.test"] });
  const own = `Host: localhost:${port}`;
  const upgrade = `\r\nUpgrade: ${TUNNEL_PROTOCOL}\r\nConnection: Upgrade`;
  const foreign = [
    `Host: rebound.test:${port}`,
    "Host: localhost.rebound.test",
    `${own}\r\nOrigin: https://other.test`,
    `${own}\r\nOrigin: null`,
    `${own}\r\nOrigin: http://localhost:${port + 1}`,
    `${own}\r\nOrigin: http://localhost:${port}\r\nOrigin: https://other.test`,
  ];
  for (const headers of foreign) expect([await status(headers), await status(headers + upgrade)]).toEqual([403, 403]);
  expect(await status(own, "http://rebound.test/")).toBe(400);
  expect(reached).toEqual([]);

  const fine = [own, `${own}\r\nOrigin: http://localhost:${port}`, "Host: cordon.test\r\nOrigin: https://cordon.test"];
  for (const headers of fine) expect(await status(headers)).toBe(200);
  await status(own + upgrade);
  expect(reached).toHaveLength(4);
});

test("a probe is answered under any Host", async () => {
  const { status } = await listening({ probes: ["/healthz"] });
  expect([await status("Host: pod.test", "/healthz"), await status("Host: pod.test", "/healthz/../v1")]).toEqual([
    200, 403,
  ]);
});

test("large headers, slow headers, silence and a slow body are cut off", async () => {
  const { send, status, reached } = await listening({ limits: { headerTime: 200, requestTime: 400 } });
  expect(await status(`Host: localhost\r\nX: ${"a".repeat(17_000)}`)).toBe(431);
  const slow = ["", "GET / HTTP/1.1\r\nHost: loc", "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\na"];
  for (const answer of await Promise.all(slow.map(send))) expect(answer).toMatch(/^(HTTP\/1.1 408|$)/);
  expect(reached).toEqual([]);
});

test("a connection past the limit is closed, and there is room again afterwards", async () => {
  const { port, status } = await listening({ limits: { connections: 1 } });
  const first = connect(port, "127.0.0.1");
  first.write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await once(first, "data");
  expect(await status("Host: localhost")).toBeNaN();
  first.destroy();
  await expect.poll(() => status("Host: localhost"), { timeout: 20_000 }).toBe(200);
});

test("it serves TLS, and takes a renewed certificate", async () => {
  const [first, second] = [certificateFor("localhost"), certificateFor("localhost")];
  const { port, listener } = await listening({ tls: first });
  const get = (ca: string) => {
    const socket = connectTls({ port, host: "127.0.0.1", servername: "localhost", ca });
    socket.write("GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    return text(socket);
  };
  expect(await get(first.cert)).toContain("hello");
  listener.setTls(second);
  expect(await get(second.cert)).toContain("hello");
  await expect(listening({ tls: { cert: first.cert, key: second.key } })).rejects.toThrow("certificate and key");
});

test("an address reads back as it was written, and only 127/8 and ::1 are the loopback", () => {
  fc.assert(
    fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), fc.nat(65_535), (host, port) => {
      expect(parseAddress(`${host.includes(":") ? `[${host}]` : host}:${port}`)).toEqual({ host, port });
      expect(isLoopback(host)).toBe(/^(127\.|\[::1\]$)/.test(hostInUrl(host)));
    }),
  );
  for (const host of ["0.0.0.0", "::", "127.evil.test", "localhost.test"]) expect(isLoopback(host)).toBe(false);
  for (const address of ["", "host", "a:65536", "::1:80", "[a]:1"]) expect(() => parseAddress(address)).toThrow();
});
