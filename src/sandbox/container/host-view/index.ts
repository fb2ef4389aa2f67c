import type { HostContext } from "../../../core/host-context.ts";
import type { HostView, HostViewOptions } from "./types.ts";

export type { HostView, HostViewOptions, RootEntry } from "./types.ts";

/** Decides which parts of the host a container sees. */
export function planHostView(_host: HostContext, _options: HostViewOptions): HostView {
  return {
    entries: [
      { kind: "system", path: "/usr" },
      ...["bin", "sbin", "lib", "lib64"].map((name) => ({
        kind: "symlink" as const,
        path: `/${name}`,
        target: `usr/${name}`,
      })),
      { kind: "system", path: "/etc/alternatives" },
    ],
    path: "/usr/local/bin:/usr/bin:/bin",
    env: {},
  };
}
