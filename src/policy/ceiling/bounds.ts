import { type PolicySource, placeOf } from "../document.ts";
import { placed, refusal } from "../problems.ts";
import type { Ceiling } from "./read.ts";

/** A ceiling, and the run's policy file, in which it names what goes too far. */
export class Bounds {
  readonly ceiling: Ceiling;
  readonly source: PolicySource | undefined;
  readonly notes: string[] = [];

  constructor(ceiling: Ceiling, source: PolicySource | undefined) {
    this.ceiling = ceiling;
    this.source = source;
  }

  /** `key` is a key of the run's file, or a flag. */
  refuse(key: string, what: string): never {
    const message = `The administrator's ceiling, ${this.ceiling.path}, does not allow ${what}.`;
    throw placed(placeOf(this.source, key), refusal(message, "Remove it, or ask the administrator to allow it."));
  }

  /** The ceiling's numbers are defaults, and a larger one is lowered. */
  lowered<K extends string>(
    key: string,
    asked: Partial<Record<K, number>>,
    most: Partial<Record<K, number>>,
  ): Partial<Record<K, number>> {
    const result = { ...asked };
    for (const [name, limit] of Object.entries(most) as [K, number][]) {
      const wanted = asked[name] ?? limit;
      const spelled = name.replace(/[A-Z]/, (letter) => `_${letter.toLowerCase()}`);
      if (wanted > limit) this.notes.push(`${key}.${spelled} is lowered to the ceiling in ${this.ceiling.path}.`);
      result[name] = Math.min(wanted, limit);
    }
    return result;
  }
}
