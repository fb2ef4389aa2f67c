import crypto from "node:crypto";
import { CordonError } from "../core/errors.ts";
import type { EventBody, RecordedEvent } from "../core/event.ts";
import { parseObject } from "../core/json.ts";

export const RECORD_FORMAT = 1;
export const RECORD_FILE = "events.jsonl";
export const MAX_LINE_BYTES = 64 << 20;

/** The end of a chain: the number of its last line, and that line's hash. */
export interface Head {
  seq: number;
  hash: string;
}

export const EMPTY_HEAD: Head = { seq: 0, hash: "0".repeat(64) };

export interface Signer {
  /** The 32 bytes of an Ed25519 public key, in base64url. */
  key: string;
  sign(message: Buffer): Buffer | Promise<Buffer>;
}

export type StoredEvent = RecordedEvent & { version?: number; key?: string; signature?: string };

/** Keeps a signature made for a record from passing as one for anything else. */
const SIGNING_CONTEXT = Buffer.from("cordon record\n");
const SIGNATURE_TAIL = /^,"signature":"([\w-]{85}[AQgw])"\}$/;
const SIGNATURE_TAIL_BYTES = ',"signature":""}'.length + 86;

/** `line` is without its newline, here and below. */
export function hashLine(line: Buffer | string): string {
  // The one-shot form takes half the time, and came with Node 20.12.
  return crypto.hash ? crypto.hash("sha256", line) : crypto.createHash("sha256").update(line).digest("hex");
}

/** The line that follows `head`, without a signature. */
export function spellLine(head: Head, time: string, event: EventBody, key?: string): string {
  const version = head.seq === 0 ? RECORD_FORMAT : undefined;
  const first = { version, seq: head.seq + 1, time, type: event.type, witness: "host" };
  const line = JSON.stringify(Object.assign(first, event, { prev: head.hash, key }));
  // No character takes more than three bytes, so only a long line needs counting.
  if (line.length > MAX_LINE_BYTES / 4 && Buffer.byteLength(line) + SIGNATURE_TAIL_BYTES > MAX_LINE_BYTES)
    throw new CordonError(`A ${event.type} event is too large to record.`);
  return line;
}

/** The line that follows `head`. A signature is its last member and covers all the bytes before it. */
export async function encodeLine(head: Head, time: string, event: EventBody, signer?: Signer): Promise<Buffer> {
  const line = Buffer.from(spellLine(head, time, event, signer?.key));
  if (!signer) return line;
  const open = line.subarray(0, -1);
  const signature = await signer.sign(Buffer.concat([SIGNING_CONTEXT, open]));
  return Buffer.concat([open, Buffer.from(`,"signature":"${signature.toString("base64url")}"}`)]);
}

/** Undefined unless the line ends in a signature, spelled in the one way that `encodeLine` spells it. */
export function splitSignature(line: Buffer): { message: Buffer; signature: Buffer } | undefined {
  const signature = SIGNATURE_TAIL.exec(line.subarray(-SIGNATURE_TAIL_BYTES).toString("latin1"))?.[1];
  if (!signature) return undefined;
  const message = Buffer.concat([SIGNING_CONTEXT, line.subarray(0, -SIGNATURE_TAIL_BYTES)]);
  return { message, signature: Buffer.from(signature, "base64url") };
}

/** Undefined for a line that is not an event. Only the fields that all events share are checked. */
export function decodeLine(line: Buffer): StoredEvent | undefined {
  const value = parseObject(line.toString());
  if (!value) return undefined;
  if (typeof value.version === "number" && value.version > RECORD_FORMAT && value.seq === 1) {
    throw new CordonError(`The record was written by a newer Cordon (format ${value.version}).`, {
      remedy: "Upgrade Cordon to open it.",
    });
  }
  if (!Number.isSafeInteger(value.seq)) return undefined;
  if (![value.time, value.type, value.prev].every((field) => typeof field === "string")) return undefined;
  if ("decision" in value && (typeof value.decision !== "object" || value.decision === null)) return undefined;
  return value as unknown as StoredEvent;
}
