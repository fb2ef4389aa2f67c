import { gzipSync } from "node:zlib";
import { CordonError } from "../../../src/core/errors.ts";
import { ByteReader } from "../../../src/sandbox/image/byte-reader.ts";
import { decompressed } from "../../../src/sandbox/image/decompress.ts";
import { choosePlatform, parseConfiguration, parseManifest } from "../../../src/sandbox/image/manifest.ts";
import { ImageProblem } from "../../../src/sandbox/image/problems.ts";
import { formatReference, parseReference } from "../../../src/sandbox/image/reference.ts";
import { parseChallenges } from "../../../src/sandbox/image/registry.ts";
import { readTar } from "../../../src/sandbox/image/tar.ts";
import type { Target } from "../engine/fuzz.ts";
import type { Vary } from "../engine/mutate.ts";
import { collected, flowing, joined, json } from "./support.ts";

const digest = `sha256:${"a".repeat(64)}`;
const platform = { os: "linux", architecture: process.arch === "x64" ? "amd64" : process.arch };
const part = (type: string) => ({ mediaType: `application/vnd.oci.image.${type}`, digest, size: 1 });
/** What `zstd` makes of four lines of text: one block with literals and sequences, and a checksum. */
const ZSTD = Buffer.from(
  "28b52ffd245ca501007402746865206669727374206c696e65206f6620746578740a746865207365636f6e64746869726c6103004840b0ce8464bdf90443a95bfc",
  "hex",
);

function tarEntry(vary: Vary, type: string, name: string, content = "") {
  const [header, body] = [Buffer.alloc(512), content ? vary(content) : joined()];
  const fields = {
    0: name,
    100: "0000644",
    124: body.length.toString(8),
    136: "14000000000",
    156: type,
    157: "target",
    257: "ustar",
  };
  for (const [at, text] of Object.entries(fields)) vary(text).copy(header, Number(at));
  header.fill(" ", 148, 156);
  header.write(`${header.reduce((sum, byte) => sum + byte).toString(8)}\0`, 148);
  return joined(header, body, Buffer.alloc(-body.length & 511));
}

export const IMAGES: Record<string, Target> = {
  "an image's reference": {
    samples: ["node:22", `registry.test:5000/a/b__c@${digest}`, "[::1]:5000/a"],
    throws: [CordonError],
    text: parseReference,
    write: formatReference,
  },
  "a registry's challenge": {
    samples: ['Bearer realm="https://auth.test/\\"a",service=b, Basic realm="c"'],
    text: (header) => parseChallenges(header).get("bearer"),
  },
  "an image's manifest": {
    samples: [
      json({ schemaVersion: 2, config: part("config.v1+json"), layers: [part("layer.v1.tar+gzip")] }),
      json({ schemaVersion: 2, manifests: [{ ...part("manifest.v1+json"), platform, annotations: { a: "b" } }] }),
    ],
    throws: [ImageProblem],
    bytes(bytes) {
      const found = parseManifest(bytes);
      return Array.isArray(found) ? choosePlatform(found) : found;
    },
  },
  "an image's configuration": {
    samples: [json({ ...platform, config: { Env: ["A=b"] }, rootfs: { type: "layers", diff_ids: [digest] } })],
    throws: [ImageProblem],
    bytes: parseConfiguration,
  },
  "a tar archive": {
    samples: [
      (vary) => joined(tarEntry(vary, "x", "pax", "12 path=a/b\n13 mtime=1.5\n"), tarEntry(vary, "0", "a", "hello")),
      (vary) =>
        joined(
          tarEntry(vary, "L", "long", "a/b\0"),
          tarEntry(vary, "2", "a"),
          tarEntry(vary, "5", "c/"),
          Buffer.alloc(1024),
        ),
    ],
    throws: [ImageProblem],
    async chunks(chunks) {
      const entries = [];
      for await (const entry of readTar(new ByteReader(flowing(chunks))))
        entries.push({ ...entry, content: await collected(entry.content) });
      return entries;
    },
  },
  "a packed layer": {
    samples: [ZSTD, joined(Buffer.from("502a4d180100000000", "hex"), ZSTD, ZSTD), gzipSync("hello")],
    throws: [ImageProblem],
    chunks: (chunks) => collected(decompressed(flowing(chunks))),
    cost: 4,
    largest: 4096,
  },
};
