// Readers for JSON that anyone could have written: what has another shape than expected reads as empty.
import { isObject, type JsonObject, parseObject } from "../../core/json.ts";
import { Undecodable } from "./limits.ts";

/** A parsed value takes up to twenty times the memory of its text. */
const MOST_VALUES = 500_000;
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = [...'"\\,[{'].map((character) => character.charCodeAt(0));

export function object(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

export function objects(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}

/** A content that is a text, or a list of parts of which some have one. */
export function textOfContent(content: unknown): string {
  if (typeof content === "string") return content;
  return objects(content)
    .flatMap((part) => (typeof part.text === "string" ? [part.text] : []))
    .join("\n");
}

/** What follows the last item that the model wrote. */
export function sinceModel<T>(items: T[], isModels: (item: T) => boolean): T[] {
  return items.slice(items.findLastIndex(isModels) + 1);
}

/** Undefined unless it is one JSON object. */
export function parseBounded(json: string): JsonObject | undefined {
  if (json.length > MOST_VALUES && countValues(json) > MOST_VALUES) throw new Undecodable("has too many values");
  return parseObject(json);
}

function countValues(json: string): number {
  let count = 0;
  let isInString = false;
  for (let index = 0; index < json.length; index++) {
    const code = json.charCodeAt(index);
    if (code === QUOTE) isInString = !isInString;
    else if (isInString) index += Number(code === BACKSLASH);
    else if (code === COMMA || code === BRACKET || code === BRACE) count++;
  }
  return count;
}
