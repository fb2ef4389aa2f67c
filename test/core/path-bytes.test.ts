import fc from "fast-check";
import { expect, test } from "vitest";
import { pathFromBytes, pathToBytes } from "../../src/core/path-bytes.ts";

// Beside random bytes: a slash, U+FFFD itself, an encoded surrogate, and a pair whose low half looks like an escape.
const pieces = fc.oneof(
  fc.uint8Array({ maxLength: 3 }),
  fc.constantFrom(...["2f", "efbfbd", "edb280", "f0908280", "c3a9", "efbbbf"].map((hex) => Buffer.from(hex, "hex"))),
);
const paths = fc.array(pieces).map((parts) => Buffer.concat(parts));

test("any bytes come back from their string, also through JSON", () => {
  fc.assert(
    fc.property(paths, (bytes) => {
      const stored = Buffer.from(JSON.stringify(pathFromBytes(bytes))).toString();
      expect(pathToBytes(JSON.parse(stored))).toEqual(bytes);
    }),
    { numRuns: 2000 },
  );
});

test("valid UTF-8 is held as the text that it spells", () => {
  fc.assert(fc.property(fc.string({ unit: "binary" }), (text) => pathFromBytes(Buffer.from(text)) === text));
});

test("a folder is spelled the same whatever lies below it", () => {
  fc.assert(
    fc.property(paths, paths, (folder, name) => {
      const joined = Buffer.concat([folder, Buffer.from("/"), name]);
      expect(pathFromBytes(joined)).toBe(`${pathFromBytes(folder)}/${pathFromBytes(name)}`);
    }),
    { numRuns: 1000 },
  );
});
