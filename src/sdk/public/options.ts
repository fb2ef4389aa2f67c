import { isObject } from "../../core/json.ts";
import { invalid } from "../errors.ts";

export interface Abortable {
  signal?: AbortSignal | undefined;
}

const ONE_PLACE = "A sandbox runs on this machine, or on the server that url names.";
const OWN_SERVER = "A server is named by url and token.";
const SNAPSHOTS_STAY = "A snapshot stays until its delete() is called.";
const NO_RESUME = "A stopped sandbox stays stopped. Go on from snapshot() or fork().";

/** Options of `@vercel/sandbox` that have no meaning here, with what to do instead. */
const NOT_OFFERED: Record<string, string> = {
  runtime: "A sandbox has the host's toolchains, or those of image.",
  region: ONE_PLACE,
  failoverRegions: ONE_PLACE,
  networkId: "Name what it may reach in policy.network.allow.",
  mounts: "policy.mounts shows folders of this machine, read-only.",
  teamId: OWN_SERVER,
  projectId: OWN_SERVER,
  snapshotExpiration: SNAPSHOTS_STAY,
  keepLastSnapshots: SNAPSHOTS_STAY,
  expiration: SNAPSHOTS_STAY,
  deleteOrphanSnapshots: SNAPSHOTS_STAY,
  persistent: NO_RESUME,
  resume: NO_RESUME,
  onResume: NO_RESUME,
  currentSnapshotId: NO_RESUME,
  sudo: "Nothing in a sandbox has privileges. Install into the workspace or HOME, or choose an image.",
  subnets: "Name hosts in allow. Private addresses are refused unless a policy names them.",
  username: "Clone through a git capability, which keeps the credential outside.",
  password: "Clone through a git capability, which keeps the credential outside.",
};

/** An option that was ignored could leave a sandbox more open than its author thinks, so none is. */
export function checkKeys(options: unknown, known: readonly string[], within?: string): void {
  if (!isObject(options)) throw invalid(within ?? "options", "Expected an object.");
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined || known.includes(key)) continue;
    const field = within ? `${within}.${key}` : key;
    if (!Object.hasOwn(NOT_OFFERED, key)) {
      throw invalid(field, "There is no such option.", `These are the options: ${known.join(", ")}.`);
    }
    // Asking to do without it is asking for what happens anyway.
    if (value !== false && value !== 0) throw invalid(field, "Cordon does not offer this.", NOT_OFFERED[key]);
  }
}
