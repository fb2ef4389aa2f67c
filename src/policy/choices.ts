import type { CapabilitySpec } from "../core/capability.ts";
import { didYouMean, refusal } from "./problems.ts";

/** The settings that take one of a few words. */
export const CHOICES = {
  profile: ["coding", "text", "production"],
  isolation: ["container", "vm"],
  monitor: ["qemu", "firecracker"],
  emulation: ["accept", "refuse"],
  kind: ["http", "git", "github", "kubernetes", "postgres", "aws", "model"] satisfies CapabilitySpec["kind"][],
  sensor: ["auto", "ebpf", "seccomp", "none"],
  on_high_finding: ["report", "revoke", "stop"],
  project: ["staged", "original"],
  unlisted: ["deny", "ask"],
  on: ["exec", "connect", "http", "tool", "capability"],
} as const;

type Setting = keyof typeof CHOICES;

export function isChoice(key: unknown): key is Setting {
  return typeof key === "string" && Object.hasOwn(CHOICES, key);
}

export function choose<S extends Setting>(setting: S, word: string): (typeof CHOICES)[S][number] {
  const words: readonly (typeof CHOICES)[S][number][] = CHOICES[setting];
  const chosen = words.find((candidate) => candidate === word);
  if (chosen) return chosen;
  const remedy = `Use ${words.join(" or ")}.`;
  throw refusal(`"${word}" is not a known value.`, didYouMean(word, words) ?? remedy);
}
