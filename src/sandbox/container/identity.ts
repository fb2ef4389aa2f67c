import { readFileSync, statSync } from "node:fs";
import { CordonError } from "../../core/errors.ts";
import { isWritable } from "../../core/files.ts";

/** Under root the workload is an ordinary user, since tools such as tar act differently as uid 0. */
const ROOTS_STAND_IN = 1000;
/** In a span that neither systemd nor the shadow tools hand out. */
const FIRST_SPARE_ID = 0x7a00_0000;
const ID_COUNT = 65_536;
const NOBODY = 65_534;

/** One line of a uid or gid map: the first id, the id that it stands for, and how many follow. */
type IdRange = [from: number, to: number, count: number];

export interface IdMapping {
  inside: number;
  host: number;
  ranges: IdRange[];
}

/** Who the workload is, inside and on the host. */
export interface Identity {
  name: string;
  startedByRoot: boolean;
  user: IdMapping;
  group: IdMapping;
}

export function sandboxIdentity(userName: string): Identity {
  const [uid = 0, gid = 0] = [process.geteuid?.(), process.getegid?.()];
  if (isDisguisedRoot(uid)) {
    throw new CordonError("This user is the host's uid 0 under another number, and a workload never runs as that.", {
      remedy: "Run Cordon as an ordinary user, or as root outside this user namespace.",
    });
  }
  if (uid !== 0) return { name: userName, startedByRoot: false, user: single(uid, uid), group: single(gid, gid) };
  const [user, group] = ["uid_map", "gid_map"].map((map) => spareIds(readFileSync(`/proc/self/${map}`, "utf8")));
  if (user && group) return { name: "sandbox", startedByRoot: true, user, group };
  throw new CordonError("Cordon runs as root in a user namespace that has no other user to run the workload as.", {
    remedy: "Run Cordon as an ordinary user, or give the namespace 65,536 ids.",
  });
}

/** The kernel's settings belong to the host's root. One that is not mapped shows as nobody, who may not write them. */
function isDisguisedRoot(uid: number): boolean {
  const setting = "/proc/sys/kernel/core_pattern";
  return (
    uid !== 0 && statSync(setting, { throwIfNoEntry: false })?.uid === uid && (uid !== NOBODY || isWritable(setting))
  );
}

function single(inside: number, host: number): IdMapping {
  return { inside, host, ranges: [[inside, host, 1]] };
}

/** Unprivileged ids that root may hand out, given its own map. */
export function spareIds(ownMap: string): IdMapping | undefined {
  const lines = ownMap.split("\n").map((line) => line.trim().split(/\s+/).map(Number));
  const has = (first: number, count: number): boolean =>
    lines.some(([start = 0, , size = 0]) => start <= first && first + count <= start + size);
  if (!has(FIRST_SPARE_ID, ID_COUNT)) return has(NOBODY, 1) ? single(ROOTS_STAND_IN, NOBODY) : undefined;
  return { inside: ROOTS_STAND_IN, host: FIRST_SPARE_ID + ROOTS_STAND_IN, ranges: [[0, FIRST_SPARE_ID, ID_COUNT]] };
}

export function formatMap(ranges: IdRange[]): string {
  return ranges.map((range) => `${range.join(" ")}\n`).join("");
}

/** Maps ids on disk so that `owner` becomes the workload, which takes the owner's place in turn. */
export function ownerRanges({ inside, host, ranges }: IdMapping, owner: number): IdRange[] {
  if (ranges[0]?.[2] === 1) return [[owner, host, 1]];
  const base = host - inside;
  if (owner === inside) return [[0, base, ID_COUNT]];
  const [low, high] = [Math.min(owner, inside), Math.min(Math.max(owner, inside), ID_COUNT)];
  const all: IdRange[] = [
    [owner, host, 1],
    [inside, base + owner, owner < ID_COUNT ? 1 : 0],
    [0, base, low],
    [low + 1, base + low + 1, high - low - 1],
    [high + 1, base + high + 1, ID_COUNT - high - 1],
  ];
  return all.filter(([, , count]) => count > 0);
}

/** The maps that make a host tree the workload's own. Only root needs them. */
export function ownerMaps(identity: Identity, path: string): string {
  if (!identity.startedByRoot) return "";
  const { uid, gid } = statSync(path);
  return `${formatMap(ownerRanges(identity.user, uid))}\0${formatMap(ownerRanges(identity.group, gid))}`;
}
