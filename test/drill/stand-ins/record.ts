// In place of src/record/writer.ts. Once failed, it says that each event is written, and keeps the first and the last.
import { appendToRecord as append, openRecord as open } from "../../../src/record/writer.ts";
import { failed } from "./failed.ts";

export * from "../../../src/record/writer.ts";

export function openRecord(...args) {
  const writer = open(...args);
  const { emit } = writer;
  if (failed.has("record")) writer.emit = async (event) => /^run\.(start|end)$/.test(event.type) && emit(event);
  return writer;
}

export async function appendToRecord(...args) {
  if (!failed.has("record")) await append(...args);
}
