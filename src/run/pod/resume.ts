import { CordonError, EXIT_CORDON_FAILED } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { ownIdentity } from "../../core/process-identity.ts";
import { type Undo, undoAll } from "../../core/undo.ts";
import { continueRecord, type RecordWriter, type SinkFor } from "../../record/writer.ts";
import type { Worker } from "../../sandbox/pod/worker.ts";
import { readStart, writeStart } from "../../workspace/begin.ts";
import { forgetChanges } from "../../workspace/state.ts";
import { adoptBase, emptyFolder, ownProject } from "../bases.ts";
import { readEvents } from "../events.ts";
import type { RunPlan, RunRequest } from "../plan.ts";
import { Run } from "../run.ts";
import { joinLayers } from "../start.ts";
import { RUN_ID, type RunInfo, RunStore, runState } from "../store.ts";
import { forgetWorker } from "./files.ts";
import { Past } from "./past.ts";
import { type PodOptions, RunPod } from "./run-pod.ts";
import { readSaved } from "./saved.ts";

const STALE_POLICY = "The run has ended, because the last change to its policy was lost with its replica.";
const NO_CAPABILITIES = "its capabilities ended with its last supervisor, whose broker alone knew their uses";

/**
 * Goes on with a run whose supervisor is gone, on the worker that has its files. If that fails with the code
 * `conflict`, it never will work. Either way the link is dropped, and the run is left as it was.
 */
export async function resumeRun(
  host: HostContext,
  id: string,
  worker: Worker,
  { pods, brokers }: { pods: PodOptions } & Pick<RunRequest, "brokers">,
): Promise<Run> {
  const undo: Undo = [() => worker.link.drop()];
  try {
    const store = new RunStore(host.stateDir);
    store.prepare();
    const [before, folder] = [unfinished(store, id), store.folderOf(id)];
    const saved = await readSaved(host, folder);
    if (saved.pod.uid !== worker.pod.uid) throw refusal(id, `Pod ${worker.pod.name} is not its Pod`);
    const { record, past } = await reopen(host, before, folder, pods.sink?.bind(pods, id));
    undo.push(() => record.close());
    if (past.hasEnded) throw refusal(id, "it has ended");

    const info = { ...before, supervisor: ownIdentity() };
    store.save(info);
    undo.push(() => store.save(before));
    const isStale = saved.policyChanges !== past.policyChanges;
    const plan = planHere(host, info, folder, saved.plan, pods.broker !== undefined);
    const basics = { host, store, info, folder, plan };
    const pod = new RunPod(basics, pods, worker, { past, record, isStale, pod: saved.pod });
    const run = new Run(await joinLayers({ ...basics, pod }, { brokers }, undefined, undo));
    // It may have been a narrowing. The files are still worth storing.
    if (isStale) run.fail(new CordonError(STALE_POLICY, { remedy: "Fork it to go on from its files." }));
    return run;
  } catch (error) {
    await undoAll(undo).catch(() => {});
    throw error;
  }
}

/** Ends a run that nobody will take over, so that its record is complete. */
export async function giveUpRun(host: HostContext, id: string, why: string): Promise<void> {
  const store = new RunStore(host.stateDir);
  const [info, folder] = [unfinished(store, id), store.folderOf(id)];
  const { record, past } = await reopen(host, info, folder);
  const end = { exitCode: EXIT_CORDON_FAILED, reason: "failed" } as const;
  try {
    if (!past.hasEnded) await record.emit({ type: "run.end", ...end, error: why });
    await record.seal();
  } finally {
    await record.close();
  }
  if (info.own?.isEphemeral) await forgetChanges(folder);
  forgetWorker(folder);
  store.save({ ...info, isInterrupted: true, end: { at: new Date().toISOString(), ...end } });
}

function refusal(id: string, why: string): CordonError {
  return new CordonError(`Run ${id} cannot be taken over: ${why}.`, { code: "conflict" });
}

function unfinished(store: RunStore, id: string): RunInfo {
  const info = RUN_ID.test(id) ? store.read(id) : undefined;
  if (!info || info.isWarm || info.removed) throw refusal(id, "there is no such run");
  const state = runState(info);
  if (state === "finished") throw refusal(id, "it has ended");
  if (state === "running") throw new CordonError(`Run ${id} still has a supervisor.`, { code: "unavailable" });
  return info;
}

async function reopen(
  host: HostContext,
  run: RunInfo,
  folder: string,
  through?: SinkFor,
): Promise<{ record: RecordWriter; past: Past }> {
  const record = await continueRecord(folder, host, through);
  const past = new Past();
  try {
    for await (const event of readEvents({ run, folder })) past.add(event);
  } catch (error) {
    await record.close();
    throw error;
  }
  return { record, past };
}

/** The same plan, for this replica's state folder. */
function planHere(host: HostContext, info: RunInfo, folder: string, saved: RunPlan, keepsGrants: boolean): RunPlan {
  const plan = { ...saved };
  if (!keepsGrants && saved.policy.capabilities) {
    plan.policy = { ...saved.policy, capabilities: undefined };
    plan.notes = [NO_CAPABILITIES];
  }
  if (!info.own) return plan;
  const project = ownProject(host, info.own);
  adoptBase(host.stateDir, info.own, info.id);
  writeStart(folder, { ...readStart(folder), base: project.base });
  return { ...plan, project, settingsRoot: emptyFolder(host.stateDir) };
}
