import fc from "fast-check";
import { expect, test } from "vitest";
import { DenialTally, MAX_DENIALS } from "../../src/audit/denials.ts";
import { typeMatches } from "../../src/audit/describe.ts";
import type { Decision } from "../../src/core/decision.ts";
import type { EventBody } from "../../src/core/event.ts";

const deny: Decision = { effect: "deny", layer: "gateway", rule: "network.unlisted", reason: "No entry allows it." };
const lookup = (host: string): EventBody => ({ type: "net.dns", host, decision: deny });
const connect = (host: string, port: number, decision = deny): EventBody => ({
  type: "net.connect",
  host,
  port,
  decision,
});

function tallied(events: EventBody[]): [string, number][] {
  const tally = new DenialTally();
  for (const event of events) tally.add(event);
  return tally.list().map(({ subject, count }) => [subject, count]);
}

test("a denied lookup is folded into the denied connections to that host, in either order", () => {
  const events = [lookup("a.test"), connect("a.test", 443), connect("a.test", 443), lookup("a.test"), lookup("b.test")];
  expect(tallied(events)).toEqual([
    ["a.test:443", 2],
    ["b.test", 1],
  ]);
});

test("what was allowed is not listed", () => {
  expect(tallied([connect("a.test", 443, { ...deny, effect: "allow" })])).toEqual([]);
});

test("a flood of names is counted in one row, and does not push out a limit", () => {
  const flood = Array.from({ length: MAX_DENIALS + 500 }, (_, index) => lookup(`${index}.test`));
  const rows = tallied([...flood, { type: "run.limit", limit: "memory", decision: deny }]);
  expect(rows.slice(MAX_DENIALS)).toEqual([
    ["memory limit", 1],
    ["other destinations", 500],
  ]);
});

test("every denied connection is counted exactly once", () => {
  const events = fc.array(fc.tuple(fc.constantFrom("a", "b"), fc.nat(3)).map(([host, port]) => connect(host, port)));
  fc.assert(fc.property(events, (list) => tallied(list).reduce((sum, [, count]) => sum + count, 0) === list.length));
});

test("a type matches itself and its family, at whole words only", () => {
  const word = fc.stringMatching(/^[a-z]{1,8}$/);
  fc.assert(
    fc.property(word, word, (family, name) => {
      const type = `${family}.${name}`;
      expect([type, family, `${family}.`, `${family}.*`].every((wanted) => typeMatches(wanted, type))).toBe(true);
      expect(typeMatches(family, `${family}x.${name}`)).toBe(false);
    }),
  );
});
