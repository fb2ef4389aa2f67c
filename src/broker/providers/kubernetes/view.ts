import { isObject, type JsonObject, parseJson } from "../../../core/json.ts";
import { at, listAt } from "./json.ts";

/** What of a server's answer goes inside. */
export interface View {
  includes(object: unknown): Promise<boolean>;
  present(object: unknown): unknown;
}

const MOST_EVENT_BYTES = 16 << 20;
const NEWLINE = 10;

/** A list or a table, with only what the view includes. */
export async function filterList(list: unknown, view: View): Promise<JsonObject> {
  const isTable = at(list, "kind") === "Table";
  const key = isTable ? "rows" : "items";
  const kept: unknown[] = [];
  for (const entry of listAt(list, key)) {
    if (await view.includes(isTable ? at(entry, "object") : entry)) kept.push(isTable ? entry : view.present(entry));
  }
  return {
    apiVersion: at(list, "apiVersion"),
    kind: at(list, "kind"),
    metadata: { resourceVersion: at(list, "metadata", "resourceVersion") },
    columnDefinitions: at(list, "columnDefinitions"),
    [key]: kept,
  };
}

/** One object, or its table. Undefined if the view does not include it. */
export async function filterOne(object: unknown, view: View): Promise<unknown> {
  if (at(object, "kind") !== "Table") return (await view.includes(object)) ? view.present(object) : undefined;
  const table = await filterList(object, view);
  return listAt(table, "rows").length > 0 ? table : undefined;
}

export async function* filterWatch(body: Buffer | AsyncIterable<Buffer>, view: View): AsyncGenerator<Buffer> {
  // Only a watch's first table has the columns, and that may be one that is left out.
  let columns: unknown;
  for await (const line of lines(Buffer.isBuffer(body) ? [body] : body)) {
    const event = parseJson(line);
    const type = at(event, "type");
    let object = at(event, "object");
    columns = at(object, "columnDefinitions") ?? columns;
    if (type !== "ERROR" && type !== "BOOKMARK") object = await filterOne(object, view);
    if (!isObject(object)) continue;
    if (object.kind === "Table") [object.columnDefinitions, columns] = [columns, undefined];
    yield Buffer.from(`${JSON.stringify({ type, object })}\n`);
  }
}

async function* lines(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<string> {
  let held: Buffer[] = [];
  let size = 0;
  for await (let chunk of chunks) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      yield Buffer.concat([...held, chunk.subarray(0, end)]).toString();
      [held, size, chunk] = [[], 0, chunk.subarray(end + 1)];
    }
    held.push(chunk);
    size += chunk.length;
    if (size > MOST_EVENT_BYTES) throw new Error(`a watch event is larger than ${MOST_EVENT_BYTES} bytes`);
  }
}
