import { randomUUID } from "node:crypto";
import type { RecordedSource } from "../../core/event.ts";
import { freeSpace } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { printable } from "../../core/text.ts";
import { formatDuration, formatSize } from "../../core/units.ts";
import { newBase } from "../../run/bases.ts";
import type { RunRequest } from "../../run/plan.ts";
import type { Run } from "../../run/run.ts";
import { ArchiveTooLarge, unpackArchive } from "../../sandbox/image/archive.ts";
import { ImageProblem } from "../../sandbox/image/problems.ts";
import { SHARE_OF_FREE_SPACE } from "../../sandbox/image/unpack.ts";
import { PIPES } from "../../sandbox/sandbox.ts";
import { DeniedError, invalid, SandboxError } from "../errors.ts";
import { type Fetcher, fetcherOf, type RemoteSource } from "./fetcher.ts";
import type { LiveSandbox } from "./live-sandbox.ts";
import type { LocalDriverOptions, SourceLimits } from "./options.ts";

const DEFAULT_LIMITS: SourceLimits = { bytes: 4 * 2 ** 30, entries: 500_000, time: 10 * 60_000 };
const LONGEST_COMPLAINT = 1000;

export interface Fetching {
  host: HostContext;
  /** That of the sandbox which the source is for. */
  request: RunRequest;
  options: LocalDriverOptions;
  signals: (AbortSignal | undefined)[];
  launch(request: RunRequest): Promise<LiveSandbox>;
}

export interface Fetched {
  base: string;
  recorded: RecordedSource;
  /** Call once a run holds the base, or none will. */
  release(): void;
}

/** Fetches in a sandbox of its own, behind a gateway, and unpacks what that hands out as hostile. */
export async function fetchSource(source: RemoteSource, fetching: Fetching): Promise<Fetched> {
  const { host, request, options, signals, launch } = fetching;
  const fetcher = fetcherOf(source, request.policy, host, options.confineSources === true);
  const limits = { ...DEFAULT_LIMITS, ...options.sourceLimits };
  const policy = { ...fetcher.policy, timeout: `${limits.time}ms` };
  const sandbox = await launch({
    ...request,
    name: undefined,
    tags: { "cordon.fetches": fetcher.shown.slice(0, 256) },
    policy,
  });
  const { run } = sandbox;
  const { info, store } = run.parts;
  const stop = (): void => run.stop("stopped");
  let release = (): void => {};
  try {
    // Its record stays, but it is nobody's sandbox.
    store.save(Object.assign(info, { removed: true }));
    const base = randomUUID();
    const room = newBase(host.stateDir, base);
    release = room.release;
    for (const signal of signals) {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", stop);
    }
    limits.bytes = Math.min(limits.bytes, Math.floor(freeSpace(host.stateDir) * SHARE_OF_FREE_SPACE));
    await download(run, fetcher, room.folder, limits);
    const revision = source.type === "git" ? source.revision : undefined;
    return { base, release, recorded: { type: source.type, url: fetcher.shown, revision, fetchedBy: info.id } };
  } catch (error) {
    release();
    throw signals.find((signal) => signal?.aborted)?.reason ?? error;
  } finally {
    for (const signal of signals) signal?.removeEventListener("abort", stop);
    stop();
    await sandbox.ended;
  }
}

async function download(run: Run, { argv, env, shown }: Fetcher, folder: string, limits: SourceLimits): Promise<void> {
  const { info, denials } = run.parts;
  const child = run.spawn({ argv, env, user: info.user, wiring: PIPES });
  let complaint = "";
  child.stdin.end();
  child.stderr.on("data", (chunk) => {
    complaint = (complaint + chunk).slice(-LONGEST_COMPLAINT);
  });
  const problem = await unpackArchive(child.stdout, folder, limits).catch((error: unknown) => error);
  const isUnread = !child.stdout.readableEnded;
  if (problem && isUnread) child.signal("SIGKILL", "group");
  const { exitCode } = await child.exited;
  if (problem instanceof ArchiveTooLarge) {
    const message = `source: It may take ${formatSize(limits.bytes)}, in ${limits.entries} files and folders.`;
    throw new SandboxError("too_large", message, { field: "source" });
  }
  if (exitCode !== 0 && !(problem && isUnread)) {
    const [denial] = denials.list();
    if (denial) throw new DeniedError(denial.decision);
    const cause = run.isStopping
      ? `it passed a limit, such as the time of ${formatDuration(limits.time)}.`
      : printable(complaint.trim().replaceAll("\n", " "));
    throw invalid("source", `Cannot fetch ${shown}: ${cause}`, `See what was tried with: cordon log ${info.id}`);
  }
  if (problem instanceof ImageProblem)
    throw invalid("source", `Cannot unpack ${shown}: ${printable(problem.message)}.`);
  if (problem) throw problem;
}
