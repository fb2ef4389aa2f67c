import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { formatConfig, parseConfig } from "../../src/workspace/git/config.ts";
import { isCarriedRef } from "../../src/workspace/git/refs.ts";
import { withoutGitCredentials, withoutRegistryTokens } from "../../src/workspace/hide/tokens.ts";
import { isSafeRelativePath } from "../../src/workspace/paths.ts";
import { covers, parseIgnoreFile, parsePolicyPatterns } from "../../src/workspace/patterns.ts";
import { World } from "./world.ts";

const madeOf = (parts: string[], maxLength: number = 6): fc.Arbitrary<string> =>
  fc.string({ unit: fc.constantFrom(...parts), minLength: 1, maxLength });

test("an ignore pattern matches what git matches", () => {
  const world = new World();
  const paths = ["a", "b", "ab", ".a", "a\nb"].flatMap((name) => [name, `a/${name}`, `b/a/${name}`, `ab/b/${name}`]);
  const segment = fc.oneof(
    fc.constant("**"),
    madeOf(["a", "b", "a*", "*b", "?", "[ab]", "[!a]", "[a-c]", "\\a", "."], 2),
  );
  const pattern = fc
    .tuple(fc.constantFrom("", "/"), fc.array(segment, { minLength: 1, maxLength: 3 }), fc.constantFrom("", "/"))
    .map(([head, segments, tail]) => head + segments.join("/") + tail)
    .filter((text) => !/[^/]\*\*|\*\*[^/]/.test(text));
  fc.assert(
    fc.property(pattern, (text) => {
      world.write({ ".gitignore": text });
      const byGit = world.sh("git check-ignore -z --stdin || true", Buffer.from(paths.join("\0")));
      const ours = paths.filter((path) => covers(parseIgnoreFile(text), path, false));
      expect(ours).toEqual(byGit.split("\0").slice(0, -1));
    }),
    { numRuns: 120 },
  );
});

test("a path used as a policy pattern always covers itself", () => {
  const name = madeOf([..."a[]{},*?\\ \n(+é"]);
  fc.assert(
    fc.property(fc.array(name, { minLength: 1, maxLength: 3 }), (names) =>
      covers(parsePolicyPatterns([names.join("/")]), `${names.join("/")}/below`, false),
    ),
  );
});

test("a pattern made to backtrack gets an answer", () => {
  const patterns = parseIgnoreFile(`${"*a".repeat(100)}b\n${"**/a/".repeat(100)}b`);
  expect(covers(patterns, `${"a/".repeat(200)}${"a".repeat(255)}`, false)).toBe(false);
});

test("configuration that is written reads back the same, here and in git", () => {
  const text = madeOf([...'a "\\#;=[].\té']);
  const entry = fc.record({ name: text.map((sub) => `s.${sub}.k`), value: fc.oneof(text, fc.constant("a\nb")) });
  fc.assert(
    fc.property(fc.array(entry, { maxLength: 4 }), (entries) => {
      const input = formatConfig(entries);
      expect(parseConfig(input)).toEqual(entries);
      const byGit = spawnSync("git", ["config", "-f", "-", "-lz"], { input, encoding: "utf8" }).stdout;
      expect(byGit).toBe(entries.map(({ name, value }) => `${name}\n${value}\0`).join(""));
    }),
    { numRuns: 40 },
  );
});

test("a token goes however its line is spelt", () => {
  const [space, quote] = [fc.constantFrom("", " ", "\t"), fc.constantFrom("", '"')];
  fc.assert(
    fc.property(space, quote, fc.constantFrom("\n", "\r\n"), fc.constantFrom("", "# "), (gap, mark, end, comment) => {
      const value = `${gap}=${gap}${mark}made-up${mark}${end}`;
      expect(withoutRegistryTokens(`a=1${end}${comment}${gap}//r.test/:_authToken${value}`)).toBe(`a=1${end}`);
      expect(withoutGitCredentials(`[HTTP]${gap}${comment}extraHeader${value}`)).not.toContain("made-up");
    }),
  );
});

test("a ref that is carried is one that git accepts", () => {
  fc.assert(
    fc.property(madeOf(["a", "a", "b", "/", ".", ".lock", "@", "{", " ", "-", "é"], 4), (name) => {
      fc.pre(isCarriedRef(`refs/heads/${name}`));
      return spawnSync("git", ["check-ref-format", `refs/heads/${name}`]).status === 0;
    }),
    { numRuns: 60 },
  );
});

test("a safe path is one with no empty, dot or dot-dot part", () => {
  fc.assert(
    fc.property(madeOf(["a", ".", "/", "\n"]), (path) => {
      expect(isSafeRelativePath(path)).toBe(path.split("/").every((name) => !["", ".", ".."].includes(name)));
    }),
  );
});
