import { deflateSync } from "node:zlib";

const DIGITS = Buffer.from("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~");
/** A line starts with the letter for how many bytes it holds. */
const LENGTHS = Buffer.from("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
const NEWLINE = 10;

/** One `literal` block of a git binary patch: the content deflated, in base 85. */
export function literalBlock(content: Buffer): Buffer {
  const packed = deflateSync(content);
  const padded = Buffer.concat([packed, Buffer.alloc(3)]);
  const text = Buffer.alloc(Math.ceil(packed.length / LENGTHS.length) * 67 + 1);
  let end = 0;
  for (let line = 0; line < packed.length; line += LENGTHS.length) {
    const length = Math.min(LENGTHS.length, packed.length - line);
    text[end++] = LENGTHS.readUInt8(length - 1);
    for (let at = line; at < line + length; at += 4, end += 5) {
      let word = padded.readUInt32BE(at);
      for (let place = 4; place >= 0; place--, word = Math.floor(word / 85)) {
        text[end + place] = DIGITS.readUInt8(word % 85);
      }
    }
    text[end++] = NEWLINE;
  }
  text[end++] = NEWLINE;
  return Buffer.concat([Buffer.from(`literal ${content.length}\n`), text.subarray(0, end)]);
}
