// Makes bad input of good: by bytes, by words and lines, by JSON values, and by length.
import { mutateJson } from "./mutate-json.ts";
import type { Random } from "./random.ts";

export type Bytes = Buffer | string;
/** Marks a part of a sample that may be changed before its length or checksum is worked out. */
export type Vary = (part: Bytes) => Buffer;
export type Sample = Bytes | ((vary: Vary) => Bytes);

const EDGES = [0, 1, 2, 0x7f, 0x80, 0xff, 0x100, 0x7fff, 0xffff, 0x1_0000, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff];
const WORDS = [
  ..."\0\t\n\r \"'\\/.,:;=&?#%*$@!-+<>[]{}()`|~\x7f\xff",
  ...["", "..", "../", "//", "\r\n", "**", "${", "$(", "%00", "%2e", "%ff", "&#0;", "&#xd800;", "<!--", "\\u"],
  ...["0", "-1", "1e999", "65536", "4294967296", "99999999999999999999", "NaN", "null"],
  ...["__proto__", "constructor", "toString"],
  // A byte order mark, a line separator, half of a surrogate pair, and letters that change their length with their case.
  ...["\xef\xbb\xbf", "\xe2\x80\xa8", "\xed\xa0\x80", "\xc4\xb0", "\xc3\x9f", "\xf0\x9f\x98\x80"],
];

/** The text is Latin-1, so each character stands for one byte. */
type Mutation = (text: string, random: Random, other: string) => string;

const spliced = (text: string, at: number, length: number, put: string) =>
  text.slice(0, at) + put + text.slice(at + length);
const wordsOf = (text: string) => text.match(/\w+|\W/g) ?? [];
const linesOf = (text: string) => text.split(/(?<=\n)/);

function pieceOf(text: string, random: Random, longest: number) {
  const at = random.below(text.length);
  return { at, piece: text.slice(at, at + 1 + random.below(longest)) };
}

/** Drops, doubles or replaces one of the text's parts. */
function byParts(split: (text: string) => string[]): Mutation {
  return (text, random, other) => {
    const parts = split(text);
    const at = random.below(parts.length);
    const [own = "", foreign = "", word] = [parts[at], random.pick(split(other)), random.pick(WORDS)];
    parts[at] = random.pick(["", own + own, foreign, foreign + own, word, word + own]);
    return parts.join("");
  };
}

const MUTATIONS: Mutation[] = [
  (text, random) => {
    const at = random.below(text.length);
    const byte = text.charCodeAt(at) || 0;
    return spliced(
      text,
      at,
      1,
      String.fromCharCode(random.pick([byte ^ (1 << random.below(8)), byte + 1, byte - 1]) & 255),
    );
  },
  (text, random) => {
    const size = random.pick([1, 2, 4, 8]);
    const number = Buffer.alloc(8, random.oneIn(4) ? 255 : 0);
    number.writeUInt32LE(random.pick(EDGES));
    const bytes = number.subarray(0, size);
    return spliced(
      text,
      random.below(text.length),
      size,
      (random.oneIn(2) ? bytes.reverse() : bytes).toString("latin1"),
    );
  },
  (text, random) => spliced(text, random.below(text.length), 1 + random.below(16), ""),
  (text, random) => text.slice(0, random.below(text.length)),
  (text, random, other) => spliced(text, random.below(text.length + 1), 0, pieceOf(other, random, 64).piece),
  byParts(wordsOf),
  byParts(wordsOf),
  byParts(wordsOf),
  byParts(linesOf),
];

/** One piece many times over finds deep recursion, small buffers, and time that grows faster than the input. */
function stretched(text: string, random: Random, largest: number) {
  const { at, piece } = pieceOf(text, random, random.pick([1, 2, 4, 24]));
  const unit = (random.oneIn(3) ? random.pick(WORDS) : piece) || " ";
  const size = random.pick([largest, largest, 4096 - random.below(256), random.below(8192)]);
  const end = random.oneIn(2) ? "" : random.pick(WORDS);
  return spliced(text, at, 0, unit.repeat(Math.min(size, largest) / unit.length) + end);
}

export interface Material {
  samples: Sample[];
  /** To how many bytes a piece may be stretched. */
  largest?: number;
}

export function intact(sample: Sample) {
  return Buffer.from(typeof sample === "function" ? sample((part) => Buffer.from(part)) : sample);
}

/** Returns a function that makes one input. */
export function mutator({ samples, largest = 64 * 1024 }: Material) {
  const others = samples.map((sample) => intact(sample).toString("latin1"));

  function mutateOnce(text: string, random: Random): string {
    if (random.oneIn(40)) return stretched(text, random, largest);
    const json = random.oneIn(3) ? undefined : mutateJson(text, random, (inner) => mutateOnce(inner, random));
    return json ?? random.pick(MUTATIONS)(text, random, random.pick(others));
  }

  function mutate(bytes: Bytes, random: Random) {
    let text = Buffer.from(bytes).toString("latin1");
    do text = mutateOnce(text, random);
    while (random.oneIn(3) && text.length < 4096);
    return Buffer.from(text, "latin1");
  }

  return (random: Random) => {
    const sample = random.pick(samples);
    if (typeof sample !== "function" || random.oneIn(3)) return mutate(intact(sample), random);
    let parts = 0;
    sample((part) => {
      parts++;
      return Buffer.from(part);
    });
    let before = random.below(parts);
    return Buffer.from(
      sample((part) => (before-- === 0 || random.oneIn(4 * parts) ? mutate(part, random) : Buffer.from(part))),
    );
  };
}

/** The same bytes in other chunks: a few of any size, or one byte each. */
export function split(input: Buffer, random: Random) {
  const isFine = input.length < 512 && random.oneIn(4);
  const cuts = isFine
    ? [...input.keys()]
    : Array.from({ length: 1 + random.below(8) }, () => random.below(input.length));
  const starts = [...new Set([0, ...cuts])].sort((a, b) => a - b);
  return starts.map((start, index) => Buffer.from(input.subarray(start, starts[index + 1])));
}
