import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { classifyAddress, interfaceAddresses } from "../../src/gateway/addresses.ts";
import { alternateFamilies } from "../../src/gateway/admission.ts";
import { decideDestination, decideName, refuseAddress } from "../../src/gateway/decide.ts";
import { allowing, denying, policyOf } from "./harness.ts";

describe("a destination", () => {
  const policy = policyOf({
    allow: [allowing("*.example.com", [80, 443]), allowing("localhost", [5432]), allowing("203.0.113.5", [22])],
    deny: [denying("ads.example.com"), denying("www.example.com", [80])],
  });

  test.each([
    ["a.b.example.com", 443, "allow", "network.allow[0]"],
    ["WWW.Example.com.", 443, "allow", "network.allow[0]"],
    ["localhost", 5432, "allow", "network.allow[0]"],
    ["127.0.0.1", 5432, "allow", "network.allow[0]"],
    ["203.0.113.5", 22, "allow", "network.allow[0]"],
    ["www.example.com", 80, "deny", "network.deny[0]"],
    ["ADS.example.com.", 443, "deny", "network.deny[0]"],
    ["www.example.com", 22, "deny", "network.unlisted"],
    ["example.com", 443, "deny", "network.unlisted"],
    ["notexample.com", 443, "deny", "network.unlisted"],
    ["localhost", 5433, "deny", "network.unlisted"],
    ["constructor", 80, "deny", "network.unlisted"],
    ["__proto__", 80, "deny", "network.unlisted"],
    ["0x7f.1", 5432, "deny", "gateway.destination"],
    ["a.example.com", 0, "deny", "gateway.destination"],
  ])("%s:%i gets %s by %s", (host, port, effect, rule) => {
    expect(decideDestination(policy, host, port)).toMatchObject({ effect, rule, layer: "gateway" });
  });

  test("that is unlisted comes with a remedy that allows it", () => {
    expect(decideDestination(policy, "DB.test", 5432).remedy).toBe("--allow db.test:5432");
  });

  test("is not allowed by a hosts entry alone", () => {
    expect(decideDestination(policyOf({ hosts: { "db.test": "10.0.0.1" } }), "db.test", 80).effect).toBe("deny");
  });

  test("that is a private address points to network.hosts, listed or not", () => {
    for (const allow of [[], [allowing("10.0.0.1")]]) {
      expect(decideDestination(policyOf({ allow }), "10.0.0.1", 80).remedy).toContain("network.hosts");
    }
  });

  test("has an allowed name exactly when one of its ports is allowed", () => {
    const ports = fc.oneof(fc.constant("any" as const), fc.subarray([1, 2, 3], { minLength: 1 }));
    const rules = fc.array(fc.tuple(fc.constantFrom("a.test", "*.test", "*.a.test"), ports), { maxLength: 3 });
    fc.assert(
      fc.property(rules, rules, fc.constantFrom("a.test", "b.test", "b.a.test", "test"), (allow, deny, host) => {
        const made = policyOf({ allow: allow.map((r) => allowing(...r)), deny: deny.map((r) => denying(...r)) });
        const isReachable = [1, 2, 3, 4].some((port) => decideDestination(made, host, port).effect === "allow");
        expect(decideName(made, host).effect).toBe(isReachable ? "allow" : "deny");
      }),
      { numRuns: 500 },
    );
  });
});

describe("an address", () => {
  test.each(
    Object.entries({
      public:
        "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.255.255 " +
        "198.20.0.0 223.255.255.255 203.0.113.7 192.0.2.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107",
      loopback: "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1 2002:7f00:1::",
      private: "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255 198.19.0.1 fd12::1 fec0::1",
      "link-local": "169.254.169.254 fe80::1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe",
      metadata: "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254",
      multicast: "224.0.0.1 239.255.255.255 ff02::1",
      unspecified: "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0",
      reserved: "255.255.255.255 ::7f00:1 ::203.0.113.7 2001::1 64:ff9b:1::1 ::ffff:0:a00:1 fe80::1%lo 0x7f.1 a.test",
    }),
  )("is known to be %s", (expected, list) => {
    for (const address of list.split(" ")) expect(classifyAddress(address), address).toBe(expected);
  });

  test("keeps its class when an IPv6 address carries it", () => {
    fc.assert(
      fc.property(fc.ipV4(), (address) => {
        const hex = Buffer.from(address.split(".").map(Number)).toString("hex").replace(/^..../, "$&:");
        for (const carrier of [`::ffff:${address}`, `64:ff9b::${hex}`, `2002:${hex}::1`]) {
          expect(classifyAddress(carrier)).toBe(classifyAddress(address));
        }
      }),
    );
  });

  test("of the host itself is not public, however it is written", () => {
    const own = ["203.0.113.7", "2001:db8::7", "192.0.2.1/24"];
    for (const address of ["203.0.113.7", "::ffff:cb00:7107", "2001:DB8:0::7", "192.0.2.99"]) {
      expect(classifyAddress(address, own)).toBe("own");
    }
    expect(classifyAddress("203.0.113.8", own)).toBe("public");
    expect(interfaceAddresses()).toContain("127.0.0.1/8");
  });

  const destination = { host: "api.test", port: 443 };
  const plain = policyOf({ allow: [allowing("api.test")] });
  const registry = policyOf({ allow: [allowing("api.test"), allowing("api.test", [443], { mayBePrivate: true })] });
  const pinned = (address: string) => ({ ...plain, hosts: { "api.test": address } });

  test.each(["127.0.0.1", "10.1.2.3", "fd12::1", "203.0.113.7"])("%s needs a hosts entry or a registry", (address) => {
    const own = ["203.0.113.7"];
    const refusal = refuseAddress(plain, destination, address, own);
    expect(refusal).toMatchObject({ effect: "deny", remedy: expect.stringContaining("network.hosts") });
    expect(JSON.stringify(refusal)).not.toContain(address);
    expect(refuseAddress(registry, { ...destination, port: 22 }, address, own)).toBeDefined();
    expect(refuseAddress(registry, destination, address, own)).toBeUndefined();
    expect(refuseAddress(pinned(address), destination, address, own)).toBeUndefined();
  });

  test.each(["169.254.169.254", "fd00:ec2::254", "0.0.0.0", "224.0.0.1"])("%s is opened by nothing", (address) => {
    expect(refuseAddress(registry, destination, address)?.effect).toBe("deny");
    expect(decideDestination(pinned(address), "api.test", 443).rule).toBe("gateway.address");
  });

  test("on the deny list is not reached through an allowed name", () => {
    const policy = { ...plain, deny: [denying("203.0.113.7")] };
    expect(refuseAddress(policy, destination, "::ffff:203.0.113.7")?.rule).toBe("network.deny[0]");
    expect(refuseAddress(policy, destination, "203.0.113.8")).toBeUndefined();
  });

  test("of the other family is tried second", () => {
    const found = ["2001:db8::1", "2001:db8::2", "2001:db8::1", "192.0.2.1"];
    expect(alternateFamilies(found)).toEqual(["2001:db8::1", "192.0.2.1", "2001:db8::2"]);
  });
});
