import fc from "fast-check";
import { expect, test } from "vitest";
import { CordonError } from "../../src/core/errors.ts";
import type { HostRule } from "../../src/core/policy.ts";
import { decideDestination } from "../../src/gateway/decide.ts";
import { resolveAllowEntry } from "../../src/policy/allow.ts";
import { refuseIfDenied } from "../../src/policy/coverage.ts";
import { entryText, parseDestination } from "../../src/policy/destination.ts";
import { Place, refusalOf } from "./support.ts";

const NO_NETWORK = { allow: [], deny: [], hosts: {}, publish: [], presets: [] };

function succeeds(action: () => unknown): boolean {
  try {
    action();
    return true;
  } catch (error) {
    if (error instanceof CordonError) return false;
    throw error;
  }
}

test.each([
  ["Example.COM.", "example.com", [80, 443]],
  ["*.Bücher.example:8443", "*.xn--bcher-kva.example", [8443]],
  ["db:5432", "db", [5432]],
  ["localhost:6379", "localhost", [6379]],
  ["127.0.0.1:5432", "localhost", [5432]],
  ["203.0.113.7:22", "203.0.113.7", [22]],
])("the entry %s opens %s", (entry, host, ports) => {
  const place = new Place();
  expect(resolveAllowEntry(entry, "here", place.project, place.host).rules).toEqual([{ host, ports, rule: "here" }]);
});

test.each([
  ["localhost", /Add the port/],
  ["127.0.0.1", /Add the port/],
  ["127.0.0.2:80", /localhost:PORT/],
  ["app.localhost:80", /localhost:PORT/],
  ["10.0.0.5:5432", /network.hosts/],
  ["169.254.1.1", /stay closed/],
  ["198.19.0.4", /stands for names/],
  ["::1", /IPv6/],
  ["[2001:db8::1]:443", /IPv6/],
  ["10.0.0.0/8", /ranges/],
  ["0x7f.1", /not a host name/],
  ["*", /every host/],
  ["*:443", /every host/],
  ["api.*.com", /only at the start/],
  [".example.com", /only at the start/],
  ["a.test,b.test", /one host in each entry/],
  ["", /not a host name/],
  ["example.com:", /not a port/],
  ["example.com:65536", /not a port/],
  ["example.com:80-90", /not a port/],
  ["https://Example.com:8443/v1", /URL.*"example.com:8443"/s],
  ["nmp", /Did you mean "npm"/],
  ["rubygems", /no preset "rubygems". The presets are npm, pypi/],
  ["npm:443", /takes no port/],
])("the entry '%s' is refused with the cause", async (entry, cause) => {
  expect(await refusalOf(new Place().load({ allow: [entry] }))).toMatch(cause);
});

test("the password of a pasted URL is not repeated", async () => {
  expect(await refusalOf(new Place().load({ allow: ["https://me:canary@example.com/"] }))).not.toContain("canary");
});

test.each([
  ['{ allow: [a.example.com], deny: ["*.example.com"] }', /allow\[0\]: .*network.deny\[0\] denies all/],
  ["{ allow: [a.test], deny: [a.test:80, a.test:443] }", /denies all/],
  ["{ allow: [localhost:80], deny: [127.0.0.1] }", /denies all/],
  ["{ deny: [npm] }", /no preset/],
  ["{ hosts: { a.test: b.test } }", /not an IP address/],
  ["{ hosts: { a.test: 169.254.1.1 } }", /never be reached/],
  ['{ hosts: { "*.test": 127.0.0.1 } }', /cannot be given an address/],
  ["{ hosts: { a.test: 127.0.0.1, A.test.: 127.0.0.2 } }", /already has an address/],
  ['{ publish: ["0.0.0.0:80:80"] }', /Leave out the address/],
  ['{ publish: ["80:1", "80:2"] }', /published twice/],
  ["{ publish: [70000] }", /at most 65535/],
  ["{ publish: [3000], allow: [localhost:3000] }", /both published and allowed/],
])("the network %s is refused with the cause", async (network, cause) => {
  expect(await refusalOf(new Place().loadText(`network: ${network}`))).toMatch(cause);
});

test("a denied loopback port stays closed under a name of its own", async () => {
  const text = "network: { allow: [a.test], hosts: { a.test: 127.0.0.1 }, deny: [localhost:80] }";
  const { network } = (await new Place().loadText(text)).policy;
  expect([80, 443].map((port) => decideDestination(network, "a.test", port).effect)).toEqual(["deny", "allow"]);
});

test("an address is accepted exactly when the gateway would allow it", () => {
  const { project, host } = new Place();
  const first = fc.constantFrom(0, 9, 10, 100, 127, 168, 169, 172, 192, 198, 203, 223, 224, 240, 255);
  const next = fc.constantFrom(0, 2, 15, 16, 18, 19, 20, 31, 32, 63, 64, 88, 99, 100, 127, 128, 168, 254);
  const addresses = fc.tuple(first, next, next, next).map((bytes) => bytes.join("."));
  fc.assert(
    fc.property(addresses, (address) => {
      const network = { ...NO_NETWORK, allow: [{ host: address, ports: [80], rule: "" }] };
      const allowed = decideDestination(network, address, 80).effect === "allow";
      expect(succeeds(() => resolveAllowEntry(address, "", project, host))).toBe(allowed);
    }),
    { numRuns: 3000, examples: [["168.63.129.16"], ["192.88.99.1"], ["192.0.0.8"], ["192.0.2.1"]] },
  );
});

test("an allow entry is called useless exactly when the gateway would allow nothing through it", () => {
  const hosts = fc.constantFrom("a.test", "*.a.test", "b.a.test", "*.b.a.test", "*.test", "ba.test");
  const ports = fc.subarray([80, 443], { minLength: 1 });
  const rules = (given: fc.Arbitrary<HostRule["ports"]>): fc.Arbitrary<HostRule> =>
    fc.record({ host: hosts, ports: given, rule: fc.constant("") });
  fc.assert(
    fc.property(rules(ports), fc.array(rules(fc.oneof(ports, fc.constant("any"))), { maxLength: 3 }), (rule, deny) => {
      const network = { ...NO_NETWORK, allow: [rule], deny };
      const name = rule.host.replace("*", "unlisted");
      const open = [80, 443].some((port) => decideDestination(network, name, port).effect === "allow");
      expect(succeeds(() => refuseIfDenied([rule], deny))).toBe(open);
    }),
    { numRuns: 500 },
  );
});

test("a destination is refused, or reads the same from its canonical spelling", () => {
  const pieces = fc.constantFrom("a", "B", "ü", ".", "*.", "*", ":", "80", "0", "127.0.0.1", "/", "@", "[", " ", "。");
  fc.assert(
    fc.property(fc.string({ unit: pieces, maxLength: 6 }), (text) => {
      if (!succeeds(() => parseDestination(text))) return;
      const destination = parseDestination(text);
      expect(parseDestination(entryText(destination))).toEqual(destination);
    }),
    { numRuns: 3000 },
  );
});
