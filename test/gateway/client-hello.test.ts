import fc from "fast-check";
import { expect, test } from "vitest";
import { HelloReader, MAX_HELLO_SIZE, type Opening } from "../../src/gateway/client-hello.ts";
import { protocolOf } from "../../src/gateway/refusal.ts";
import { refuseOpening } from "../../src/gateway/server-name.ts";
import { extension, hello, pieces, records, serverName } from "./hellos.ts";

function read(bytes: Buffer, segmentSize = bytes.length): Opening | undefined {
  const reader = new HelloReader();
  for (const piece of pieces(bytes, segmentSize)) {
    const opening = reader.push(piece);
    if (opening) return opening;
  }
  return undefined;
}

const named = hello(serverName("api.test"));

test("the server name is found however the hello is cut into records and segments", () => {
  const size = fc.integer({ min: 1, max: 300 });
  fc.assert(
    fc.property(fc.domain(), fc.nat(2000), size, size, (name, padding, recordSize, segmentSize) => {
      const bytes = records(hello(extension(21, Buffer.alloc(padding)), serverName(name)), recordSize);
      expect(read(bytes, segmentSize)).toEqual({ kind: "hello", serverName: name });
      expect(read(bytes.subarray(0, -1), segmentSize)).toBeUndefined();
    }),
  );
});

test("a damaged hello gets the same verdict whole and byte by byte", () => {
  const good = records(named, 40);
  const edits = fc.array(fc.tuple(fc.nat(good.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(edits, (changes) => {
      const bytes = Buffer.from(good);
      for (const [offset, value] of changes) bytes[offset] = value;
      expect(read(bytes, 1)).toEqual(read(bytes));
    }),
    { numRuns: 1000 },
  );
});

test("an encrypted_client_hello extension is passed over, as GREASE cannot be told from the real one", () => {
  const bytes = records(hello(extension(0xfe0d, Buffer.alloc(200, 7)), serverName("api.test")));
  expect(read(bytes)).toEqual({ kind: "hello", serverName: "api.test" });
});

test.each<[string, Buffer]>([
  ["two name extensions", records(hello(serverName("api.test"), serverName("other.test")))],
  ["two names", records(hello(serverName("api.test", "other.test")))],
  ["no name in its list", records(hello(serverName()))],
  ["a second message in its record", records(Buffer.concat([named, named]))],
  ["another message type", records(Buffer.from(named).fill(2, 0, 1))],
  ["an empty record first", Buffer.concat([Buffer.of(22, 3, 1, 0, 0), records(named)])],
  ["an alert first", Buffer.concat([Buffer.of(21, 3, 1, 0, 2, 1, 90), records(named)])],
  ["a change of cipher first", Buffer.concat([Buffer.of(20, 3, 3, 0, 1, 1), records(named)])],
  ["an unknown record version", records(named).fill(2, 1, 2)],
  ["SSL 2 framing", Buffer.of(0x80, 0x2e, 1, 3, 3, 0, 0x15)],
  ["too many bytes", records(hello(extension(21, Buffer.alloc(MAX_HELLO_SIZE))))],
  ["too many records", records(hello(extension(21, Buffer.alloc(MAX_HELLO_SIZE / 4))), 1)],
])("a hello with %s is malformed", (_, bytes) => {
  expect(read(bytes)?.kind).toBe("malformed");
});

test.each([
  ["HTTP", "47"],
  ["PostgreSQL", "0000000804d2162f"],
  ["MySQL", "850000018da6"],
  ["MongoDB", "160100000700000000"],
  ["Telnet", "fffd01"],
])("%s is not taken for TLS", (_, hex) => {
  expect(read(Buffer.from(hex, "hex"), 1)).toEqual({ kind: "not-tls" });
});

test.each([
  ["api.test", "API.test.", true],
  ["api.test", "other.test", false],
  ["api.test", "x.api.test", false],
  ["api.test", "api.test\0.other.test", false],
  ["api.test", "\xaapi.test", false],
  ["api.test", "", false],
  ["api.test", undefined, false],
  ["203.0.113.5", undefined, true],
  ["203.0.113.5", "203.0.113.5", true],
  ["203.0.113.5", "api.test", false],
])("for %s, the server name %j passes: %s", (host, name, passes) => {
  expect(refuseOpening({ kind: "hello", serverName: name }, host) === undefined).toBe(passes);
});

test("a request line is known as HTTP at its end, and never as anything else before", () => {
  fc.assert(
    fc.property(fc.constantFrom("GET", "POST", "M-SEARCH"), fc.webPath(), fc.nat(), (method, path, cut) => {
      const line = Buffer.from(`${method} /${path} HTTP/1.1\r\n`);
      expect(protocolOf(line.subarray(0, cut % line.length))).toBeUndefined();
      expect(protocolOf(line)).toBe("http");
    }),
  );
  expect(protocolOf(Buffer.from("SSH-2.0-OpenSSH\r\n"))).toBe("unknown");
});
