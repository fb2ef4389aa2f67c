import { isIPv4 } from "node:net";
import { canonicalHost } from "../core/host.ts";

// RFC 1035, section 4.1. Only the question is read, and a reply repeats its bytes. A general decoder would
// join the labels with dots, and so lose the difference between the label "a.b" and the labels "a" and "b".

const HEADER_SIZE = 12;
const MAX_LABEL_SIZE = 63;
const MAX_NAME_SIZE = 255;
const RESPONSE = 0x8000;
const OPCODE = 0x7800;
const RECURSION_DESIRED = 0x0100;
const RECURSION_AVAILABLE = 0x0080;
const TYPE_A = 1;
const CLASS_INTERNET = 1;
const POINTER_TO_QUESTION = 0xc000 | HEADER_SIZE;
const TTL_SECONDS = 60;

export const RCODE = { ok: 0, formatError: 1, serverFailure: 2, noSuchName: 3, notImplemented: 4 } as const;

export interface Question {
  /** Canonical, and never an address. Undefined if what was asked for cannot be a host's name. */
  host: string | undefined;
  wantsIPv4: boolean;
  /** The question as it was sent. */
  bytes: Buffer;
}

/** A packet's one question; else the code to refuse it with; else undefined, for a packet that is no query. */
export function readQuestion(packet: Buffer): Question | number | undefined {
  if (packet.length < HEADER_SIZE || packet.readUInt16BE(2) & RESPONSE) return undefined;
  if (packet.readUInt16BE(2) & OPCODE) return RCODE.notImplemented;
  if (packet.readUInt16BE(4) !== 1) return RCODE.formatError;
  const labels: string[] = [];
  let offset = HEADER_SIZE;
  for (let size = packet[offset++]; size !== 0; size = packet[offset++]) {
    if (size === undefined || size > MAX_LABEL_SIZE) return RCODE.formatError;
    labels.push(packet.toString("latin1", offset, offset + size));
    offset += size;
    if (offset - HEADER_SIZE >= MAX_NAME_SIZE) return RCODE.formatError;
  }
  if (offset + 4 > packet.length) return RCODE.formatError;
  if (packet.readUInt16BE(offset + 2) !== CLASS_INTERNET) return RCODE.notImplemented;
  const host = labels.every((label) => /^[\w-]+$/.test(label)) ? canonicalHost(labels.join(".")) : undefined;
  return {
    host: host === undefined || isIPv4(host) ? undefined : host,
    wantsIPv4: packet.readUInt16BE(offset) === TYPE_A,
    bytes: packet.subarray(HEADER_SIZE, offset + 4),
  };
}

export function dnsReply(query: Buffer, code: number, question?: Question, address?: string): Buffer {
  const header = Buffer.alloc(HEADER_SIZE);
  query.copy(header, 0, 0, 2);
  const kept = query.readUInt16BE(2) & (OPCODE | RECURSION_DESIRED);
  header.writeUInt16BE(RESPONSE | RECURSION_AVAILABLE | kept | code, 2);
  if (!question) return header;
  header.writeUInt16BE(1, 4);
  if (address === undefined) return Buffer.concat([header, question.bytes]);
  header.writeUInt16BE(1, 6);
  return Buffer.concat([header, question.bytes, addressRecord(address)]);
}

function addressRecord(address: string): Buffer {
  const record = Buffer.alloc(16);
  record.writeUInt16BE(POINTER_TO_QUESTION, 0);
  record.writeUInt16BE(TYPE_A, 2);
  record.writeUInt16BE(CLASS_INTERNET, 4);
  record.writeUInt32BE(TTL_SECONDS, 6);
  record.writeUInt16BE(4, 10);
  record.set(address.split(".").map(Number), 12);
  return record;
}
