import type { JSX } from "preact";
import { shellWord } from "../../../src/core/text.ts";
import type { SandboxInfo } from "../../../src/sdk/driver.ts";
import { duration } from "../format.ts";
import { Badge } from "./basics.tsx";

const ENDINGS = {
  time: "Out of time",
  memory: "Out of memory",
  disk: "Out of disk",
  failed: "Failed",
};

export function RunStatus({ run: { status, end } }: { run: SandboxInfo }): JSX.Element {
  if (status === "running") return <Badge tone="live">Running</Badge>;
  if (status === "interrupted") return <Badge tone="warn">Interrupted</Badge>;
  if (!end || end.reason === "stopped") return <Badge>Stopped</Badge>;
  if (end.reason !== "exit") return <Badge tone="bad">{ENDINGS[end.reason]}</Badge>;
  return end.exitCode === 0 ? <Badge tone="good">Finished</Badge> : <Badge tone="warn">Exit {end.exitCode}</Badge>;
}

export function nameOf(run: SandboxInfo): string {
  return run.name ?? run.id;
}

export function commandOf({ argv }: SandboxInfo): string {
  return argv.map(shellWord).join(" ").slice(0, 1000);
}

export function lengthOf({ status, createdAt, end }: SandboxInfo, now: number): string | undefined {
  const until = end ? Date.parse(end.at) : status === "running" ? now : undefined;
  return until === undefined ? undefined : duration(until - Date.parse(createdAt));
}
