import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { type ClientHttp2Stream, createSecureServer, createServer, type ServerHttp2Stream } from "node:http2";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createServer as createTlsServer } from "node:tls";
import { describe, expect, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { ask, listening, readAll, scratchFolder, sink, tcpServer } from "./harness.ts";
import { ANY_PATH, only, opened, READ_ONLY, SERVER, UNRESTRICTED, webServer } from "./opened.ts";

const PLENTY = 128 << 20;

function http2Server(serve: (stream: ServerHttp2Stream) => void, server = createSecureServer(SERVER)) {
  return listening(server.on("stream", (stream) => serve(stream.on("error", () => {}))));
}

async function outcome(stream: ClientHttp2Stream) {
  const [headers] = await once(stream, "response");
  return { status: headers[":status"], content: await text(stream) };
}

/** Writes until the stream has taken nothing for a while, and says how much it took. */
async function fill(stream: Writable): Promise<number> {
  const block = Buffer.alloc(1 << 20);
  let written = 0;
  for (; written < PLENTY; written += block.length) {
    const isTaken = new Promise((resolve) => stream.write(block, () => resolve(true)));
    if (!(await Promise.race([isTaken, sleep(300)]))) break;
  }
  return written;
}

describe("streams", () => {
  test.each(["--http1.1", "--http2"])(
    "curl %s uploads and downloads 16 MB intact, after 100 Continue",
    async (flag) => {
      const [sent, back] = [join(scratchFolder(), "sent"), join(scratchFolder(), "back")];
      const content = randomBytes(16 << 20);
      writeFileSync(sent, content);
      const server = createSecureServer({ ...SERVER, allowHTTP1: true }, async (request, response) => {
        const chunks: Buffer[] = [];
        for await (const chunk of request) chunks.push(chunk);
        response.end(Buffer.concat(chunks));
      });
      const { curl } = await opened(ANY_PATH, await listening(server));
      const args = ["-T", sent, "-o", back, "-D-", "-H", "Expect: 100-continue", "https://api.test/a"];
      expect((await curl(flag, ...args)).stdout).toMatch(
        flag === "--http2" ? /^HTTP\/2 100.*HTTP\/2 200/s : /^HTTP\/1.1 100.* 200/s,
      );
      const digest = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");
      expect(digest(readFileSync(back))).toBe(digest(content));
    },
  );

  test("each server-sent event arrives before the next is sent, and the server learns when the client leaves", async () => {
    const { server, port } = await webServer("https", (_, response) => response.flushHeaders());
    const request = (await opened(READ_ONLY, port)).start("GET", "/v1/events").end();
    const [[, outgoing], [incoming]] = (await Promise.all([once(server, "request"), once(request, "response")])) as [
      [unknown, ServerResponse],
      [IncomingMessage],
    ];
    for (const event of ["data: 1\n\n", "data: 2\n\n"]) {
      outgoing.write(event);
      expect(String((await once(incoming, "data"))[0])).toBe(event);
    }
    incoming.on("error", () => {}).destroy();
    await once(outgoing, "close");
  });

  test("HTTP/1 holds back each side while the other does not read", async () => {
    const { server, port } = await webServer("https", () => {});
    const request = (await opened(ANY_PATH, port)).start("PUT", "/a").on("error", () => {});
    request.on("response", (response) => response.on("error", () => {})).flushHeaders();
    const [, response] = await once(server, "request");
    expect(Math.max(...(await Promise.all([fill(request), fill(response)])))).toBeLessThan(PLENTY / 2);
  });

  test("HTTP/2 does so too", async () => {
    let answering: Promise<number> | undefined;
    const port = await http2Server((stream) => {
      stream.respond();
      answering = fill(stream);
    });
    const request = (await (await opened(ANY_PATH, port)).http2()).request({ ":method": "PUT" }).on("error", () => {});
    await once(request, "response");
    expect(Math.max(await fill(request), (await answering) ?? PLENTY)).toBeLessThan(PLENTY / 2);
  });

  test("a response that is cut short does not pass for complete", async () => {
    const { port } = await webServer("https", (_, response) => response.write("part", () => response.destroy()));
    const { curl, of } = await opened(ANY_PATH, port);
    expect((await curl("https://api.test/")).code).not.toBe(0);
    await vi.waitFor(() => expect(of("net.close")[0]?.error).toContain("cut short"));
  });

  test("a WebSocket carries messages both ways, until a new policy forbids it", async () => {
    const { server, port } = await webServer();
    new WebSocketServer({ server }).on("connection", (socket) => {
      socket.on("error", () => {}).on("message", (message) => socket.send(`echo ${message}`));
      socket.send("welcome");
    });
    const { tls, gateway, of } = await opened(only({ methods: ["GET", "POST"] }), port);
    const secure = await tls();
    const socket = new WebSocket("wss://api.test/v1/chat", { createConnection: () => secure }).on("error", () => {});
    expect(String((await once(socket, "message"))[0])).toBe("welcome");
    socket.send("hi");
    expect(String((await once(socket, "message"))[0])).toBe("echo hi");
    expect(of("http.request")).toMatchObject([{ status: 101, sendsData: true }]);
    gateway.setPolicy(READ_ONLY);
    await once(socket, "close");
  });

  test("a server cannot switch protocols unasked", async () => {
    const reply = "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n";
    const port = await tcpServer((socket) => socket.once("data", () => socket.write(reply)));
    expect((await ask(await (await opened(ANY_PATH, port)).plain())).text).toMatch(/^HTTP\/1.1 502/);
  });
});

describe("HTTP/2", () => {
  test("judges each stream, and checks its authority", async () => {
    let arrivals = 0;
    const port = await http2Server((stream) => {
      arrivals++;
      stream.respond();
      stream.end("hello");
    });
    const session = await (await opened(READ_ONLY, port)).http2();
    const requests = [
      {},
      { ":method": "POST" },
      { ":path": "/v2" },
      { ":authority": "other.test" },
      { ":scheme": "http" },
    ];
    const outcomes = await Promise.all(
      requests.map((one) => outcome(session.request({ ":path": "/v1/a", ...one }).end())),
    );
    expect(outcomes.map(({ status }) => status)).toEqual([200, 403, 403, 403, 403]);
    expect(JSON.parse(outcomes[3]?.content ?? "").rule).toBe("gateway.host");
    expect(arrivals).toBe(1);
  });

  test("carries a two-way stream and its trailers, as gRPC needs", async () => {
    const port = await http2Server((stream) => {
      stream.respond({}, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" })).pipe(stream);
    });
    const stream = (await (await opened(ANY_PATH, port)).http2()).request({ ":method": "POST", te: "trailers" });
    stream.write("one");
    expect(String((await once(stream, "data"))[0])).toBe("one");
    expect((await once(stream.end(), "trailers"))[0]["grpc-status"]).toBe("0");
  });

  test("passes on a reset from either side, and not as an end", async () => {
    const streams: ServerHttp2Stream[] = [];
    const port = await http2Server((stream) => {
      streams.push(stream.resume());
      stream.respond();
      stream.write("part");
    });
    const session = await (await opened(ANY_PATH, port)).http2();
    for (const side of [0, 1]) {
      const request = session.request({ ":method": "POST" }).on("error", () => {});
      await once(request, "data");
      const [one, other] = side === 0 ? [request, streams[side]] : [streams[side], request];
      one?.destroy(new Error("failed"));
      await vi.waitFor(() => expect(other?.rstCode).toBeGreaterThan(0));
    }
  });

  test("dials again after the server has ended its session", async () => {
    const port = await http2Server((stream) => {
      stream.respond();
      stream.end("hello");
      stream.session?.close();
    });
    const session = await (await opened(ANY_PATH, port)).http2();
    for (const _ of [1, 2]) expect(await outcome(session.request())).toEqual({ status: 200, content: "hello" });
  });

  test("reaches a server that has only HTTP/1, whether or not the client has it too", async () => {
    const { port, seen } = await webServer();
    const { http2, curl } = await opened(ANY_PATH, port);
    expect((await curl("--http2", "-w", " %{http_version}", "https://api.test/")).stdout).toBe("hello 1.1");
    const session = await http2();
    const posts = ["a", "b"].map((body) =>
      outcome(session.request({ ":method": "POST", cookie: ["a=1", "b=2"] }).end(body)),
    );
    expect((await Promise.all(posts)).map(({ content }) => content)).toEqual(["hello", "hello"]);
    expect(seen.map(({ body }) => body).sort()).toEqual(["", "a", "b"]);
    expect(seen[1]?.headers).toContain("a=1; b=2");
  });

  test("without TLS is judged as well, also where the server speaks first", async () => {
    const port = await listening(createServer((_, response) => response.end("hello")));
    const { curl, of } = await opened(UNRESTRICTED, port, { needsRequests: () => true });
    expect((await curl("--http2-prior-knowledge", "http://api.test/a")).stdout).toBe("hello");
    expect(of("http.request")).toMatchObject([{ scheme: "http", path: "/a", status: 200 }]);
  });

  test("that is malformed ends its connection, with a record", async () => {
    const { tls, of } = await opened(ANY_PATH, await http2Server(() => {}));
    const client = await tls(["h2"]);
    client.write("this is not the preface of HTTP/2");
    await readAll(client);
    await vi.waitFor(() => expect(of("net.close")[0]?.error).toBe("refused by gateway.http"));
  });
});

describe("another protocol", () => {
  const RULE = { needsRequests: () => true, limits: { refusalTime: 100 } };
  const echo = () => tcpServer((socket) => socket.pipe(socket));

  test.each(["\0\0\0\x08\x04\x7f\x16/", "*1\r\n$4\r\nPING\r\n", "SSH-2.0-test\r\n", "ping"])(
    "such as %j passes with a record where only a rule looks, and not where an entry is restricted",
    async (opening) => {
      const port = await echo();
      const ruled = await opened(UNRESTRICTED, port, RULE);
      expect((await ask(await ruled.plain(), opening)).text).toBe(opening);
      expect(ruled.of("net.undecoded")).toHaveLength(1);
      const restricted = await opened(ANY_PATH, port);
      expect((await ask(await restricted.plain(), opening)).text).toBe("");
      expect(restricted.of("net.connect")[1]?.decision.rule).toBe("gateway.http");
    },
  );

  test("whose server speaks first may go on to mention HTTP", async () => {
    const server = await sink("220 ready\r\n");
    const client = await (await opened(UNRESTRICTED, server.port, RULE)).plain();
    await once(client, "data");
    await ask(client, "GET / HTTP/1.1\r\n");
    expect((await server.received[0])?.text).toBe("GET / HTTP/1.1\r\n");
  });

  test("passes inside TLS, with its ALPN name", async () => {
    const port = await listening(
      createTlsServer({ ...SERVER, ALPNProtocols: ["mqtt"] }, (socket) => socket.pipe(socket)),
    );
    const client = await (await opened(UNRESTRICTED, port, RULE)).tls(["mqtt"]);
    client.write("\x10\0");
    expect([String((await once(client, "data"))[0]), client.alpnProtocol]).toEqual(["\x10\0", "mqtt"]);
  });

  test("cannot lead in a request", async () => {
    const server = await sink();
    const { plain, of } = await opened(UNRESTRICTED, server.port, RULE);
    const client = await plain();
    client.write("\0\r\nDELETE /a HT");
    await vi.waitFor(() => expect(of("net.undecoded")).toHaveLength(1));
    await ask(client, "TP/1.1\r\nHost: api.test\r\n\r\n");
    expect((await server.received[0])?.text).not.toContain("HTTP/1.1");
    expect(of("net.connect")[1]?.decision.rule).toBe("gateway.http");
  });

  test("is ended when a web server answers it", async () => {
    const { plain, of } = await opened(UNRESTRICTED, (await webServer("http")).port, RULE);
    expect((await ask(await plain(), "\0\r\n")).text).toBe("");
    expect(of("net.connect")[1]?.decision.rule).toBe("gateway.http");
  });
});
