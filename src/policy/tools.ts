import type { ToolSettings } from "../core/policy.ts";

export function noTools(): ToolSettings {
  return { env: {}, homeFiles: {} };
}

export function mergeTools(all: ToolSettings[]): ToolSettings {
  return {
    env: Object.fromEntries(all.flatMap((tools) => Object.entries(tools.env))),
    homeFiles: Object.fromEntries(all.flatMap((tools) => Object.entries(tools.homeFiles))),
  };
}
