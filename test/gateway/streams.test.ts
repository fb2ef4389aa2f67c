import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import type { EventBody } from "../../src/core/event.ts";
import { API, allowing, ask, open, policyOf, query, readAll, rig, sink, tcpServer } from "./harness.ts";

const PATIENT = { timeout: 20_000 };
const payload = (size: number) => randomBytes(size).fill("x", 0, 1);

/** Both ends of a connection through a gateway. */
async function connected() {
  const accepted: Socket[] = [];
  const port = await tcpServer((socket) => accepted.push(socket));
  const rigged = rig(API);
  const client = await rigged.connect("api.test", port);
  await expect.poll(() => accepted, { ...PATIENT, interval: 5 }).toHaveLength(1);
  return { ...rigged, client: client.on("error", () => {}), server: accepted[0] as Socket };
}

/** Writes until the stream has taken nothing for a while, or has taken `most` MiB. Returns the MiB. */
async function fill(socket: Socket, most: number): Promise<number> {
  const chunk = Buffer.alloc(1 << 20, "x");
  for (let count = 1; count < most; count++) {
    const written = new Promise((resolve) => socket.write(chunk, () => resolve(true)));
    if (!(await Promise.race([written, sleep(200)]))) return count;
  }
  return most;
}

/** A stream as a sandbox hands it over: no socket, and here with all its input sent and closed. */
function finishedUpload(bytes: Buffer): Duplex {
  const stream = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  stream.push(bytes);
  stream.push(null);
  return stream;
}

describe("a relayed connection", () => {
  test("lets the server speak first, and the client go on after the server's half-close", async () => {
    const { client, server } = await connected();
    server.end("220 ready");
    expect(await readAll(client)).toMatchObject({ text: "220 ready", ending: "end" });
    client.end("QUIT");
    expect(await readAll(server)).toMatchObject({ text: "QUIT", ending: "end" });
  });

  test.each([0, 1, 16 << 20])("carries %i bytes and a reply after the client's half-close", async (size) => {
    const { client, server, of } = await connected();
    const bytes = size === 1 ? Buffer.of(22) : size === 0 ? Buffer.alloc(0) : payload(size);
    const reply = ask(client, bytes);
    server.end((await readAll(server)).bytes);
    expect((await reply).bytes.equals(bytes)).toBe(true);
    const closed = { bytesSent: size, bytesReceived: size, error: undefined };
    await expect.poll(() => of("net.close"), PATIENT).toMatchObject([closed]);
  });

  test("passes on the server's reset", async () => {
    const { client, server, of } = await connected();
    server.write("hello");
    await once(client, "data");
    server.resetAndDestroy();
    expect((await readAll(client)).ending).toBe("ECONNRESET");
    await expect.poll(() => of("net.close"), PATIENT).toMatchObject([{ error: "ECONNRESET" }]);
  });

  test("passes on the client's reset", async () => {
    const { client, server } = await connected();
    client.write("hello");
    await once(server, "data");
    client.resetAndDestroy();
    expect((await readAll(server)).ending).toBe("ECONNRESET");
  });

  test.each(["client", "server"] as const)("holds the %s back while its peer does not read", async (side) => {
    const { client, server } = await connected();
    const [writer, reader] = side === "client" ? [client, server] : [server, client];
    const taken = await fill(writer, 256);
    expect(taken).toBeLessThan(128);
    writer.end();
    expect((await readAll(reader)).bytes.length).toBe(taken << 20);
  });
});

describe("closing the gateway", () => {
  test("delivers what the workload sent and closed, even before it was dialled", async () => {
    const server = await sink("hello");
    const { gateway, addressOf, of } = rig(API, { judge: () => sleep(150, undefined) });
    const bytes = payload(4 << 20);
    gateway.accept({ stream: finishedUpload(bytes), address: await addressOf("api.test"), port: server.port });
    await gateway.close();
    const received = await server.received[0];
    expect(received?.ending).toBe("end");
    expect(received?.bytes.equals(bytes)).toBe(true);
    expect(of("net.close")).toMatchObject([{ bytesSent: bytes.length, error: undefined }]);
  });

  test("gives up on a server that does not read, and records that", async () => {
    const port = await tcpServer(() => {});
    const { gateway, addressOf, of } = rig(API);
    const stream = finishedUpload(Buffer.alloc(64 << 20, "x"));
    gateway.accept({ stream, address: await addressOf("api.test"), port });
    await gateway.close();
    expect(stream.destroyed).toBe(true);
    expect(of("net.close")).toMatchObject([{ error: "the run ended before all was sent" }]);
  });

  test("ends idle connections, and afterwards answers and emits nothing", async () => {
    const { gateway, client, server, events } = await connected();
    const endings = Promise.all([readAll(client), readAll(server)]);
    await gateway.close();
    expect(events.at(-1)?.type).toBe("net.close");
    expect((await endings).map(({ ending }) => ending)).toEqual(["ECONNRESET", "ECONNRESET"]);

    const count = events.length;
    const stream = finishedUpload(Buffer.from("late"));
    gateway.accept({ stream, address: "127.0.0.1", port: 80 });
    expect(stream.destroyed).toBe(true);
    expect(await gateway.answerDns(query("late.test"))).toBeUndefined();
    expect(events).toHaveLength(count);
  });

  test.each(["judge", "resolve"])("does not wait for a %s that never answers", async (step) => {
    let isAsked = false;
    const never = () => new Promise<never>(() => (isAsked = true));
    const { gateway, door, of } = rig(policyOf({ allow: [allowing("api.test")] }), { [step]: never });
    const ending = readAll(await open(await door("api.test", 80)));
    await expect.poll(() => isAsked, PATIENT).toBe(true);
    await gateway.close();
    expect((await ending).ending).toBe("ECONNRESET");
    expect(of("net.connect")).toHaveLength(1);
  });

  test("waits for events that are still being written", async () => {
    const events: EventBody[] = [];
    const { gateway } = rig(API, { emit: async (event) => void events.push(await sleep(30, event)) });
    void gateway.answerDns(query("api.test"));
    await gateway.close();
    expect(events).toHaveLength(1);
  });
});
