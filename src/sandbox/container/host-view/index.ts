import type { HostContext } from "../../../core/host-context.ts";
import type { ReadStamps } from "../../../core/tree.ts";
import { storedPlan, viewIfCurrent } from "./cache.ts";
import type { HostView, HostViewOptions } from "./types.ts";

export type { HostView, HostViewOptions, RootEntry } from "./types.ts";

/** Which parts of the host a container sees. The planner is loaded only if no stored plan still holds. */
export async function hostView(
  host: HostContext,
  options: HostViewOptions,
  readStamps?: ReadStamps,
): Promise<HostView> {
  const stored = storedPlan(host, options);
  const view = stored && viewIfCurrent(stored, await readStamps?.("/", stored.seen.paths));
  return view ?? (await import("./plan.ts")).planHostView(host, options);
}
