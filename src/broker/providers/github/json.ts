import { isDeeperThan, isObject, type JsonObject, parseObject } from "../../../core/json.ts";
import { type HttpRequest, type HttpResponse, readResponse } from "../../http/message.ts";
import { Refusal } from "../../refusal.ts";

const LARGEST_REQUEST = 2 ** 20;
const DEEPEST_REQUEST = 100;
const LARGEST_RESPONSE = 32 * 2 ** 20;

/** The value if it is an object, else an empty one. */
export function objectIn(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

export async function requestObject({ body, headers }: HttpRequest): Promise<JsonObject> {
  const bytes = await body.read(LARGEST_REQUEST);
  const value = bytes.length === 0 ? {} : parseObject(bytes.toString());
  if (!value || headers["content-encoding"]) throw new Refusal("", "The request's body is not a plain JSON object.");
  if (isDeeperThan(DEEPEST_REQUEST, value)) {
    throw new Refusal("", `The request's body is nested more than ${DEEPEST_REQUEST} levels deep.`);
  }
  return value;
}

export async function responseObject(response: HttpResponse): Promise<JsonObject> {
  return parseObject((await readResponse(response, LARGEST_RESPONSE)).toString()) ?? {};
}

/** Refuses a key that is not listed, and a value that is more than a scalar or a list of scalars. */
export function checkFields(input: JsonObject, known: readonly string[], what: string): void {
  const isScalar = (value: unknown): boolean => value === null || typeof value !== "object";
  for (const [key, value] of Object.entries(input)) {
    if (!known.includes(key)) throw new Refusal("", `${what} cannot have the field ${key.slice(0, 100)} here.`);
    if (!(Array.isArray(value) ? value : [value]).every(isScalar)) {
      throw new Refusal("", `The field ${key} of ${what} cannot hold an object here.`);
    }
  }
}
