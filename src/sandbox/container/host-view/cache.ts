import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { hasSettled, writeWhole } from "../../../core/files.ts";
import type { HostContext } from "../../../core/host-context.ts";
import { VERSION } from "../../../core/version.ts";
import { isUnchanged, Probe, type Seen } from "./probe.ts";
import type { HostView, HostViewOptions } from "./types.ts";

/** Raise it with any change to what is shown. A plan of another format is made anew. */
const CACHE_FORMAT = 3;
/** PATH can differ in every shell, so plans share a fixed number of files. */
const SLOTS = 64;

interface StoredPlan {
  version: number;
  /** The names of the variables that the plan depends on. */
  variables: string[];
  key: string;
  seen: Seen;
  view: HostView;
}

/** The stored plan for these inputs if nothing that it rests on has changed, else a new one. */
export function cachedPlan(
  host: HostContext,
  options: HostViewOptions,
  variables: string[],
  plan: (probe: Probe, known: HostContext) => HostView,
): HostView {
  const stored = storedPlan(host, options);
  const current = stored && viewIfCurrent(stored);
  if (current) return current;
  const startedAt = Date.now();
  const probe = new Probe();
  // The planner gets only what is in the key, so it cannot come to depend on anything else.
  const known = withOnly(host, variables);
  const view = plan(probe, known);
  if (hasSettled(probe.lastChange(), startedAt)) {
    save(fileOf(host, options), {
      version: CACHE_FORMAT,
      variables,
      key: keyOf(known, options),
      seen: probe.summary(startedAt),
      view,
    });
  }
  return view;
}

function withOnly({ cwd, env, home, user, stateDir, operator }: HostContext, variables: string[]): HostContext {
  const known = Object.fromEntries(variables.map((name) => [name, env[name]]));
  return { cwd, env: known, home, user, stateDir, ...(operator && { operator: { ...operator, env: {} } }) };
}

function keyOf(known: HostContext, options: HostViewOptions): string {
  return JSON.stringify([VERSION, known, options]);
}

function fileOf(host: HostContext, options: HostViewOptions): string {
  return join(host.stateDir, "cache", "host-view", `${slotOf(`${host.env.PATH}${host.cwd}${options.mounts}`)}.json`);
}

function slotOf(key: string): number {
  let hash = 0;
  for (let index = 0; index < key.length; index++) hash = (hash * 31 + key.charCodeAt(index)) % 1_000_003;
  return hash % SLOTS;
}

/** The plan that was made for these inputs, though the host's files may have changed since. */
export function storedPlan(host: HostContext, options: HostViewOptions): StoredPlan | undefined {
  try {
    const stored = JSON.parse(readFileSync(fileOf(host, options), "utf8")) as StoredPlan;
    if (stored.version !== CACHE_FORMAT || stored.key !== keyOf(withOnly(host, stored.variables), options))
      return undefined;
    for (const entry of stored.view.entries) {
      for (const part of entry.kind === "view" ? entry.mask : [entry]) {
        if (part.kind === "file") part.content = Buffer.from(String(part.content), "base64");
      }
    }
    return Array.isArray(stored.seen.paths) ? stored : undefined;
  } catch {
    return undefined;
  }
}

export function viewIfCurrent({ seen, view }: StoredPlan, stamps?: ArrayLike<number>): HostView | undefined {
  return isUnchanged(seen, stamps) ? view : undefined;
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
