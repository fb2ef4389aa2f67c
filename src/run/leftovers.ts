import { readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../core/errors.ts";
import { readTextIfPresent, removeIfPresent, writeWhole } from "../core/files.ts";
import { isAlive, ownIdentity, processIdentity } from "../core/process-identity.ts";
import { pollFor } from "../core/wait.ts";
import { removeCgroups } from "../sandbox/container/cgroups.ts";
import { removeScratch, removeScratchLater } from "../sandbox/container/scratch.ts";
import { marksOfTheDead } from "./marks.ts";
import { spentScratchOf } from "./scratch.ts";
import type { RunStore } from "./store.ts";

const TIME_FOR_PROCESSES_TO_DIE_MS = 3000;

/** `live/<id>`: what a sandbox holds on the machine. The kernel takes back its processes and mounts, but not these. */
interface Claim {
  version: 1;
  supervisor: string;
  cgroups: string[];
}

function claimFile(store: RunStore, id: string): string {
  return join(store.stateDir, "live", id);
}

/** Call before creating them, so that a crash at any point leaves nothing unlisted. */
export function claimResources(store: RunStore, id: string, cgroups: string[], holder: string = ownIdentity()): void {
  const claim: Claim = { version: 1, supervisor: holder, cgroups };
  writeWhole(claimFile(store, id), JSON.stringify(claim));
}

/** Leaves the spent files, and the claim, to a process of their own. If that is killed, the next command sweeps them. */
export async function releaseResourcesLater(store: RunStore, id: string, cgroups: string[]): Promise<void> {
  const isEmpty = await pollFor(() => removeCgroups(cgroups), TIME_FOR_PROCESSES_TO_DIE_MS);
  const pid = isEmpty ? removeScratchLater(spentScratchOf(store.folderOf(id)), claimFile(store, id)) : undefined;
  const remover = pid === undefined ? undefined : processIdentity(pid);
  if (remover) claimResources(store, id, [], remover);
  else await releaseResources(store, id, cgroups);
}

export async function releaseResources(store: RunStore, id: string, cgroups: string[]): Promise<void> {
  const spent = spentScratchOf(store.folderOf(id));
  try {
    rmdirSync(spent);
  } catch {
    removeScratch(spent);
  }
  if (await pollFor(() => removeCgroups(cgroups), TIME_FOR_PROCESSES_TO_DIE_MS)) {
    removeIfPresent(claimFile(store, id));
  }
}

/** Cleans up after processes that were killed. Where there were none, it costs two folder listings. */
export async function sweepLeftovers(store: RunStore): Promise<void> {
  if (marksOfTheDead(store.stateDir).length + claimsOfTheDead(store).length === 0) return;
  await (await import("./sweep.ts")).sweep(store);
}

export function claimsOfTheDead(store: RunStore): { id: string; cgroups: string[] }[] {
  return claimedIds(store).flatMap((id) => {
    const claim = readClaim(claimFile(store, id));
    return claim?.version !== 1 || isAlive(claim.supervisor) ? [] : [{ id, cgroups: claim.cgroups }];
  });
}

function readClaim(file: string): Claim | undefined {
  const text = readTextIfPresent(file);
  try {
    return text === undefined ? undefined : (JSON.parse(text) as Claim);
  } catch {
    // Only a crash of the machine leaves half of one, and that takes the cgroups along.
    return { version: 1, supervisor: "", cgroups: [] };
  }
}

/** Every run that is live is among these. */
export function claimedIds(store: RunStore): string[] {
  try {
    return readdirSync(join(store.stateDir, "live")).filter((name) => !name.includes("."));
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES"].includes(errorCode(error) ?? "")) return [];
    throw error;
  }
}
