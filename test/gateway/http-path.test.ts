import { posix } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { pathMatches, pathPatternProblem, pathReadings } from "../../src/core/http-path.ts";
import { decideDestination, decideName, decideRequest } from "../../src/gateway/decide.ts";
import { opensTls } from "../../src/gateway/opens-tls.ts";
import { allowing, policyOf } from "./harness.ts";

const textOf = (...units: string[]) => fc.array(fc.constantFrom(...units), { maxLength: 9 }).map((all) => all.join(""));
const request = (method: string, path: string) =>
  ({ on: "http", scheme: "https", host: "api.test", port: 443, method, path, query: "" }) as const;

describe("a path", () => {
  test.each([
    ["/a/b", []],
    ["/@scope%2fname", ["/@scope/name"]],
    ["/a//b/", ["/a/b/"]],
    ["/a/../b", ["/b"]],
    ["/a/%2E%2e/b", ["/a/../b", "/b"]],
    ["/a;v=1/b", ["/a/b"]],
    ["/a\\b", ["/a/b"]],
  ])("%s is also read as %j", (path, others) => expect(pathReadings(path)).toEqual([path, ...others]));

  test.each(["", "*", "/a b", "/a#b", "/%", "/%00", "/%c0%ae", "/a/..;/b", "/a//../b", "/a%2f../b", "/%252e%252e/b"])(
    "%j is ambiguous",
    (path) => expect(pathReadings(path)).toBeUndefined(),
  );

  test("that is allowed stays below its prefix, in whatever order a server decodes and normalises", () => {
    const policy = policyOf({ allow: [allowing("api.test", [443], { paths: ["/v1/**"] })] });
    const steps = fc.shuffledSubarray<(path: string) => string>([
      (path) => decodeURIComponent(path),
      (path) => posix.normalize(path),
      (path) => new URL(`http://api.test${path}`).pathname,
      (path) => path.replaceAll("\\", "/"),
      (path) => path.replace(/;[^/]*/g, ""),
    ]);
    const paths = textOf("/", "/", "/..", "/.", "/%2e%2e", "%2f", "%5c", "\\", ";", "%3b", "a", "/v1", ".", "%252e");
    const property = fc.property(paths, steps, (rest, server) => {
      fc.pre(decideRequest(policy, request("GET", `/v1/${rest}`)).effect === "allow");
      expect(server.reduce((path, step) => step(path), `/v1/${rest}`)).toMatch(/^\/v1(\/|$)/);
    });
    fc.assert(property, { numRuns: 3000 });
  });
});

describe("a pattern", () => {
  test("matches as the regular expression for it would", () => {
    const property = fc.property(textOf("/", "a", "b", "*", "**"), textOf("/", "a", "b"), (pattern, path) => {
      fc.pre(!pattern.includes("***"));
      const source = `/${pattern}`.replace(
        /(?<=\/)\*\*\/|\*\*?/g,
        (stars) => ({ "*": "[^/]*", "**": ".*" })[stars] ?? "(.*/)?",
      );
      expect(pathMatches(`/${pattern}`, `/${path}`)).toBe(new RegExp(`^${source}$`).test(`/${path}`));
    });
    fc.assert(property, { numRuns: 3000 });
  });

  test("with many wildcards gets through a long path", () => {
    expect(pathMatches(`/${"**a".repeat(20)}b`, `/${"a".repeat(20_000)}`)).toBe(false);
  });

  test("with an escape matches every reading of its path", () => {
    expect(pathReadings("/caf%c3%a9/a")?.map((path) => pathMatches("/caf%C3%A9/*", path))).toEqual([true, true]);
  });

  test.each(["v1", "/a?b", "/a b", "/a//b", "/a/../b", "/a;b", "/***", "/{a,b}", "/%zz"])(
    "%j can never match",
    (pattern) => {
      expect(pathPatternProblem(pattern)).toBeDefined();
    },
  );

  test("that has no problem matches every reading of some path", () => {
    fc.assert(
      fc.property(textOf("/", "a", ".", "*", "%2f", "%2e", "%20", "%25", ";", "\\"), (rest) => {
        fc.pre(!pathPatternProblem(`/${rest}`));
        expect(pathReadings(`/${rest.replaceAll("*", "x")}`)?.every((path) => pathMatches(`/${rest}`, path))).toBe(
          true,
        );
      }),
      { numRuns: 1000 },
    );
  });
});

describe("the ceiling", () => {
  const ceiling = [allowing("api.test", [443], { methods: ["GET"] })];

  test.each(["deny", "ask"] as const)("holds over the allow list, under unlisted: %s", (unlisted) => {
    const policy = policyOf({ allow: [allowing("*.test")], ceiling, unlisted });
    const above = { effect: "deny", rule: "network.ceiling" };
    expect(decideRequest(policy, request("GET", "/")).effect).toBe("allow");
    expect(decideRequest(policy, request("POST", "/"))).toMatchObject(above);
    expect(decideDestination(policy, "api.test", 80)).toMatchObject(above);
    expect(decideName(policy, "other.example")).toMatchObject(above);
  });

  test("allows nothing by itself, but can make TLS open", () => {
    expect(decideRequest(policyOf({ ceiling }), request("GET", "/")).rule).toBe("network.unlisted");
    expect([opensTls(policyOf({ ceiling })), opensTls(policyOf({ allow: [allowing("a.test")] }))]).toEqual([
      true,
      false,
    ]);
  });
});
