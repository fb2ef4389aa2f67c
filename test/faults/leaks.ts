import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { eventually, type World } from "../e2e/world.ts";
import type { Entry } from "./killing.ts";

/** All that the state folder may hold while no command runs. A killed run keeps `stage` until its changes are read. */
const AT_REST = [
  /^signing-key\.pem$/,
  /^(runs|live|applies|busy|policy-cache|cache|cache\/[a-z-]+)\/$/,
  /^(policy-)?cache\/([a-z-]+\/)?[\w-]+\.\w+$/,
  /^cache\/code\/.*(?<!\.draft)$/,
  /^runs\/\w{12}\/(run\.json|events\.jsonl|head\.json|changes\.(json|patch|state)|stage\/|changes\/)?$/,
  /^runs\/\w{12}\/changes\/((start|index|applied|related|lineage|folders)\.json|data|export-[\w.]+)$/,
];

function readOr<T>(read: () => T, fallback: T) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

export function runIds(state: string) {
  return readOr(() => readdirSync(join(state, "runs")), []);
}

function pathsIn(top: string, folder = ""): string[] {
  return readOr(() => readdirSync(join(top, folder), { withFileTypes: true }), []).flatMap((entry) => {
    const path = folder + entry.name + (entry.isDirectory() ? "/" : "");
    return entry.isDirectory() && !entry.name.startsWith("stage") ? [path, ...pathsIn(top, path)] : [path];
  });
}

/** Locks, sockets, drafts, journals, claims and half-made runs. */
export function strayFiles(state: string) {
  const halfMade = runIds(state).filter((id) =>
    ["run.json", "events.jsonl"].some((name) => !existsSync(join(state, "runs", id, name))),
  );
  const unindexed = runIds(state).filter(
    (id) =>
      existsSync(join(state, "runs", id, "changes")) && !existsSync(join(state, "runs", id, "changes/start.json")),
  );
  return [
    ...pathsIn(state).filter((path) => !AT_REST.some((pattern) => pattern.test(path))),
    ...halfMade.map((id) => `half-made run ${id}`),
    ...unindexed.map((id) => `half-made changes of ${id}`),
  ];
}

/** Those of a traced command's sessions, and any that has a folder of this world mounted or as its own. */
function processesOf(world: World, entries: Entry[]) {
  const known = new Set(entries.map(({ pid }) => pid));
  return readdirSync("/proc").flatMap((pid) => {
    if (!/^\d+$/.test(pid)) return [];
    const stat = readOr(() => readFileSync(`/proc/${pid}/stat`, "utf8"), "");
    const [state, , , session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (!stat || state === "Z") return [];
    const isOurs =
      known.has(Number(pid)) ||
      known.has(Number(session)) ||
      readOr(() => readlinkSync(`/proc/${pid}/cwd`), "").startsWith(world.root) ||
      readOr(() => readFileSync(`/proc/${pid}/mountinfo`, "utf8"), "").includes(world.root);
    return isOurs ? [stat.slice(0, 40)] : [];
  });
}

export function cgroupsOf(entries: Entry[]) {
  return entries.flatMap(({ call, subject }) => (call === "mkdir" && subject?.startsWith("/sys/") ? [subject] : []));
}

function loadedPrograms(entries: Entry[]) {
  const held = entries.flatMap(({ program }) => program ?? []);
  if (held.length === 0) return [];
  const { stdout } = spawnSync("/usr/sbin/bpftool", ["--json", "prog", "show"], { encoding: "utf8" });
  return JSON.parse(stdout).filter(({ id }) => held.includes(id));
}

/** The project's own leftovers show in `describeProject`. */
export async function expectNoLeaks(world: World, entries: Entry[] = []) {
  expect(strayFiles(world.state)).toEqual([]);
  expect(cgroupsOf(entries).filter(existsSync)).toEqual([]);
  if (world.env.TMPDIR) expect(readdirSync(world.env.TMPDIR)).toEqual([]);
  // The kernel takes these back in its own time.
  await eventually(() => expect(processesOf(world, entries)).toEqual([]));
  await eventually(() => expect(loadedPrograms(entries)).toEqual([]));
}
