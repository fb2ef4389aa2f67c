import { once } from "node:events";
import { type ClientHttp2Session, createSecureServer, type ServerHttp2Stream } from "node:http2";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { describe, expect, test, vi } from "vitest";
import { listening } from "./harness.ts";
import { ANY_PATH, opened, person, SERVER } from "./opened.ts";

const [DATA, HEADERS, SETTINGS, PING] = [0, 1, 4, 6];
const [END_STREAM, ACK, END_HEADERS] = [1, 1, 4];

function frame(type: number, flags: number, stream: number, payload: Buffer = Buffer.alloc(0)): Buffer {
  const head = Buffer.of(0, 0, 0, type, flags, 0, 0, 0, stream);
  head.writeUIntBE(payload.length, 0, 3);
  return Buffer.concat([head, payload]);
}

function request(stream: number, method: string, more: string[][] = []): Buffer {
  const fields = [[":method", method], [":scheme", "https"], [":authority", "api.test"], [":path", "/"], ...more];
  const literals = fields.flatMap((pair) => [0, ...pair.flatMap((word) => [word.length, ...Buffer.from(word)])]);
  return frame(HEADERS, END_HEADERS | (method === "GET" ? END_STREAM : 0), stream, Buffer.from(literals));
}

/** A client that writes its own frames, through a gateway that asks about each POST. */
async function rawClient() {
  const bodies: string[] = [];
  const server = createSecureServer(SERVER, async (incoming, response) => {
    bodies.push(await text(incoming));
    response.end();
  });
  const { judge, waiting } = person((action) => action.on === "http" && action.method === "POST");
  const gateway = await opened(ANY_PATH, await listening(server), { judge });
  const socket = await gateway.tls(["h2"]);
  socket.write(Buffer.concat([Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), frame(SETTINGS, 0, 0)]));
  await once(socket, "data");
  let heard = "";
  let pings = 0;
  socket.on("data", (chunk) => (heard += chunk.toString("latin1"))).write(frame(SETTINGS, ACK, 0));
  /** Resolves once the gateway has read these frames. */
  const send = async (frames: Buffer) => {
    const mark = `ping${++pings}`.padEnd(8);
    socket.write(Buffer.concat([frames, frame(PING, 0, 0, Buffer.from(mark))]));
    await vi.waitFor(() => expect(heard).toContain(mark), { timeout: 20_000, interval: 5 });
  };
  const count = (holds: (event) => boolean) => gateway.events.filter(holds).length;
  const close = async () => {
    socket.end();
    await vi.waitFor(() => expect(count((event) => event.type === "net.close")).toBe(1));
  };
  return { send, close, bodies, waiting, refusals: () => count((event) => event.decision?.rule === "gateway.http") };
}

function liveBytes(): number {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return process.memoryUsage().heapUsed;
}

describe("an HTTP/2 stream that is reset for its head", () => {
  test.each([
    ["a header of HTTP/1", [["transfer-encoding", "chunked"]]],
    ["a second path", [[":path", "/other"]]],
    ["too many headers", Array.from({ length: 300 }, () => ["x", "y"])],
  ])("is recorded if it has %s, and the connection goes on", async (_, headers) => {
    const { send, close, bodies, refusals } = await rawClient();
    await send(request(1, "GET", headers));
    await send(request(3, "GET"));
    await vi.waitFor(() => expect([refusals(), bodies.length]).toEqual([1, 1]));
    await send(request(5, "GET", headers));
    await close();
    expect([refusals(), bodies.length]).toEqual([2, 1]);
  });

  test("is not suspected where a client skips numbers, or sends a head in parts", async () => {
    const { send, close, bodies, refusals } = await rawClient();
    await send(Buffer.concat([request(3, "GET"), request(9, "GET")]));
    const block = request(15, "GET").subarray(9);
    await send(Buffer.concat([frame(HEADERS, END_STREAM, 15, block), frame(9, END_HEADERS, 15)]));
    await vi.waitFor(() => expect(bodies).toHaveLength(3));
    await close();
    expect(refusals()).toBe(0);
  });
});

test.each([0, 16])("a body that waits takes little memory in one-byte frames, after %i full ones", async (full) => {
  const { send, bodies, waiting } = await rawClient();
  const pieces = 120_000;
  const repeated = (one: Buffer, count: number) => Buffer.alloc(one.length * count, one);
  await send(request(1, "POST"));
  await send(repeated(frame(DATA, 0, 1, Buffer.alloc(16_384, "a")), full));
  const before = liveBytes();
  await send(repeated(frame(DATA, 0, 1, Buffer.from("b")), pieces));
  expect(liveBytes() - before).toBeLessThan(4 << 20);

  waiting[0]?.answer("allow");
  await send(frame(DATA, END_STREAM, 1, Buffer.from("c")));
  await vi.waitFor(() => expect(bodies).toHaveLength(1), 20_000);
  expect(bodies[0] === `${"a".repeat(16_384 * full)}${"b".repeat(pieces)}c`).toBe(true);
});

test("a server may send less ahead once many requests are open, and downloads still finish", async () => {
  const size = 4 << 20;
  const windows: Record<string, number | undefined> = {};
  const server = createSecureServer(SERVER).on("stream", (stream, headers) => {
    windows[headers[":path"] ?? ""] = stream.session?.remoteSettings.initialWindowSize;
    stream.on("error", () => {}).respond();
    if (headers[":path"] !== "/open") stream.end(Buffer.alloc(size));
  });
  const gateway = await opened(ANY_PATH, await listening(server));
  const [first, second] = [await gateway.http2(), await gateway.http2()];
  const start = async (session: ClientHttp2Session, path: string) => {
    const stream = session.request({ ":path": path }).on("error", () => {});
    await once(stream, "response");
    return stream;
  };
  const early = await start(first, "/early");
  await Promise.all(Array.from({ length: 70 }, () => start(first, "/open")));
  const late = await start(second, "/late");
  expect(windows).toEqual({ "/early": 2 << 20, "/open": 256 << 10, "/late": 256 << 10 });
  expect([(await text(early)).length, (await text(late)).length]).toEqual([size, size]);
});

describe("an HTTP/2 request that the server never finishes with", () => {
  async function unanswered(method: string, answer: (stream: ServerHttp2Stream) => void = () => {}) {
    const server = createSecureServer(SERVER).on("stream", (stream) => answer(stream.on("error", () => {})));
    const gateway = await opened(ANY_PATH, await listening(server));
    const session = await gateway.http2();
    const stream = session.request({ ":method": method, ":path": "/" }).on("error", () => {});
    const [served] = await once(server, "stream");
    return { gateway, session, stream, served };
  }

  test.each(["GET", "HEAD"])("ends when the client of a %s leaves", async (method) => {
    const { gateway, session } = await unanswered(method);
    session.destroy();
    await vi.waitFor(() => expect(gateway.events.at(-1)?.type).toBe("net.close"));
    expect(gateway.events.at(-2)).toMatchObject({ type: "http.request", error: "the client left" });
  });

  test("is withdrawn from the server when the client resets a HEAD with no error", async () => {
    const { gateway, stream, served } = await unanswered("HEAD");
    stream.close();
    await vi.waitFor(() => expect(served.closed).toBe(true));
    expect(gateway.events.at(-1)).toMatchObject({ type: "http.request", error: "the client left" });
  });

  test("does not outlast the run, though its upload is stuck behind a finished response", async () => {
    const { gateway, session, stream } = await unanswered("POST", (served) => {
      served.pause().respond();
      served.end("early");
    });
    await once(stream, "response");
    await once(stream.resume().end(Buffer.alloc(200_000)), "close");
    await sleep(100);
    session.destroy();
    await gateway.gateway.close();
    expect(gateway.events.at(-1)?.type).toBe("net.close");
  }, 10_000);
});
