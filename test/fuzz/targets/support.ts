import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { afterAll } from "vitest";
import { encodeFields, type Field, frameHeader } from "../../../src/sandbox/protocol/frames.ts";
import type { Bytes, Vary } from "../engine/mutate.ts";

export const scratch = mkdtempSync(join(tmpdir(), "cordon-fuzz-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

export const json = JSON.stringify;
export const joined = (...parts: Bytes[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));

export function inFile(name: string, content: Bytes) {
  writeFileSync(join(scratch, name), content);
  return join(scratch, name);
}

export async function* flowing<T>(items: Iterable<T>) {
  yield* items;
}

export async function collected(source: AsyncIterable<Buffer>) {
  const chunks: Buffer[] = [];
  for await (const chunk of source) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/** A peer that sends these chunks, each in a turn of its own, and then closes. It ignores what it is sent. */
export function peerSending(chunks: Buffer[]) {
  const left = chunks.filter(({ length }) => length > 0);
  const peer = new Duplex({
    read: () => void setImmediate(() => peer.push(left.shift() ?? null)),
    write: (_chunk, _encoding, done) => done(),
    allowHalfOpen: false,
  });
  return peer;
}

export function rawFrame(type: number, id: number, payload: Buffer) {
  return joined(frameHeader(type, id, payload.length), payload);
}

/** A frame whose fields vary: each by itself, or all as one. */
export function frame(vary: Vary, type: number, id: number, ...fields: Field[]) {
  return rawFrame(
    type,
    id,
    vary(encodeFields(fields.map((field) => vary(Buffer.isBuffer(field) ? field : `${field}`)))),
  );
}

/** An entry of a tree stream, as native/tree.h defines it. */
export function treeEntry(vary: Vary, kind: number, path: string, content = "") {
  const [header, name, body] = [Buffer.alloc(21), vary(path).subarray(0, 65_535), content ? vary(content) : joined()];
  header[0] = kind;
  header.writeUInt16LE(0o755, 1);
  header.writeUInt16LE(name.length, 3);
  header.writeUInt32LE(body.length, 5);
  return joined(header, name, body);
}

export const TREE = (vary: Vary) =>
  joined(
    treeEntry(vary, 1, "src"),
    treeEntry(vary, 3, "src/deep/a.txt", "hello\n"),
    treeEntry(vary, 4, "out", "../outside"),
    treeEntry(vary, 3, "out/canary", "changed"),
    treeEntry(vary, 4, "link", "/outside/canary"),
    treeEntry(vary, 2, "src/opaque"),
    treeEntry(vary, 5, "src/deep"),
    Buffer.alloc(21),
  );
