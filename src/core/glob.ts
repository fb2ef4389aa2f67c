const BITS = 32;
const SLASH = 0x2f;

/** For each kind of token, a bit at each place of the pattern that has one. */
interface Places {
  characters: Map<number, Int32Array>;
  wildcards: Int32Array;
  crossing: Int32Array;
  /** A `**` that is a whole segment may also stand for none. */
  optional: Int32Array;
  end: number;
}

/** For a name that has no segments: `*` stands for any text. */
export function wildcardMatches(pattern: string, name: string): boolean {
  const [first = "", ...parts] = pattern.split("*");
  const last = parts.pop();
  if (last === undefined) return pattern === name;
  let next = first.length;
  for (const part of parts) {
    const found = name.indexOf(part, next);
    if (found < 0) return false;
    next = found + part.length;
  }
  return name.startsWith(first) && name.endsWith(last) && next <= name.length - last.length;
}

/** How much of a pattern each character of a text is held against. What comes before its first wildcard is free. */
export function openLength(pattern: string): number {
  const first = pattern.indexOf("*");
  return first < 0 ? 0 : pattern.length - first;
}

/**
 * `*` stays within a segment, and `**` crosses them. It tracks every place in the pattern that the text so far can
 * have reached, 32 at a step, so nothing is tried twice.
 */
export function globMatches(pattern: string, text: string): boolean {
  if (!pattern.includes("*")) return pattern === text;
  // The character before the wildcard stays, since it says whether that is a whole segment.
  const start = Math.max(0, pattern.indexOf("*") - 1);
  if (!text.startsWith(pattern.slice(0, start))) return false;
  const places = placesOf(pattern.slice(start));
  const { characters, wildcards, crossing, end } = places;
  const [reached, entered] = [wildcards.map(() => 0), wildcards.map(() => 0)];
  entered[0] = 1;
  enter(reached, entered, places);
  for (let index = start; index < text.length; index++) {
    const character = text.charCodeAt(index);
    const [same, holding] = [characters.get(character), character === SLASH ? crossing : wildcards];
    for (let word = 0, carry = 0; word < reached.length; word++) {
      const now = reached[word] as number;
      // Staying in a wildcard is not entering it: the empty segment is no longer on offer.
      const staying = now & (holding[word] as number);
      const passed = staying | (now & (same?.[word] ?? 0));
      reached[word] = staying;
      entered[word] = (passed << 1) | carry;
      carry = passed >>> (BITS - 1);
    }
    enter(reached, entered, places);
  }
  return ((reached[Math.floor(end / BITS)] as number) & (1 << end)) !== 0;
}

/** Adds the places that were entered, and those that they lead to with no character. */
function enter(reached: Int32Array, entered: Int32Array, { wildcards, optional }: Places): void {
  for (let word = 0, carry = 0; word < reached.length; word++) {
    const direct = (entered[word] as number) | carry;
    const skipped = direct & (optional[word] as number);
    const all = direct | (skipped << 2);
    const empty = all & (wildcards[word] as number);
    reached[word] = (reached[word] as number) | all | (empty << 1);
    carry = (skipped >>> (BITS - 2)) | (empty >>> (BITS - 1));
  }
}

function placesOf(pattern: string): Places {
  // With runs of wildcards as one token, and of optional segments as one, `enter` needs no loop.
  const tokens = pattern.replace(/\/(\*\*\/)+/g, "/**/").match(/\*+|./gs) ?? [];
  const none = (): Int32Array => new Int32Array(Math.floor(tokens.length / BITS) + 1);
  const places: Places = {
    characters: new Map(),
    wildcards: none(),
    crossing: none(),
    optional: none(),
    end: tokens.length,
  };
  for (const [place, token] of tokens.entries()) {
    const mark = (bits: Int32Array): Int32Array => {
      const word = Math.floor(place / BITS);
      bits[word] = (bits[word] as number) | (1 << place);
      return bits;
    };
    const character = token.charCodeAt(0);
    if (token.startsWith("*")) mark(places.wildcards);
    else places.characters.set(character, mark(places.characters.get(character) ?? none()));
    if (token.startsWith("**")) mark(places.crossing);
    if (token === "**" && tokens[place - 1] === "/" && tokens[place + 1] === "/") mark(places.optional);
  }
  return places;
}
