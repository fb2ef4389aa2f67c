import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalHost, hostMatches } from "../../src/core/host.ts";

const PIECES = [
  "a",
  "Z",
  "-",
  "_",
  ".",
  "0",
  "1",
  "0x",
  "127",
  "ü",
  "ß",
  "。",
  "１",
  "Ａ",
  "\u00ad",
  "xn--",
  "%41",
  "/",
  ":",
];
const spellings = fc.oneof(fc.string({ unit: fc.constantFrom(...PIECES) }), fc.string({ unit: "binary" }), fc.domain());

test.each([
  ["Example.COM.", "example.com"],
  ["bücher.example", "xn--bcher-kva.example"],
  ["ｅxample。com", "example.com"],
  ["192.0.2.1.", "192.0.2.1"],
])("%s is spelled %s", (text, host) => {
  expect(canonicalHost(text)).toBe(host);
});

test.each([
  "",
  ".",
  "a..b",
  "a.b..",
  "0x7f.1",
  "010.0.0.1",
  "2130706433",
  "1.2.3",
  "::1",
  "a b",
  "a\0.b",
  "a".repeat(64),
])("%j is no host", (text) => {
  expect(canonicalHost(text)).toBeUndefined();
});

test("a canonical host is plain ASCII, is its own spelling, and means the same in a URL", () => {
  fc.assert(
    fc.property(spellings, (text) => {
      const host = canonicalHost(text);
      if (host === undefined) return;
      expect(host).toMatch(/^[a-z0-9_-]+(\.[a-z0-9_-]+)*$/);
      expect(canonicalHost(host)).toBe(host);
      if (!host.includes("xn--")) expect(new URL(`http://${host}/`).hostname).toBe(host);
    }),
    { numRuns: 5000 },
  );
});

test("case and a trailing dot make no difference", () => {
  fc.assert(fc.property(fc.domain(), (name) => canonicalHost(`${name.toUpperCase()}.`) === name));
});

test("a wildcard covers the names below its domain and no others", () => {
  fc.assert(
    fc.property(fc.domain(), fc.domain(), (domain, other) => {
      const hosts = [`${other}.${domain}`, domain, `x${domain}`, `${domain}.x0`];
      expect(hosts.map((host) => hostMatches(`*.${domain}`, host))).toEqual([true, false, false, false]);
      expect(hosts.map((host) => hostMatches(domain, host))).toEqual([false, true, false, false]);
    }),
  );
});
