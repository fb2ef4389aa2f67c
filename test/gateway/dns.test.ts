import { createSocket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import dnsPacket from "dns-packet";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { SANDBOX_ADDRESS } from "../../src/core/network.ts";
import { DEFAULT_LIMITS } from "../../src/gateway/limits.ts";
import { NameTable } from "../../src/gateway/name-table.ts";
import { API, allowing, query, rig } from "./harness.ts";

const SYNTHETIC = /^198\.1[89]\.\d+\.\d+$/;
const codeOf = (reply: Buffer | undefined) => reply && reply.readUInt16BE(2) & 0xf;

test("a real resolver gets one address for each name, and nothing is looked up outside", async () => {
  const { gateway, lookups, of } = rig(API);
  const socket = createSocket("udp4").on("message", async (packet, from) => {
    socket.send((await gateway.answerDns(packet)) as Buffer, from.port, from.address);
  });
  await once(socket.bind(0, "127.0.0.1"), "listening");
  onTestFinished(() => void socket.close());
  const resolver = new Resolver();
  resolver.setServers([`127.0.0.1:${socket.address().port}`]);

  const [allowed] = await resolver.resolve4("api.test");
  const [unlisted] = await resolver.resolve4("other.test");
  expect(allowed).toMatch(SYNTHETIC);
  expect(unlisted).toMatch(SYNTHETIC);
  expect(unlisted).not.toBe(allowed);
  expect(await resolver.resolve4("API.Test.")).toEqual([allowed]);
  await expect(resolver.resolve6("api.test")).rejects.toMatchObject({ code: "ENODATA" });
  await expect(resolver.resolveTxt("text.test")).rejects.toMatchObject({ code: "ENODATA" });

  expect(lookups).toEqual([]);
  const recorded = of("net.dns").map(({ host, decision }) => `${decision.effect} ${host}`);
  expect(recorded).toEqual(["allow api.test", "deny other.test", "deny text.test"]);
});

test("a reply repeats the id and the question's spelling", async () => {
  const reply = dnsPacket.decode((await rig(API).gateway.answerDns(query("aPi.tESt"))) as Buffer);
  expect(reply).toMatchObject({ id: 7, type: "response", questions: [{ name: "aPi.tESt" }] });
});

test("localhost and reverse queries are answered without a denial", async () => {
  const { gateway, addressOf, events } = rig(API);
  expect(await addressOf("localhost")).toBe("127.0.0.1");
  expect(codeOf(await gateway.answerDns(query("2.0.18.198.in-addr.arpa", "PTR")))).toBe(0);
  expect(events).toEqual([]);
});

test("what cannot be a host's name does not exist", async () => {
  const { gateway } = rig(API);
  const dotted = query("apixtest");
  dotted.write(".", dotted.indexOf("x"));
  for (const packet of [dotted, query("a b.test"), query("\x1b[2J.test"), query("10.0.0.1"), query(".")]) {
    expect(codeOf(await gateway.answerDns(packet))).toBe(3);
  }
});

test("junk is dropped or refused, and counted", async () => {
  const { gateway, of } = rig(API);
  const changed = (offset: number, value: number) => query("api.test").fill(value, offset, offset + 1);
  expect(await gateway.answerDns(Buffer.alloc(3))).toBeUndefined();
  expect(await gateway.answerDns(changed(2, 0x80))).toBeUndefined();
  expect(codeOf(await gateway.answerDns(changed(2, 0x28)))).toBe(4);
  expect(codeOf(await gateway.answerDns(changed(5, 2)))).toBe(1);
  expect(codeOf(await gateway.answerDns(changed(12, 0xc0)))).toBe(1);
  expect(codeOf(await gateway.answerDns(query(`${"a.".repeat(130)}test`)))).toBe(1);
  await gateway.close();
  expect(of("sensor.lost").reduce((sum, { count }) => sum + count, 0)).toBe(6);
});

test("any damaged query is dropped or gets a well-formed reply", async () => {
  const { gateway } = rig(API);
  const edits = fc.array(fc.tuple(fc.nat(25), fc.nat(255)), { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(edits, fc.nat(60), async (changes, length) => {
      const packet = query("api.test");
      for (const [offset, value] of changes) packet[offset] = value;
      const reply = await gateway.answerDns(packet.subarray(0, length));
      if (reply) expect(dnsPacket.decode(reply)).toMatchObject({ type: "response", id: packet.readUInt16BE(0) });
    }),
    { numRuns: 1000 },
  );
});

test("a flood of refused names neither fills the record nor disturbs allowed names", async () => {
  const { gateway, addressOf, of } = rig(API, { limits: { refusedNames: 10, distinctEvents: 20 } });
  const before = await addressOf("api.test");
  const widened = await addressOf("later.test");
  gateway.allow([allowing("later.test"), allowing("new.test")]);
  for (let n = 0; n < 500; n++) await addressOf(`n${n}.flood.test`);

  expect(await addressOf("api.test")).toBe(before);
  expect(await addressOf("later.test")).toBe(widened);
  expect(await addressOf("new.test")).toMatch(SYNTHETIC);
  await gateway.close();
  expect(of("net.dns").filter(({ decision }) => decision.effect === "deny")).toHaveLength(20);
  expect(of("net.dns").at(-1)).toMatchObject({ host: "new.test", decision: { effect: "allow" } });
  expect(of("sensor.lost").reduce((sum, { count }) => sum + count, 0)).toBe(481);
});

test("once the range has gone round, an address in use is still not given out again", () => {
  const table = new NameTable({ ...DEFAULT_LIMITS, refusedNames: 2 });
  const kept = table.addressOf("api.test", true);
  const given = new Set(Array.from({ length: 135_000 }, (_, n) => table.addressOf(`n${n}.test`, false)));
  expect(given.has(kept) || given.has(SANDBOX_ADDRESS)).toBe(false);
  expect([...given].every((address) => SYNTHETIC.test(address))).toBe(true);
  expect([...given].filter((address) => table.nameOf(address))).toHaveLength(2);
  expect(table.nameOf(kept)).toBe("api.test");
});

test("a query that cannot be recorded fails, and works once it can be", async () => {
  let isFull = true;
  const { gateway } = rig(API, { emit: () => (isFull ? Promise.reject(new Error("ENOSPC")) : Promise.resolve()) });
  expect(codeOf(await gateway.answerDns(query("api.test")))).toBe(2);
  isFull = false;
  expect(codeOf(await gateway.answerDns(query("api.test")))).toBe(0);
});
