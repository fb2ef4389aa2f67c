import { readFileSync } from "node:fs";

/** Names one process for good: a pid alone is used again after an exit or a reboot. Undefined if it has ended. */
export function processIdentity(pid: number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (fields[0] === "Z" || fields[0] === "X") return undefined;
    return `${pid}:${fields[19]}:${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()}`;
  } catch {
    return undefined;
  }
}

export function isAlive(identity: string): boolean {
  return processIdentity(Number.parseInt(identity, 10)) === identity;
}

let own: string | undefined;

export function ownIdentity(): string {
  own ??= processIdentity(process.pid) ?? String(process.pid);
  return own;
}
