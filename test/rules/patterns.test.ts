import fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { Patterns } from "../../src/policy/rules/patterns.ts";

test("many patterns at once give what each gives alone", () => {
  const piece = fc.constantFrom(
    "a",
    "b+",
    "/",
    ".",
    ".*",
    "[0-9]{2}",
    "(a|é)?",
    "\\b",
    "\\n",
    "^",
    "$",
    "(?i)A",
    "(?s).",
    "(?m)^",
    "|",
    "😀",
  );
  const pattern = fc.array(piece, { maxLength: 4 }).map((pieces) => pieces.join(""));
  const text = fc.string({ unit: fc.constantFrom("a", "A", "b", "/", "1", "é", "😀", "\n", " "), maxLength: 8 });
  fc.assert(
    fc.property(
      fc.uniqueArray(pattern, { minLength: 20, maxLength: 30 }),
      fc.array(text, { minLength: 5 }),
      (all, texts) => {
        const patterns = new Patterns();
        const alone = all.map((one) => RE2JS.compile(one));
        for (const each of texts) {
          expect(all.map((one) => patterns.test(one, each))).toEqual(alone.map((one) => one.test(each)));
        }
      },
    ),
    { numRuns: 150 },
  );
});
