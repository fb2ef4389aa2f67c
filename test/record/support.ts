import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { inject } from "vitest";
import type { EventBody } from "../../src/core/event.ts";
import type { HostContext } from "../../src/core/host-context.ts";
import { processIdentity } from "../../src/core/process-identity.ts";
import { openRecord } from "../../src/record/writer.ts";
import { RunStore } from "../../src/run/store.ts";

export const scratch = mkdtempSync(join(inject("scratch"), "record-"));

export const END: EventBody = { type: "run.end", exitCode: 0, reason: "exit" };
export const APPLY: EventBody = { type: "workspace.apply", user: "test", paths: ["a.txt"], refs: [] };

export function denied(host: string, port: number = 443): EventBody {
  const reason = "No entry allows it.";
  const decision = {
    effect: "deny",
    layer: "gateway",
    rule: "network.unlisted",
    reason,
    remedy: `--allow ${host}`,
  } as const;
  return { type: "net.connect", host, port, decision };
}

export function newHost(): HostContext {
  const root = mkdtempSync(join(scratch, "host-"));
  mkdirSync(join(root, "project"));
  return { cwd: join(root, "project"), env: {}, home: join(root, "home"), user: "test", stateDir: join(root, "state") };
}

/** A run that this process supervises, and has not recorded anything for yet. */
export function newRun(host: HostContext = newHost()) {
  const store = new RunStore(host.stateDir);
  store.prepare(host.cwd);
  const supervisor = processIdentity(process.pid) ?? "";
  const run = store.create({ project: host.cwd, argv: ["true"], startedAt: new Date().toISOString(), supervisor });
  const folder = store.folderOf(run.id);
  const file = join(folder, "events.jsonl");
  return {
    host,
    id: run.id,
    folder,
    file,
    start: {
      type: "run.start",
      run: run.id,
      argv: ["true"],
      user: "test",
      project: host.cwd,
      policy: { profile: "coding" },
      enforced: { isolation: "container" },
    } as EventBody,
    lines: (): string[] => readFileSync(file, "utf8").split("\n").slice(0, -1),
    rewrite: (lines: string[]): void => writeFileSync(file, lines.map((line) => `${line}\n`).join("")),
    markEnded: (): void => store.save({ ...run, end: { at: new Date().toISOString(), exitCode: 0, reason: "exit" } }),
    markKilled: (): void => store.save({ ...run, supervisor: "1:0:gone" }),
  };
}

export async function finishedRun(events: EventBody[] = ["a", "b", "c"].map((name) => denied(`${name}.test`))) {
  const run = newRun();
  const writer = openRecord(run.folder, run.host);
  for (const event of [run.start, ...events, END]) await writer.emit(event);
  const head = await writer.close();
  run.markEnded();
  return { ...run, head };
}

/** Builds a program that a child process can run. Its imports are relative to the repository. */
export function bundle(name: string, contents: string): string {
  const outfile = join(scratch, `${name}.cjs`);
  const resolveDir = join(import.meta.dirname, "../..");
  buildSync({
    stdin: { contents, resolveDir, loader: "ts" },
    bundle: true,
    platform: "node",
    outfile,
    logLevel: "error",
  });
  return outfile;
}
