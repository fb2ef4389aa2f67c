import type { HostContext } from "../../../core/host-context.ts";
import { storedPlan } from "./cache.ts";
import type { HostView, HostViewOptions } from "./types.ts";

export type { HostView, HostViewOptions, RootEntry } from "./types.ts";

/** Which parts of the host a container sees. The planner is loaded only if no stored plan still holds. */
export async function hostView(host: HostContext, options: HostViewOptions): Promise<HostView> {
  return storedPlan(host, options) ?? (await import("./plan.ts")).planHostView(host, options);
}
