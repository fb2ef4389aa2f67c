import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Cgroup, findCgroupParents } from "../../src/sandbox/container/cgroups.ts";
import { ownerRanges, spareIds } from "../../src/sandbox/container/identity.ts";

/** Plain files in the shape of a cgroup mount, for the layouts that this machine does not have. */
function cgroupMount(files: Record<string, string>) {
  const mount = mkdtempSync(join(tmpdir(), "cordon-cgroups-"));
  onTestFinished(() => rmSync(mount, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(mount, path)), { recursive: true });
    writeFileSync(join(mount, path), text);
  }
  return mount;
}

test("under cgroup v2, limits go beside our own cgroup, for the controllers that are handed down", () => {
  const mount = cgroupMount({
    "cgroup.controllers": "cpu memory pids\n",
    "app.slice/cgroup.procs": "",
    "app.slice/cgroup.subtree_control": "memory pids\n",
    "app.slice/term.scope/cgroup.subtree_control": "\n",
  });
  const parents = findCgroupParents(["memory", "processes", "cpus"], "0::/app.slice/term.scope\n", mount);
  const parent = { version: 2 as const, folder: join(mount, "app.slice") };
  expect(parents).toEqual({ memory: parent, processes: parent });

  const memory = new Cgroup("memory", parent, "run");
  memory.create(1024);
  new Cgroup("cpus", parent, "run").create(1.5);
  expect(["memory.max", "cpu.max"].map((file) => readFileSync(join(memory.folder, file), "utf8"))).toEqual([
    "1024",
    "150000 100000",
  ]);
  for (const kills of [0, 2]) {
    writeFileSync(join(memory.folder, "memory.events"), `max 9\noom 3\noom_kill ${kills}\n`);
    expect(memory.hasStruck()).toBe(kills > 0);
  }
});

test("under cgroup v1, limits go below our own cgroup, which in a container is the mount's top", () => {
  const mount = cgroupMount({ "memory/job/tasks": "", "memory/tasks": "", "cpu,cpuacct/tasks": "" });
  expect(
    findCgroupParents(["memory", "processes", "cpus"], "4:memory:/job\n2:cpu,cpuacct:/docker/abc\n0::/\n", mount),
  ).toEqual({
    memory: { version: 1, folder: join(mount, "memory/job") },
    cpus: { version: 1, folder: join(mount, "cpu,cpuacct") },
  });
});

test("root hands out only ids that it has, and never 0", () => {
  expect(spareIds("         0          0 4294967295\n")?.host).toBeGreaterThan(2 ** 30);
  expect(spareIds("0 1000 1\n1 100000 65536\n")?.host).toBe(65_534);
  expect(spareIds("0 1000 1\n")).toBeUndefined();
});

test("any owner on disk becomes the workload, by ranges that never overlap or leave the sandbox's ids", () => {
  const mapping = spareIds("0 0 4294967295\n");
  const [[, base, count]] = mapping.ranges;
  const owners = fc.oneof(fc.constantFrom(0, 999, 1000, 1001, 65_535, 65_536), fc.nat(70_000), fc.nat());
  fc.assert(
    fc.property(owners, (owner) => {
      const ranges = ownerRanges(mapping, owner);
      const [from, to] = ranges.find(([first, , size]) => first <= owner && owner < first + size);
      expect(to + owner - from).toBe(mapping.host);
      for (const side of [0, 1]) {
        const sorted = ranges.toSorted((a, b) => a[side] - b[side]);
        expect(sorted.slice(1).every((range, index) => sorted[index][side] + sorted[index][2] <= range[side])).toBe(
          true,
        );
      }
      expect(ranges.every(([, first, size]) => first >= base && first + size <= base + count)).toBe(true);
    }),
  );
});
