import type { z } from "@hono/zod-openapi";
import { isDeeperThan } from "../../core/json.ts";
import { invalid, SandboxError } from "../../sdk/errors.ts";

/** Deeper than any honest request, and shallow enough for every recursive reader. */
const DEEPEST_JSON = 64;

/** Throws an error that names the first field at fault. `whole` names the value itself. */
export function checked<Value>(schema: z.ZodType<Value>, value: unknown, whole: string): Value {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  const issue = result.error.issues[0] as z.core.$ZodIssue;
  const isUnknown = issue.code === "unrecognized_keys";
  const field = fieldName(isUnknown ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path) || whole;
  if (isUnknown) throw invalid(field, "There is no such field.");
  if (issue.code === "invalid_type" && issue.input === undefined) throw invalid(field, "It is missing.");
  const { message } = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  throw invalid(field, `${message.replace(/^Invalid input: e/, "E")}.`);
}

function fieldName(path: PropertyKey[]): string {
  const parts = path.map((key, at) => (typeof key === "number" ? `[${key}]` : `${at ? "." : ""}${String(key)}`));
  return parts.join("");
}

/** A key that comes twice becomes a list, which only the schema of a list takes. */
export function queryOf(url: string): Record<string, string | string[]> {
  const { searchParams } = new URL(url);
  const entries = [...new Set(searchParams.keys())].map((key) => {
    const values = searchParams.getAll(key);
    return [key, values.length === 1 ? values[0] : values];
  });
  return Object.fromEntries(entries);
}

/** Refuses at once a body that declares more than `most` bytes, and any other as soon as it has passed them. */
export function boundedBody(request: Request, most: number): AsyncIterable<Uint8Array> {
  const tooLarge = (): SandboxError =>
    new SandboxError("too_large", `body: It is larger than the limit of ${most} bytes.`, { field: "body" });
  if (Number(request.headers.get("content-length")) > most) throw tooLarge();
  return (async function* (): AsyncGenerator<Uint8Array> {
    // Cancelling the body would close the connection before the refusal is sent, so the reader is just left.
    const reader = request.body?.getReader();
    let size = 0;
    while (reader) {
      const { done, value } = await reader.read().catch(() => {
        throw invalid("body", "It was cut short.");
      });
      if (done) return;
      size += value.length;
      if (size > most) throw tooLarge();
      yield value;
    }
  })();
}

export async function wholeBody(request: Request, most: number): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  for await (const piece of boundedBody(request, most)) pieces.push(piece);
  return Buffer.concat(pieces);
}

/** No body reads as an empty object. */
export async function jsonBody(request: Request, most: number): Promise<unknown> {
  const bytes = await wholeBody(request, most);
  if (bytes.length === 0) return {};
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) {
    throw invalid("content-type", "Expected application/json.");
  }
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw invalid("body", "It is not JSON in UTF-8.");
  }
  if (isDeeperThan(DEEPEST_JSON, value)) throw invalid("body", `It is nested more than ${DEEPEST_JSON} deep.`);
  return value;
}
