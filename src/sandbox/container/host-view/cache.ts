import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { hasSettled, writeWhole } from "../../../core/files.ts";
import { VERSION } from "../../../core/version.ts";
import { Probe, type Stamp, stampValue, statIfPresent } from "./probe.ts";
import type { HostView } from "./types.ts";

/** Raise it with any change to what is shown. A plan of another format is made anew. */
const CACHE_FORMAT = 2;
/** PATH can differ in every shell, so plans share a fixed number of files. */
const SLOTS = 64;

interface StoredPlan {
  version: number;
  key: string;
  stamps: Stamp[];
  view: HostView;
}

/** The stored plan for these inputs if nothing that it rests on has changed, else a new one. */
export function cachedPlan(stateDir: string, inputs: unknown, plan: (probe: Probe) => HostView): HostView {
  const key = JSON.stringify([VERSION, inputs]);
  const file = join(stateDir, "cache", "host-view", `${slotOf(key)}.json`);
  const stored = load(file, key);
  if (stored) return stored;
  const startedAt = Date.now();
  const probe = new Probe();
  const view = plan(probe);
  if (hasSettled(probe.lastChange(), startedAt)) {
    save(file, { version: CACHE_FORMAT, key, stamps: probe.stamps(), view });
  }
  return view;
}

function slotOf(key: string): number {
  let hash = 0;
  for (let index = 0; index < key.length; index++) hash = (hash * 31 + key.charCodeAt(index)) % 1_000_003;
  return hash % SLOTS;
}

function load(file: string, key: string): HostView | undefined {
  try {
    const stored = JSON.parse(readFileSync(file, "utf8")) as StoredPlan;
    if (stored.version !== CACHE_FORMAT || stored.key !== key) return undefined;
    if (stored.stamps.some((stamp) => stampValue(statIfPresent(stamp[0]), stamp[1]) !== stamp[2])) return undefined;
    for (const entry of stored.view.entries) {
      for (const part of entry.kind === "view" ? entry.mask : [entry]) {
        if (part.kind === "file") part.content = Buffer.from(String(part.content), "base64");
      }
    }
    return stored.view;
  } catch {
    return undefined;
  }
}

function save(file: string, plan: StoredPlan): void {
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeWhole(file, JSON.stringify(plan, contentAsBase64));
  } catch {
    // Without the cache the next start is slower, and nothing else.
  }
}

function contentAsBase64(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  return Buffer.isBuffer(original) ? original.toString("base64") : value;
}
