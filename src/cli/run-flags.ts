import { CordonError } from "../core/errors.ts";
import type { PolicyRequest } from "../policy/request.ts";

export interface RunFlags extends Omit<PolicyRequest, "file" | "inline"> {
  policy?: string;
  name?: string;
  from?: string;
  continue?: boolean;
  fresh?: boolean;
  apply?: boolean;
  quiet?: boolean;
}

interface Flag {
  /** Missing for a flag that takes none. */
  value?: string;
  isRepeatable?: boolean;
  help: string;
}

export const RUN_FLAGS: Record<keyof RunFlags, Flag> = {
  policy: { value: "file", help: "the policy file, instead of the project's cordon.yaml" },
  profile: { value: "name", help: "coding, text (a read-only project, no network) or production (a VM; writes ask)" },
  isolation: { value: "kind", help: "container, or vm for a kernel of its own" },
  image: { value: "ref", help: "host, an image in a registry, or the path of a saved one" },
  name: { value: "name", help: "a name to use in place of the run's id" },
  allow: { value: "entry", isRepeatable: true, help: "allow HOST[:PORT], localhost:PORT or a preset such as npm" },
  publish: { value: "ports", isRepeatable: true, help: "[HOSTPORT:]PORT: reach a server inside from the host" },
  env: { value: "variable", isRepeatable: true, help: "NAME passes a variable in, NAME=VALUE sets one" },
  timeout: { value: "time", help: "end the run after this long, such as 10m" },
  agent: { value: "name", help: "an agent's preset, or none; the program's name chooses one" },
  from: { value: "run", help: "start from that run's staged changes and HOME" },
  continue: { help: "the same, from this project's latest run; a known agent continues its own last run" },
  fresh: { help: "start from the project alone (the default, except for a known agent)" },
  apply: { help: "apply the changes if the command succeeds" },
  quiet: { help: "print no summary" },
};

/** At most one of these may be given. */
export const STARTING_POINTS: string[] = ["from", "continue", "fresh"];

/**
 * Reads the arguments of `cordon run` in their usual form, which spares every run the loading of commander.
 * Undefined for any other: help, a mistake, or `--flag=value`.
 */
export function readPlainRun(args: readonly string[]): { argv: string[]; flags: RunFlags } | undefined {
  const flags: Record<string, string | string[] | boolean> = {};
  let next = 0;
  for (let word = args[next]; word?.startsWith("-"); word = args[next]) {
    next++;
    if (word === "--") break;
    const name = word.slice(2) as keyof RunFlags;
    if (!word.startsWith("--") || !Object.hasOwn(RUN_FLAGS, name)) return undefined;
    const value = RUN_FLAGS[name].value ? args[next++] : true;
    if (value === undefined) return undefined;
    flags[name] = RUN_FLAGS[name].isRepeatable ? [...((flags[name] as string[] | undefined) ?? []), `${value}`] : value;
  }
  return STARTING_POINTS.filter((name) => name in flags).length > 1 ? undefined : { argv: args.slice(next), flags };
}

/** A flag whose value was forgotten takes the `--` after it. */
export function refuseMissingValue(flags: RunFlags): void {
  const [name] = Object.entries(flags).find(([, value]) => [value].flat().includes("--")) ?? [];
  if (name) throw new CordonError(`--${name} needs a value.`, { remedy: "See: cordon help run" });
}
