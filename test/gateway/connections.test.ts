import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import type { Decision, Judge } from "../../src/core/decision.ts";
import type { EventBody } from "../../src/core/event.ts";
import { interfaceAddresses } from "../../src/gateway/addresses.ts";
import { API, allowing, ask, bodyOf, denying, GET, open, policyOf, readAll, rig, sink, tcpServer } from "./harness.ts";
import { hello, records, serverName } from "./hellos.ts";

const REGISTRY = policyOf({ allow: [allowing("api.test", "any", { mayBePrivate: true })] });
const LOCAL = policyOf({ allow: [allowing("localhost")] });

describe("admission", () => {
  test("an unlisted or denied name is neither judged nor looked up", async () => {
    const judge = vi.fn<Judge>(async () => undefined);
    const { connect, lookups } = rig(policyOf({ allow: [allowing("*.test")], deny: [denying("ads.test")] }), { judge });
    expect(bodyOf(await ask(await connect("ads.test", 80))).rule).toBe("network.deny[0]");
    expect(bodyOf(await ask(await connect("example.com", 80))).rule).toBe("network.unlisted");
    expect(bodyOf(await ask(await connect("api.test", 80))).reason).toContain("ENOTFOUND");
    expect(lookups).toEqual(["api.test"]);
    expect(judge.mock.calls.map(([action]) => action)).toEqual([{ on: "connect", host: "api.test", port: 80 }]);
  });

  const asking: Decision = { effect: "ask", layer: "policy", rule: "rules[0]", reason: "Needs a person." };
  test.each<[string, Judge, string]>([
    ["denies", async () => ({ ...asking, effect: "deny" }), "rules[0]"],
    ["asks", async () => asking, "rules[0]"],
    ["fails", () => Promise.reject(new Error("broken")), "gateway.judge"],
  ])("a judge that %s stops the connection", async (_, judge, rule) => {
    const server = await sink();
    const { connect, of } = rig(API, { judge });
    expect(bodyOf(await ask(await connect("api.test", server.port))).rule).toBe(rule);
    expect(of("net.connect")).toMatchObject([{ decision: { effect: "deny" } }]);
    expect(server.received).toEqual([]);
  });

  test("a name that resolves to loopback is refused, unless it is a configured registry", async () => {
    const server = await sink("hello");
    const resolve = async () => ["127.0.0.1"];
    const plain = rig(policyOf({ allow: [allowing("api.test")] }), { resolve });
    expect(bodyOf(await ask(await plain.connect("api.test", server.port))).remedy).toContain("network.hosts");
    expect(plain.of("net.connect")).toMatchObject([{ address: "127.0.0.1", decision: { rule: "gateway.address" } }]);
    expect(server.received).toEqual([]);
    expect((await ask(await rig(REGISTRY, { resolve }).connect("api.test", server.port))).text).toBe("hello");
  });

  test("a refused address is skipped, one that fails is followed by the next, and the name is resolved once", async () => {
    const port = await tcpServer((socket) => socket.end("third"), "127.0.0.3");
    await tcpServer((socket) => socket.end("denied"), "127.0.0.4", port);
    const resolve = vi.fn(async () => ["127.0.0.4", "127.0.0.2", "127.0.0.3"]);
    const { gateway, connect, of } = rig({ ...REGISTRY, deny: [denying("127.0.0.4")] }, { resolve });
    expect((await ask(await connect("api.test", port))).text).toBe("third");
    await gateway.close();
    expect(resolve).toHaveBeenCalledOnce();
    expect(of("net.close")).toMatchObject([{ address: "127.0.0.3" }]);
  });

  test("localhost leads to the host's loopback, whatever name TLS asks for", async () => {
    const server = await sink();
    const bytes = records(hello(serverName("other.test")));
    await ask(await rig(LOCAL).connect("localhost", server.port), bytes);
    expect((await server.received[0])?.bytes).toEqual(bytes);
  });

  test.runIf(interfaceAddresses().includes("::1/128"))("localhost falls back to ::1", async () => {
    const port = await tcpServer((socket) => socket.end("six"), "::1");
    expect((await ask(await rig(LOCAL).connect("localhost", port))).text).toBe("six");
  });

  test("an address that stands for no name is judged as an address", async () => {
    const { connect, of } = rig(API);
    expect(bodyOf(await ask(await connect("203.0.113.5", 80))).remedy).toBe("--allow 203.0.113.5:80");
    expect(of("net.connect")).toMatchObject([{ host: "203.0.113.5", port: 80 }]);
  });

  test("a refused client that says nothing is reset", async () => {
    const client = await rig(API, { limits: { refusalTime: 50 } }).connect("other.test", 22);
    expect(await readAll(client)).toMatchObject({ text: "", ending: "ECONNRESET" });
  });
});

describe("the record", () => {
  test("has a connection before it is dialled, and its bytes afterwards", async () => {
    const server = await sink("hello");
    const events: (EventBody & { dialled: number })[] = [];
    const emit = async (event: EventBody) => {
      await sleep(30);
      events.push({ ...event, dialled: server.received.length });
    };
    const { gateway, connect } = rig(API, { emit });
    await ask(await connect("api.test", server.port));
    await gateway.close();
    expect(events).toMatchObject([
      { type: "net.dns" },
      { type: "net.connect", host: "api.test", port: server.port, address: "127.0.0.1", dialled: 0 },
      { type: "net.close", bytesSent: GET.length, bytesReceived: 5, error: undefined, dialled: 1 },
    ]);
  });

  test("that fails denies the connection", async () => {
    const server = await sink();
    const { connect } = rig(LOCAL, { emit: () => Promise.reject(new Error("ENOSPC")) });
    expect(bodyOf(await ask(await connect("localhost", server.port))).rule).toBe("gateway.record");
    expect(server.received).toEqual([]);
  });

  test("that is full denies further connections", async () => {
    const server = await sink("hello");
    const { connect } = rig(API, { limits: { recordedConnections: 1 } });
    expect((await ask(await connect("api.test", server.port))).text).toBe("hello");
    expect(bodyOf(await ask(await connect("api.test", server.port))).rule).toBe("gateway.limit");
    expect(server.received).toHaveLength(1);
  });

  test("folds repeated refusals, and counts them while the run lasts", async () => {
    const { connect, of } = rig(API, { limits: { repeatedRefusals: 2, distinctEvents: 2 } });
    for (const port of [1, 1, 1, 1, 2, 3]) await ask(await connect("other.test", port));
    expect(of("net.connect").map(({ port }) => port)).toEqual([1, 1, 2]);
    const counted = () => of("sensor.lost").reduce((sum, { count }) => sum + count, 0);
    await expect.poll(counted, { timeout: 20_000 }).toBe(3);
  });
});

describe("limits", () => {
  test("a connection beyond the limit is refused until another has ended", async () => {
    const server = await sink("hello");
    const { connect, of } = rig(API, { limits: { openConnections: 1 } });
    const first = await connect("api.test", server.port);
    await once(first, "data");
    expect(bodyOf(await ask(await connect("api.test", server.port))).rule).toBe("gateway.limit");
    first.end();
    await expect.poll(() => of("net.close"), { timeout: 20_000 }).toHaveLength(1);
    expect((await ask(await connect("api.test", server.port))).text).toBe("hello");
  });

  test("refused connections that wait take no place from allowed ones", async () => {
    const server = await sink("hello");
    const { connect, door } = rig(API, { limits: { openConnections: 1, waitingRefusals: 2, refusalTime: 600_000 } });
    const entry = await door("other.test", 80);
    const waiting = [await open(entry), await open(entry)];
    await expect(open(entry).then((extra) => once(extra.resume(), "end"))).rejects.toThrow("ECONNRESET");
    expect((await ask(await connect("api.test", server.port))).text).toBe("hello");
    for (const client of waiting) expect((await ask(client)).text).toContain("403");
  });
});
