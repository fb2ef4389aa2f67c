import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { describe, expect, test, vi } from "vitest";
import type { Judge } from "../../src/core/decision.ts";
import type { EventBody } from "../../src/core/event.ts";
import { createAuthority } from "../../src/gateway/authority.ts";
import { allowing, ask, closedPort, readAll, sink, tcpServer } from "./harness.ts";
import { ACCESS_DENIED, hello, records, serverName } from "./hellos.ts";
import { ANY_PATH, COMPANY, only, opened, READ_ONLY, ruling, UNRESTRICTED, webServer } from "./opened.ts";

describe("an entry with methods and paths", () => {
  test.each(["http", "https"] as const)("lets curl GET over %s, and tells it why not to POST", async (scheme) => {
    const { port, lines } = await webServer(scheme);
    const { curl } = await opened(READ_ONLY, port);
    expect((await curl(`${scheme}://api.test/v1/a`)).stdout).toBe("hello");
    const { stdout } = await curl("-d", "x", "-w", "%{http_code}", `${scheme}://api.test/v1/a`);
    const [body = "", status] = stdout.split("\n");
    expect(status).toBe("403");
    expect(JSON.parse(body)).toMatchObject({
      rule: "network.allow[0]",
      remedy: `Add to network.allow: { host: api.test, port: ${port}, methods: [POST], paths: ["/v1/a"] }`,
    });
    expect(lines()).toEqual(["GET /v1/a"]);
  });

  test("judges each request of a kept-alive connection, and records it", async () => {
    const { port, lines } = await webServer();
    const { send, of } = await opened(READ_ONLY, port);
    await send("GET", "/v1/a?page=2&token=made-up&x=0123456789abcdef01234567");
    await send("POST", "/v1/a", "data");
    await send("GET", "/v1/%2e%2e/admin");
    await send("HEAD", "/v1/@scope%2fname");
    expect(lines()).toEqual(["GET /v1/a?page=2&token=made-up&x=0123456789abcdef01234567", "HEAD /v1/@scope%2fname"]);
    expect(of("net.connect")).toHaveLength(1);
    expect(of("http.begin").map(({ method }) => method)).toEqual(["GET", "HEAD"]);
    expect(of("http.request").map(({ status }) => status)).toEqual([200, 403, 403, 200]);
    expect(of("http.request")[0]).toMatchObject({ path: "/v1/a", query: "page=2&token=REDACTED&x=REDACTED" });
  });

  test("judges requests that were sent ahead, and answers in order", async () => {
    const { port, lines } = await webServer("http");
    const client = await (await opened(READ_ONLY, port)).plain();
    const line = (start: string, more = "") => `${start} HTTP/1.1\r\nHost: api.test\r\n${more}\r\n`;
    client.write(`${line("GET /v1/a")}\r\n${line("DELETE /v1/a")}${line("GET /v1/b", "Connection: close\r\n")}`);
    expect((await readAll(client)).text.match(/(?<=HTTP\/1.1 )\d+/g)).toEqual(["200", "403", "200"]);
    expect(lines()).toEqual(["GET /v1/a", "GET /v1/b"]);
  });

  test("leaves TLS closed where another entry is unrestricted", async () => {
    const { port } = await webServer();
    const { plain } = await opened({ ...READ_ONLY, allow: [...READ_ONLY.allow, allowing("api.test")] }, port);
    const client = connectTls({ socket: await plain(), servername: "api.test", ca: COMPANY.certificatePem });
    await once(client, "secureConnect");
    expect(client.authorized).toBe(true);
  });

  test("passes on both messages byte for byte", async () => {
    const head =
      "PUT /a/%7e//b?q=%zz HTTP/1.1\r\nzed: 1\r\nHOST: api.test\r\nZed: \xe9\r\nContent-Length: 2\r\n\r\n\0\xff";
    const reply = "HTTP/1.1 299 Odd\r\nb: 1\r\nA: 2\r\nb: 3\r\n\r\nuntil the end";
    let received = "";
    const port = await tcpServer((socket) =>
      socket.on("data", (chunk) => {
        received += chunk.toString("latin1");
        if (received.length >= head.length) socket.end(reply);
      }),
    );
    const response = await ask(await (await opened(ANY_PATH, port)).plain(), Buffer.from(head, "latin1"));
    expect([received, response.text, response.ending]).toEqual([head, reply, "end"]);
  });

  test.each<[string, string, string | undefined, Record<string, string>]>([
    ["a body", "/v1/a", "data", { "content-length": "4" }],
    ["a method override", "/v1/a", undefined, { "X-HTTP-Method-Override": "DELETE" }],
    ["a method override in its query", "/v1/a?%5fmethod=DELETE", undefined, {}],
    ["a WebSocket upgrade", "/v1/a", undefined, { connection: "upgrade", upgrade: "websocket" }],
  ])("that only reads refuses a GET with %s", async (_, path, body, headers) => {
    const { port, seen } = await webServer();
    const reading = await opened(READ_ONLY, port);
    expect(await reading.send("GET", path, body, headers)).toMatchObject({ status: 403, rule: "network.allow[0]" });
    expect(seen).toEqual([]);
    expect((await (await opened(ANY_PATH, port)).send("GET", path, body, headers)).status).toBe(200);
  });
});

describe("a request that could be read in two ways", () => {
  const post = (headers: string, body = "") => `POST /a HTTP/1.1\r\nHost: api.test\r\n${headers}\r\n\r\n${body}`;
  test.each([
    ["both lengths", post("Content-Length: 5\r\nTransfer-Encoding: chunked", "0\r\n\r\n"), 400, "gateway.http"],
    ["two lengths", post("Content-Length: 1\r\nContent-Length: 1", "a"), 400, "gateway.http"],
    ["a signed length", post("Content-Length: +1", "a"), 400, "gateway.http"],
    ["another coding", post("Transfer-Encoding: gzip, chunked"), 400, "gateway.http"],
    ["a blank before the colon", post("Content-Length : 1", "a"), 400, "gateway.http"],
    ["a folded header", post("A: 1\r\n 2"), 400, "gateway.http"],
    ["a bare LF", post("A: 1\nB: 2"), 400, "gateway.http"],
    ["a bare CR", post("A: 1\rB: 2"), 400, "gateway.http"],
    ["no version", "GET /a\r\n\r\n", 400, "gateway.http"],
    ["a huge head", post(`A: ${"a".repeat(70_000)}`), 431, "gateway.http"],
    ["too many headers", post(`${"A: 1\r\n".repeat(300)}B: 2`), 431, "gateway.http"],
    ["a length that Connection drops", post("Connection: content-length"), 403, "gateway.http"],
    ["a header that changes the path", post("X-Original-URL: /b"), 403, "gateway.http"],
    ["an unknown upgrade", post("Upgrade: tcp"), 403, "gateway.http"],
    ["an absolute target", "GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n", 403, "gateway.http"],
    ["CONNECT", "CONNECT api.test:80 HTTP/1.1\r\nHost: api.test\r\n\r\n", 403, "gateway.http"],
    ["a lower-case method", "post /a HTTP/1.1\r\nHost: api.test\r\n\r\n", 403, "gateway.http"],
    ["a disputed path", "GET /a%2f../b HTTP/1.1\r\nHost: api.test\r\n\r\n", 403, "gateway.path"],
    ["another host", "GET /a HTTP/1.1\r\nHost: other.test\r\n\r\n", 403, "gateway.host"],
    ["another port", "GET /a HTTP/1.1\r\nHost: api.test:1\r\n\r\n", 403, "gateway.host"],
    ["two hosts", post("Host: api.test"), 403, "gateway.host"],
    ["no host", "GET /a HTTP/1.0\r\n\r\n", 403, "gateway.host"],
  ])("is refused and recorded, and the server gets no byte: %s", async (_, request, status, rule) => {
    const server = await sink();
    const { plain, events, gateway } = await opened(ANY_PATH, server.port);
    const { text } = await ask(await plain(), request);
    expect(text).toMatch(new RegExp(`^HTTP/1.1 ${status} .*"rule":"${rule}"`, "s"));
    await gateway.close();
    expect(events).toContainEqual(expect.objectContaining({ decision: expect.objectContaining({ rule }) }));
    expect((await server.received[0])?.text).toBe("");
  });

  test.each([
    ["1;note=x\r\na\r\n0\r\nSum: 1\r\n\r\n", 200],
    ["0x1\r\na\r\n0\r\n\r\n", 403],
    ["1\r\nab\r\n0\r\n\r\n", 403],
    ["1\r\na\r\n0\r\nHost: other.test\r\n\r\n", 403],
  ])("with the chunks %j gets %i", async (chunks, status) => {
    const { port, seen } = await webServer("http");
    const client = await (await opened(ANY_PATH, port)).plain();
    client.write(post("Transfer-Encoding: chunked\r\nConnection: close", chunks));
    expect((await readAll(client)).text).toMatch(`HTTP/1.1 ${status}`);
    expect(seen.map(({ body }) => body)).toEqual(status === 200 ? ["a"] : []);
  });

  test("by an offer of h2c goes on without the offer", async () => {
    const { port, seen } = await webServer("http");
    expect((await (await opened(READ_ONLY, port)).curl("--http2", "http://api.test/v1/a")).stdout).toBe("hello");
    expect(seen[0]?.headers.join()).not.toMatch(/upgrade|http2-settings/i);
  });
});

describe("opened TLS", () => {
  test.each([
    ["an unknown issuer", createAuthority().issue("api.test"), "UNABLE_TO_VERIFY_LEAF_SIGNATURE"],
    ["another name", COMPANY.issue("other.test"), "ERR_TLS_CERT_ALTNAME_INVALID"],
  ])("sends nothing to a server whose certificate has %s", async (_, identity, code) => {
    const { port, seen } = await webServer("https", undefined, identity);
    const { send, of } = await opened(READ_ONLY, port);
    for (const _ of [1, 2]) {
      expect(await send("GET", "/v1/a")).toMatchObject({ status: 502, reason: expect.stringContaining(code) });
    }
    expect(of("http.request")[0]).toMatchObject({ status: 502, error: code });
    expect(seen).toEqual([]);
  });

  test("answers for a server that is down, and still refuses what is not allowed", async () => {
    const { send } = await opened(READ_ONLY, await closedPort());
    expect((await send("POST", "/v1/a")).status).toBe(403);
    expect(await send("GET", "/v1/a")).toMatchObject({ status: 502, reason: expect.stringContaining("ECONNREFUSED") });
  });

  test.each([
    ["gateway.sni", "other.test", {}],
    ["gateway.tls", "api.test", { authority: undefined }],
  ])("is refused by %s, and the server gets no byte", async (rule, name, options) => {
    const server = await sink();
    const { plain, of } = await opened(READ_ONLY, server.port, options);
    expect((await ask(await plain(), records(hello(serverName(name))))).bytes).toEqual(ACCESS_DENIED);
    expect(of("net.connect")[1]?.decision.rule).toBe(rule);
    expect((await server.received[0])?.text).toBe("");
  });

  test("records a client that does not trust the run's authority", async () => {
    const { plain, of } = await opened(READ_ONLY, (await webServer()).port);
    await once(connectTls({ socket: await plain(), servername: "api.test" }), "error");
    await vi.waitFor(() => expect(of("net.close")[0]?.error).toContain("TLS handshake failed"));
  });

  test("ends at bytes that are not TLS, and the next connection works", async () => {
    const { plain, send, of } = await opened(READ_ONLY, (await webServer()).port);
    const socket = await plain();
    const client = connectTls({ socket, servername: "api.test", rejectUnauthorized: false }).on("error", () => {});
    await once(client, "secureConnect");
    socket.write("not a TLS record");
    await vi.waitFor(() => expect(of("net.close")).toHaveLength(1));
    expect((await send("GET", "/v1/a")).status).toBe(200);
  });
});

describe("limits", () => {
  test("a head that never ends gets 408, and an idle connection is closed", async () => {
    const { tls, of } = await opened(READ_ONLY, (await webServer()).port, {
      limits: { headTime: 50, idleTime: 300, refusalTime: 50 },
    });
    const slow = await tls();
    slow.write("GET /v1/a HTTP/1.1\r\n");
    expect((await readAll(slow)).text).toMatch("HTTP/1.1 408");
    await readAll(await tls(["http/1.1"]));
    await vi.waitFor(() => expect(of("net.close")).toHaveLength(2));
  });

  test("a request is recorded before it leaves, and is refused if it cannot be", async () => {
    const { port, seen } = await webServer();
    let isFull = false;
    const emit = async (event: EventBody) => {
      if (event.type !== "http.begin") return;
      await sleep(30);
      if (isFull || seen.length > 0) throw new Error("full");
    };
    const { send } = await opened(READ_ONLY, port, { emit });
    expect((await send("GET", "/v1/a")).status).toBe(200);
    isFull = true;
    expect((await send("GET", "/v1/a")).rule).toBe("gateway.record");
    expect(seen).toHaveLength(1);
  });

  test("repeated refusals are folded, and a full record refuses", async () => {
    const limits = { repeatedRefusals: 2, recordedRequests: 1 };
    const { send, of, gateway } = await opened(READ_ONLY, (await webServer()).port, { limits });
    for (let count = 0; count < 5; count++) await send("POST", "/v1/a");
    expect(of("http.request")).toHaveLength(2);
    expect((await send("GET", "/v1/a")).status).toBe(200);
    expect((await send("GET", "/v1/a")).rule).toBe("gateway.limit");
    await gateway.close();
    expect(of("sensor.lost")).toMatchObject([{ source: "http.request", count: 3 }]);
  });

  test.each([{ perHost: 5000 }, { perRun: 5000 }])("%j bytes stop uploads, whole or in chunks", async (maxSent) => {
    const { port, seen } = await webServer();
    const { send } = await opened(only({ paths: ["/**"] }, { maxSent }), port);
    const body = "a".repeat(3000);
    expect((await send("PUT", "/a", body)).status).toBe(200);
    expect((await send("PUT", "/a", body)).rule).toBe("network.max_sent");
    expect((await send("PUT", "/a", body, { "transfer-encoding": "chunked" })).rule).toBe("network.max_sent");
    expect(seen).toHaveLength(1);
  });

  test("bytes that pass through count too, over all connections to a host", async () => {
    const server = await sink();
    const { plain, of } = await opened({ ...UNRESTRICTED, maxSent: { perHost: 10 } }, server.port);
    expect((await ask(await plain(), "0123456789")).ending).toBe("end");
    await ask(await plain(), "a");
    expect((await Promise.all(server.received)).map(({ text }) => text)).toEqual(["0123456789", ""]);
    expect(of("net.connect").at(-1)?.decision.rule).toBe("network.max_sent");
  });
});

test("a rule is shown each request, and the method that an override names", async () => {
  const { port, lines } = await webServer();
  const judge: Judge = async (action) =>
    action.on === "http" && action.method === "DELETE" ? ruling("deny") : undefined;
  const { send } = await opened(UNRESTRICTED, port, { judge, needsRequests: () => true });
  expect((await send("DELETE", "/a")).rule).toBe("a-rule");
  expect((await send("POST", "/a", "", { X_HTTP_Method_Override: "delete" })).rule).toBe("a-rule");
  expect((await send("POST", "/b", "", { "X-HTTP-Method-Override": "PATCH" })).status).toBe(200);
  expect(lines()).toEqual(["POST /b"]);
});
