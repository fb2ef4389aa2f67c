import { constants, deflateRawSync } from "node:zlib";

const DIGITS = Buffer.from("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~");
/** A line starts with the letter for how many bytes it holds. */
const LENGTHS = Buffer.from("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
const NEWLINE = 10;
const ZLIB_HEADER = Buffer.of(0x78, 0x01);
const LAST_BLOCK = Buffer.of(0x03, 0x00);
const ADLER_BASE = 65521;
/** So many bytes can be summed before the sums leave the range of small integers. */
const ADLER_RUN = 2048;

/** One `literal` block of a git binary patch: the content deflated, in base 85. It holds one chunk at a time. */
export function* literalBlock(chunks: Iterable<Buffer>, size: number): Generator<Buffer> {
  yield Buffer.from(`literal ${size}\n`);
  let rest: Buffer = Buffer.alloc(0);
  for (const part of deflated(chunks)) {
    const packed = Buffer.concat([rest, part]);
    rest = packed.subarray(packed.length - (packed.length % LENGTHS.length));
    yield linesOf(packed, packed.length - rest.length);
  }
  yield linesOf(Buffer.concat([rest, Buffer.alloc(3)]), rest.length);
  yield Buffer.of(NEWLINE);
}

/** One zlib stream. Node's streaming form cannot be called in step, so each chunk is packed alone and ends on a byte. */
function* deflated(chunks: Iterable<Buffer>): Generator<Buffer> {
  yield ZLIB_HEADER;
  let checksum = 1;
  for (const chunk of chunks) {
    checksum = adler32(chunk, checksum);
    // The level that git takes for its own patches.
    yield deflateRawSync(chunk, { level: constants.Z_BEST_SPEED, finishFlush: constants.Z_SYNC_FLUSH });
  }
  const end = Buffer.concat([LAST_BLOCK, Buffer.alloc(4)]);
  end.writeUInt32BE(checksum, LAST_BLOCK.length);
  yield end;
}

function adler32(bytes: Buffer, soFar: number): number {
  let low = soFar & 0xffff;
  let high = soFar >>> 16;
  for (let at = 0; at < bytes.length; ) {
    for (const end = Math.min(bytes.length, at + ADLER_RUN); at < end; at++) {
      low += bytes[at] as number;
      high += low;
    }
    low %= ADLER_BASE;
    high %= ADLER_BASE;
  }
  return high * 0x10000 + low;
}

/** The first `size` bytes, which `packed` pads to a whole word. */
function linesOf(packed: Buffer, size: number): Buffer {
  const text = Buffer.allocUnsafe(Math.ceil(size / LENGTHS.length) * 67);
  let end = 0;
  for (let line = 0; line < size; line += LENGTHS.length) {
    const length = Math.min(LENGTHS.length, size - line);
    text[end++] = LENGTHS[length - 1] as number;
    for (let at = line; at < line + length; at += 4, end += 5) {
      let word = packed.readUInt32BE(at);
      for (let place = 4; place >= 0; place--) {
        const higher = (word / 85) >>> 0;
        text[end + place] = DIGITS[word - higher * 85] as number;
        word = higher;
      }
    }
    text[end++] = NEWLINE;
  }
  return text.subarray(0, end);
}
