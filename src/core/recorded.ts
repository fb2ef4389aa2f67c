import { isObject, type JsonObject } from "./json.ts";
import type { Redact } from "./redact.ts";
import { sha256 } from "./sha256.ts";

const LONGEST_NAME = 200;
const LONGEST_ARGUMENT = 2048;
const ARGUMENTS_LENGTH = 16_384;
const DEEPEST_ARGUMENT = 8;
const LONGEST_TEXT = 32_768;
const CUT = "…";

/** Makes hostile values fit for the record. Each is redacted before it is cut, so that no half of a secret is left. */
export class Recorded {
  readonly redact: Redact;

  constructor(redact: Redact) {
    this.redact = redact;
  }

  name(text: string): string {
    return cut(this.redact(text), LONGEST_NAME);
  }

  text(text: string): string {
    return cut(this.redact(text), LONGEST_TEXT);
  }

  arguments(input: JsonObject): JsonObject {
    let left = ARGUMENTS_LENGTH;
    const spend = (text: string): string => {
      left -= text.length + 4;
      return text;
    };
    const fields = (value: JsonObject, depth: number): JsonObject => {
      const kept: [string, unknown][] = [];
      for (const key of Object.keys(value)) {
        if (left <= 0) return Object.fromEntries([...kept, [CUT, CUT]]);
        kept.push([spend(this.name(key)), bounded(value[key], depth + 1)]);
      }
      return Object.fromEntries(kept);
    };
    const bounded = (value: unknown, depth: number): unknown => {
      if (typeof value === "string") return spend(cut(this.redact(value), LONGEST_ARGUMENT));
      if (depth > DEEPEST_ARGUMENT) return spend(CUT);
      spend("");
      if (isObject(value)) return fields(value, depth);
      if (!Array.isArray(value)) return spend(this.redact(String(value))) === String(value) ? value : CUT;
      const kept: unknown[] = [];
      for (const item of value) {
        if (left <= 0) return [...kept, CUT];
        kept.push(bounded(item, depth + 1));
      }
      return kept;
    };
    return fields(input, 0);
  }
}

/** Texts that differ still differ once they are cut. */
function cut(text: string, most: number): string {
  if (text.length <= most) return text;
  // Through bytes, since a slice would keep the whole text in memory, and could end in half a character.
  const start = Buffer.from(text.slice(0, most)).toString();
  return `${start}${CUT} (${text.length} characters, ${sha256(text).slice(0, 12)})`;
}
