import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { structuredPatch } from "diff";
import { CordonError } from "../core/errors.ts";
import { readTextIfPresent, writeWhole } from "../core/files.ts";
import { canonicalJson, isObject, parseObject } from "../core/json.ts";
import { withLock } from "../core/lock.ts";
import { sha256 } from "../core/sha256.ts";
import { printable } from "../core/text.ts";
import { LIMITS } from "./limits.ts";

const FORMAT_VERSION = 1;
const LONGEST_DIFF = 2000;

/** A server's instructions reach the model as its tools' descriptions do, so they are pinned under this name. */
export const INSTRUCTIONS = "(instructions)";

/** `full`: the server has used up its room for pins. */
export type Objection = "changed" | "full";

export interface PinStore {
  /** Pins the definitions that are new, notes those that differ from their pins, and names the ones to withhold. */
  review(server: string, definitions: ReadonlyMap<string, unknown>): Promise<Map<string, Objection>>;
}

/** A definition that waits for a person. `before` and `after` are hostile; `diff` is safe for a terminal. */
export interface PendingPin {
  server: string;
  tool: string;
  /** Of `after`. Accepting names it, so that nothing is accepted but what was shown. */
  digest: string;
  seenAt: string;
  before: unknown;
  after: unknown;
  /** Lines that start with `-`, `+` or a blank, and `…` between the parts. */
  diff: string[];
}

interface Version {
  definition: unknown;
  seenAt: string;
}

interface Pin extends Version {
  server: string;
  tool: string;
  pending?: Version;
}

/** Pins in one JSON file, which several processes can share. Keep it where no sandbox can write. */
export class FilePins implements PinStore {
  private readonly path: string;

  constructor(path: string) {
    this.path = path;
  }

  async review(server: string, definitions: ReadonlyMap<string, unknown>): Promise<Map<string, Objection>> {
    const { objections, isChanged } = reviewed(this.read(), server, definitions);
    return isChanged ? this.change((pins) => reviewed(pins, server, definitions).objections) : objections;
  }

  pending(): PendingPin[] {
    return this.read().flatMap(({ server, tool, definition: before, pending }) => {
      if (!pending) return [];
      const { definition: after, seenAt } = pending;
      return { server, tool, digest: digestOf(after), seenAt, before, after, diff: diffOf(before, after) };
    });
  }

  /** Takes one of `pending()`. A live gateway offers the tool within a second or so. */
  accept({ server, tool, digest }: Pick<PendingPin, "server" | "tool" | "digest">): Promise<void> {
    return this.change((pins) => {
      const pin = pins.find((one) => one.server === server && one.tool === tool);
      const name = printable(`${tool} of ${server}`);
      if (!pin?.pending) throw new CordonError(`No change to ${name} is waiting.`);
      if (digestOf(pin.pending.definition) !== digest) {
        throw new CordonError(`${name} has changed again since it was shown.`, { remedy: "Look at it once more." });
      }
      Object.assign(pin, pin.pending, { pending: undefined });
    });
  }

  private change<T>(work: (pins: Pin[]) => T): Promise<T> {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    return withLock(`${this.path}.lock`, async () => {
      const pins = this.read();
      const result = work(pins);
      writeWhole(this.path, `${JSON.stringify({ version: FORMAT_VERSION, pins })}\n`);
      return result;
    });
  }

  /** A file that cannot be read is never taken for an empty one: that would pin whatever the servers say now. */
  private read(): Pin[] {
    const text = readTextIfPresent(this.path);
    if (text === undefined) return [];
    const { version, pins } = parseObject(text.replace(/^\ufeff/, "")) ?? {};
    if (version === FORMAT_VERSION && Array.isArray(pins) && pins.every(isPin)) return pins;
    if (typeof version === "number" && version > FORMAT_VERSION) {
      throw new CordonError(`${this.path} was written by a newer Cordon.`, { remedy: "Upgrade Cordon." });
    }
    throw new CordonError(`${this.path} is damaged.`, { remedy: "Remove it, and every tool is pinned anew." });
  }
}

/** Some servers change the order of keys at each start. */
export function digestOf(definition: unknown): string {
  return sha256(canonicalJson(definition));
}

/** Changes `pins` in place. */
function reviewed(
  pins: Pin[],
  server: string,
  definitions: ReadonlyMap<string, unknown>,
): { objections: Map<string, Objection>; isChanged: boolean } {
  const own = new Map(pins.filter((pin) => pin.server === server).map((pin) => [pin.tool, pin]));
  const objections = new Map<string, Objection>();
  const seenAt = new Date().toISOString();
  let room = LIMITS.pinBytesPerServer - JSON.stringify([...own.values()]).length;
  let isChanged = false;
  for (const [tool, definition] of definitions) {
    const text = canonicalJson(definition);
    const pin = own.get(tool);
    if (pin && canonicalJson(pin.definition) === text) {
      isChanged ||= pin.pending !== undefined;
      pin.pending = undefined;
    } else if (pin?.pending && canonicalJson(pin.pending.definition) === text) {
      objections.set(tool, "changed");
    } else if (text.length > room || (!pin && own.size >= LIMITS.pinsPerServer)) {
      objections.set(tool, "full");
    } else {
      room -= text.length;
      isChanged = true;
      if (pin) {
        pin.pending = { definition, seenAt };
        objections.set(tool, "changed");
      } else {
        const added = { server, tool, definition, seenAt };
        own.set(tool, added);
        pins.push(added);
      }
    }
  }
  return { objections, isChanged };
}

function isPin(pin: unknown): pin is Pin {
  const isVersion = (value: unknown): boolean => isObject(value) && "definition" in value;
  if (!isObject(pin) || typeof pin.server !== "string" || typeof pin.tool !== "string") return false;
  return isVersion(pin) && (pin.pending === undefined || isVersion(pin.pending));
}

function diffOf(before: unknown, after: unknown): string[] {
  const [old, next] = [`${canonicalJson(before, 2)}\n`, `${canonicalJson(after, 2)}\n`];
  const patch = structuredPatch("", "", old, next, undefined, undefined, { context: 3, maxEditLength: LONGEST_DIFF });
  const marked = (text: string, mark: string): string[] =>
    text
      .trimEnd()
      .split("\n")
      .map((line) => mark + line);
  const lines = patch
    ? patch.hunks.flatMap((hunk, index) => (index > 0 ? ["…", ...hunk.lines] : hunk.lines))
    : [...marked(old, "-"), ...marked(next, "+")];
  // A model reads characters that a terminal does not show.
  const visible = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return lines.map((line) => printable(line).replace(/[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu, visible));
}
