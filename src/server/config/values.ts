// What the readers of a configuration's parts share.
import { dirname } from "node:path";
import type { CordonError } from "../../core/errors.ts";
import { parseDuration, parseSize } from "../../core/units.ts";
import { placeOf } from "../../policy/document.ts";
import { absolutePath } from "../../policy/mounts.ts";
import { at, didYouMean, placed, refusal } from "../../policy/problems.ts";
import { parseTimeLimit } from "../../policy/time-limit.ts";
import type { ConfigSource } from "./parse.ts";

export function fault(source: ConfigSource, key: string, message: string, remedy: string): CordonError {
  return placed(placeOf(source, key), refusal(message, remedy));
}

export function pathAt({ path }: ConfigSource, entry: string, home: string): string {
  return absolutePath(entry, dirname(path), home);
}

/** Milliseconds that a timer can wait. */
export function timeAt(source: ConfigSource, key: string, text: string): number {
  return at(placeOf(source, key), () => parseTimeLimit(text, "Use a shorter time."));
}

/** Milliseconds, or Infinity. */
export function ageAt(source: ConfigSource, key: string, text: string): number {
  return /^(never|forever)$/.test(text) ? Infinity : at(placeOf(source, key), () => parseDuration(text));
}

export function sizeAt(source: ConfigSource, key: string, text: string): number {
  return at(placeOf(source, key), () => parseSize(text));
}

/** The entry that `name`, written at `key`, refers to. `section` is where such entries are defined. */
export function defined<T>(source: ConfigSource, key: string, name: string, section: string, all: Map<string, T>): T {
  const found = all.get(name);
  if (found !== undefined) return found;
  const remedy = didYouMean(name, [...all.keys()]) ?? `Define it under ${section}.`;
  throw fault(source, key, `"${name}" is not under ${section}.`, remedy);
}
