import { isObject, type JsonObject } from "../../../core/json.ts";
import { Refusal } from "../../refusal.ts";

const MOST_NAMES = 64;
const MOST_ANSWERS = 128;

/** How much a request lets the model write. */
export interface OutputLimit {
  /** For each answer. Undefined if the request leaves it to the model. */
  asked: number | undefined;
  answers: number;
  /** The lowest limit that the vendor takes. */
  least: number;
  /** Changes the request's body. */
  lower(limit: number): void;
}

/** What a request needs of a grant. It holds names only, and nothing of a prompt. */
export class Demands {
  readonly models = new Set<string>();
  readonly serverTools = new Set<string>();
  readonly extraFields = new Set<string>();
  /** Its size says nothing of its tokens: it has media, or draws on what the vendor holds or fetches. */
  hasUnsizedInput = false;
  output: OutputLimit | undefined;

  model(name: unknown): void {
    if (typeof name !== "string" || !/^\w[\w.:@/+[\]-]{0,127}$/.test(name)) throw malformed("model", "a model's name");
    addBounded(this.models, name);
  }

  serverTool(name: unknown): void {
    addBounded(this.serverTools, wireName(name));
    this.hasUnsizedInput = true;
  }

  /** `groups` has the pattern of each name in `server_tools`. A type that fits none needs a grant of its own name. */
  serverType(type: unknown, groups: Record<string, RegExp>): void {
    const name = wireName(type);
    this.serverTool(Object.entries(groups).find(([, pattern]) => pattern.test(name))?.[0] ?? name);
  }

  /** `needs` has the fields that ask for a server tool. */
  fields(body: JsonObject, plain: ReadonlySet<string>, needs: Record<string, string> = {}): void {
    for (const [name, value] of Object.entries(body)) {
      if (plain.has(name)) continue;
      // A server that ignores case would let `Max_Tokens: null` take away the limit.
      if (value === null) delete body[name];
      else if (!Object.hasOwn(needs, name)) addBounded(this.extraFields, wireName(name));
      else if (!Array.isArray(value) || value.length > 0) this.serverTool(needs[name]);
    }
  }

  /** Anything but a `data:` URL is one that the vendor would fetch. */
  source(url: unknown): void {
    this.hasUnsizedInput = true;
    if (isGiven(url) && !(typeof url === "string" && url.startsWith("data:"))) this.serverTool("url_sources");
  }
}

export function isGiven(value: unknown): boolean {
  return value !== undefined && value !== null;
}

/** Some servers read keys without regard to case, and would see a field that was not judged here. */
export function objectAt(value: unknown, place: string): JsonObject {
  if (isObject(value) && Object.keys(value).every((key) => /^[a-z\d_]+$/.test(key))) return value;
  throw malformed(place, "an object with keys in lower case");
}

/** A text in place of the list holds no objects. */
export function objectsAt(value: unknown, place: string): JsonObject[] {
  if (!isGiven(value) || typeof value === "string") return [];
  if (!Array.isArray(value)) throw malformed(place, "a list");
  return value.map((item) => objectAt(item, `each item of ${place}`));
}

export function countAt(value: unknown, place: string, least: number = 1): number | undefined {
  if (!isGiven(value)) return undefined;
  if (typeof value === "number" && Number.isSafeInteger(value) && value >= least) return value;
  throw malformed(place, `a whole number from ${least} up`);
}

export function answersAt(value: unknown, place: string): number {
  const count = countAt(value, place) ?? 1;
  if (count > MOST_ANSWERS) throw malformed(place, `at most ${MOST_ANSWERS}`);
  return count;
}

/** Servers differ on what else counts as true. */
export function flagAt(value: unknown, place: string): boolean {
  if (isGiven(value) && typeof value !== "boolean") throw malformed(place, "true or false");
  return value === true;
}

export function malformed(place: string, expected: string): Refusal {
  return new Refusal("", `In this request, ${place} must be ${expected}.`);
}

/** These are shown and recorded, so they cannot be free text. */
function wireName(name: unknown): string {
  if (typeof name === "string" && /^[\w.:-]{1,64}$/.test(name)) return name;
  throw malformed("each type and field", "a short plain name");
}

function addBounded(set: Set<string>, name: string): void {
  if (set.add(name).size > MOST_NAMES)
    throw malformed("the kinds of tools, fields and models", `at most ${MOST_NAMES}`);
}
