// What can stand for an argument or a flag's value, by the name that its definition gives it.
import { readdirSync } from "node:fs";
import { EVENT_FAMILIES, EVENT_TYPES } from "../../audit/event-types.ts";
import { HOOK_AGENTS } from "../../core/hook.ts";
import type { HostContext } from "../../core/host-context.ts";
import { BUILT_IN, ownPresetFolder } from "../../policy/agents/find.ts";
import { CHOICES } from "../../policy/choices.ts";
import { PRESETS } from "../../policy/presets/index.ts";
import { NO_AGENT } from "../../policy/request.ts";
import { RunStore, runState } from "../../run/store.ts";
import { ROLES } from "../../server/auth/roles.ts";
import { findProject } from "../../workspace/project.ts";

/** What the shell completes by itself, where no word fits. */
export type Kind = "words" | "files" | "folders" | "programs";
export type Candidate = [word: string, about?: string];

export interface Offer {
  kind: Kind;
  candidates: Candidate[];
}

export interface Slot {
  /** The words after `cordon`. */
  command: string;
  /** Such as `--allow`. Missing for an argument. */
  flag?: string;
  placeholder: string;
}

const FOR_LIVE_RUNS = ["exec", "allow", "stop", "revoke", "delegate", "policy reload"];
const MOST_RUNS = 100;
const WIDEST_COMMAND = 50;

export function offering(words: Iterable<string>): Offer {
  return { kind: "words", candidates: [...words].map((word) => [word]) };
}

export function valuesFor(host: HostContext, { command, flag, placeholder }: Slot): Offer {
  if (flag === "--profile") return offering(CHOICES.profile);
  if (flag === "--isolation") return offering(CHOICES.isolation);
  if (flag === "--type") return offering(new Set([...EVENT_FAMILIES, ...EVENT_TYPES]));
  if (flag === "--role") return offering(ROLES);
  if (flag === "--agent") return offering([...BUILT_IN, ...ownPresets(host), NO_AGENT]);
  if (flag === "--image") return { ...offering(["host"]), kind: "files" };

  const names = placeholder.toLowerCase().split(/\||-or-/);
  const takes = (...some: string[]): boolean => some.some((name) => names.includes(name));
  if (takes("agent")) return offering(HOOK_AGENTS);
  if (takes("command")) return { kind: "programs", candidates: [] };
  const candidates = [
    ...(takes("run", "runs") ? runs(host, FOR_LIVE_RUNS.includes(command)) : []),
    ...(takes("entry", "preset") ? offering(PRESETS.keys()).candidates : []),
  ];
  return { kind: takes("file", "path") ? "files" : takes("folder") ? "folders" : "words", candidates };
}

/** Those that `cordon ls` lists, newest first. */
function runs(host: HostContext, onlyLive: boolean): Candidate[] {
  const project = attempt(() => findProject(host).root);
  return new RunStore(host.stateDir)
    .list()
    .filter((run) => !run.removed && (runState(run) === "running" || (!onlyLive && run.project === project)))
    .slice(0, MOST_RUNS)
    .flatMap(({ id, name, argv }) => {
      const about = argv.join(" ").slice(0, WIDEST_COMMAND);
      return (name ? [name, id] : [id]).map((word): Candidate => [word, about]);
    });
}

function ownPresets(host: HostContext): string[] {
  const files = attempt(() => readdirSync(ownPresetFolder(host))) ?? [];
  return files.filter((name) => name.endsWith(".yaml")).map((name) => name.slice(0, -".yaml".length));
}

function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
