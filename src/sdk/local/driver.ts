import type { Duplex } from "node:stream";
import { recordedGrants } from "../../audit/grants.ts";
import type { Delegation, DelegationRequest, GrantStatus } from "../../core/capability.ts";
import type { Decision } from "../../core/decision.ts";
import { errorCode } from "../../core/errors.ts";
import type { RecordedEvent } from "../../core/event.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { Answer } from "../../policy/approvals/desk.ts";
import { inlineSource } from "../../policy/inline.ts";
import type { Envelope } from "../../record/receipt/envelope.ts";
import { withRecordedEffect } from "../../run/effect-recorder.ts";
import { readEvents } from "../../run/events.ts";
import { discardIfEphemeral, removeRun, stopRun } from "../../run/housekeeping.ts";
import { refreshChanges } from "../../run/refresh.ts";
import type { SelectedRun } from "../../run/select.ts";
import { listSnapshots, removeSnapshot, takeSnapshot } from "../../run/snapshots.ts";
import type { Worker } from "../../sandbox/pod/worker.ts";
import type { ApplyOptions, ApplyResult } from "../../workspace/apply.ts";
import { type DiffOptions, diffChanges, type ListedChange, listChanges } from "../../workspace/diff.ts";
import { recoverApplies } from "../../workspace/recover.ts";
import type { UndoResult } from "../../workspace/undo.ts";
import type {
  Acting,
  CommandInfo,
  CommandSpec,
  Driver,
  EventQuery,
  OutputChunk,
  PendingApproval,
  Report,
  SandboxInfo,
  SandboxSpec,
  SandboxUpdate,
  SnapshotInfo,
  ToolOutcome,
  ToolRequest,
} from "../driver.ts";
import { SandboxError } from "../errors.ts";
import { allApprovals, answerApproval, approvalsOf } from "./approvals.ts";
import { check, checkCommandSize, toolArguments } from "./checks.ts";
import { attempt, typed, typedForFile, typedStream } from "./failures.ts";
import type { LiveSandbox } from "./live-sandbox.ts";
import type { LocalDriverOptions } from "./options.ts";
import { Runs } from "./runs.ts";
import { type ClaimSpec, Starter, type WarmSpec } from "./starter.ts";
import * as streams from "./streams.ts";

export type { ClaimSpec, LocalDriverOptions, WarmSpec };

/** A sandbox that is built but nobody's: it is not listed, and its record, grants and clock start at the claim. */
export interface WarmSandbox {
  /** Once only. If it has died, or its project or policy has changed meanwhile, a new one starts in its place. */
  claim(spec?: ClaimSpec, acting?: Acting): Promise<SandboxInfo>;
  /** Leaves nothing of it. After a claim it does nothing. */
  discard(): Promise<void>;
}

/** Supervises sandboxes in this process, and acts on those of every other process with the same state folder. */
export class LocalDriver implements Driver {
  private readonly host: HostContext;
  private readonly runs: Runs;
  private readonly starter: Starter;

  constructor(host: HostContext, options: LocalDriverOptions = {}) {
    this.host = host;
    this.runs = new Runs(host);
    this.starter = new Starter(this.runs, options);
  }

  /** Stops the sandboxes that this driver started, and starts no more. Other processes' runs go on. */
  async close(): Promise<void> {
    const { runs, starter } = this;
    const stopAll = (): void => {
      for (const { run } of runs.live.values()) run.stop("stopped");
    };
    stopAll();
    await starter.close();
    stopAll();
    await Promise.all(runs.releases);
    await starter.stopHelpers();
    runs.forgetCommands();
  }

  create(spec: SandboxSpec, acting: Acting = {}): Promise<SandboxInfo> {
    return attempt(acting, "failed", async () => {
      check("spec", spec);
      return this.infoOfNew(await this.starter.create(spec, acting));
    });
  }

  /** Starts a sandbox ahead of time. */
  warm(spec: WarmSpec = {}): Promise<WarmSandbox> {
    return attempt({}, "failed", async () => {
      check("warm", spec);
      const waiting = await this.starter.warm(spec);
      const claim: WarmSandbox["claim"] = (more = {}, acting = {}) =>
        attempt(acting, "failed", async () => {
          check("claim", more);
          return this.infoOfNew(await waiting.claim(more, acting));
        });
      return { claim, discard: waiting.discard };
    });
  }

  /**
   * Goes on with a run whose supervisor is gone, from its `takeoverFiles` in the state folder. If that fails, the link
   * is dropped. After the code `conflict` it never will work, and `giveUp` is what is left.
   */
  resume(id: string, worker: Worker): Promise<SandboxInfo> {
    return attempt({}, "failed", async () => this.infoOfNew(await this.starter.resume(id, worker)));
  }

  /** Lets go of a sandbox in a Pod without ending its run. Its commands end, and its worker dials again. */
  async handOver(id: string, { evenIfEnding = false } = {}): Promise<void> {
    const sandbox = this.runs.live.get(id);
    if (sandbox && (evenIfEnding || (!sandbox.isFinishing && !sandbox.run.isStopping)))
      sandbox.run.parts.pod?.handOver();
    if (sandbox?.run.parts.pod) await sandbox.released;
  }

  /** Whether a sandbox of this driver's is being stopped in good order, or has been. */
  isEnding(id: string): boolean {
    const run = this.runs.live.get(id)?.run;
    return run ? run.isStopping : this.runs.store.read(id)?.end !== undefined;
  }

  /** Ends the record of a run whose supervisor is gone, and whose worker will not come back. */
  giveUp(id: string, why: string): Promise<void> {
    return attempt({}, "failed", async () => (await import("../../run/pod/resume.ts")).giveUpRun(this.host, id, why));
  }

  /** Resolves once a sandbox that this driver started has ended, and at once for any other. */
  async whenEnded(id: string): Promise<void> {
    await this.runs.live.get(id)?.ended;
  }

  get(id: string, acting: Acting = {}): Promise<SandboxInfo> {
    return attempt(acting, "failed", () => this.runs.infoOf(this.runs.find(id)));
  }

  list(options: Acting & { removed?: boolean } = {}): Promise<SandboxInfo[]> {
    const { store } = this.runs;
    return attempt(options, "failed", () =>
      store
        .list()
        .flatMap((run) =>
          run.removed && !options.removed ? [] : this.runs.infoOf({ run, folder: store.folderOf(run.id) }),
        ),
    );
  }

  update(id: string, update: SandboxUpdate, acting: Acting = {}): Promise<string[]> {
    return attempt(acting, "invalid", () => {
      check("update", update);
      const { cwd: folder } = this.host;
      const checked = { ...update, policy: update.policy && inlineSource(update.policy, folder).document };
      return this.runs.ask(id, { ask: "update", update: checked, folder, user: this.userOf(acting) }, acting.signal);
    });
  }

  stop(id: string, acting: Acting = {}): Promise<SandboxInfo> {
    return attempt(acting, "failed", async () => this.runs.infoOf(await this.stopped(this.runs.find(id))));
  }

  remove(id: string, acting: Acting = {}): Promise<void> {
    return attempt(acting, "failed", async () => {
      const selected = await this.stopped(this.runs.find(id));
      await removeRun(this.host, selected, { force: true });
      this.runs.forgetCommands(selected.run.id);
    });
  }

  startCommand(id: string, spec: CommandSpec, acting: Acting = {}): Promise<CommandInfo> {
    return attempt(acting, "failed", () => {
      check("command", spec);
      checkCommandSize("args", [
        spec.cmd,
        ...(spec.args ?? []),
        ...Object.entries(spec.env ?? {}).map((pair) => pair.join("=")),
      ]);
      return this.runs.ask(id, { ask: "start", spec, user: this.userOf(acting) }, acting.signal);
    });
  }

  getCommand(id: string, command: string, options: Acting & { wait?: boolean } = {}): Promise<CommandInfo> {
    const { wait, signal } = options;
    return attempt(options, "failed", () =>
      this.runs.askCommand(this.runs.find(id), { ask: "command", command, wait }, signal),
    );
  }

  output(id: string, command: string, { signal }: Acting = {}): AsyncIterable<OutputChunk> {
    return typedStream(streams.commandOutput(this.runs, id, command, signal), (error) =>
      typed(error, "failed", signal),
    );
  }

  writeStdin(id: string, command: string, data: Uint8Array, options: Acting & { end?: boolean } = {}): Promise<void> {
    return attempt(options, "failed", () => streams.writeStdin(this.runs, id, command, data, options));
  }

  kill(id: string, command: string, signal: NodeJS.Signals, acting: Acting = {}): Promise<void> {
    return attempt(acting, "failed", async () => {
      check("signal", { signal });
      await this.runs.askCommand(this.runs.find(id), { ask: "kill", command, signal }, acting.signal);
    });
  }

  writeFile(
    id: string,
    path: string,
    content: Uint8Array | AsyncIterable<Uint8Array>,
    options: Acting & { mode?: number } = {},
  ): Promise<void> {
    const request = { path, mode: options.mode, user: this.userOf(options) };
    return this.onFile(request, options, () =>
      streams.writeFile(this.runs, this.runs.find(id), request, content, options.signal),
    );
  }

  readFile(id: string, path: string, acting: Acting = {}): Promise<AsyncIterable<Uint8Array> | undefined> {
    const [request, { signal }] = [{ path, user: this.userOf(acting) }, acting];
    return this.onFile(request, acting, () =>
      streams.readFile(this.runs, this.runs.find(id), request, signal).then(
        (content) => typedStream(content, (error) => typedForFile(error, signal)),
        (error: unknown) =>
          ["ENOENT", "ENOTDIR"].includes(errorCode(error) ?? "") ? undefined : Promise.reject(error),
      ),
    );
  }

  async mkDir(id: string, path: string, acting: Acting = {}): Promise<void> {
    const request = { path, user: this.userOf(acting) };
    await this.onFile(request, acting, () => this.runs.ask(id, { ask: "mkdir", ...request }, acting.signal));
  }

  dial(id: string, port: number, acting: Acting = {}): Promise<Duplex> {
    return attempt(acting, "failed", () => {
      check("port", { port });
      return streams.dial(this.runs, this.runs.find(id), port, acting.signal);
    });
  }

  snapshot(id: string, acting: Acting = {}): Promise<SnapshotInfo> {
    return attempt(acting, "failed", () => takeSnapshot(this.host, this.runs.find(id)));
  }

  snapshots(acting: Acting = {}): Promise<SnapshotInfo[]> {
    return attempt(acting, "failed", () => listSnapshots(this.host));
  }

  removeSnapshot(snapshot: string, acting: Acting = {}): Promise<void> {
    return attempt(acting, "failed", () => removeSnapshot(this.host, snapshot));
  }

  async *events(id: string, query: EventQuery = {}): AsyncIterable<RecordedEvent> {
    check("events", query);
    yield* typedStream(streams.events(this.runs, id, query), (error) => typed(error, "failed", query.signal));
  }

  approvals(id?: string, acting: Acting = {}): Promise<PendingApproval[]> {
    return attempt(acting, "failed", () =>
      id === undefined ? allApprovals(this.runs) : approvalsOf(this.runs, id, acting.signal),
    );
  }

  answer(approval: string, given: Omit<Answer, "by">, acting: Acting = {}): Promise<void> {
    return attempt(acting, "failed", async () => {
      check("answer", given);
      const answer = { answer: given.answer, scope: given.scope, by: this.userOf(acting) };
      await answerApproval(this.runs, approval, answer);
    });
  }

  beginTool(id: string, given: ToolRequest, acting: Acting = {}): Promise<{ call: string; decision: Decision }> {
    return attempt(acting, "failed", () => {
      check("tool", given);
      const request = { tool: given.tool, arguments: toolArguments(given.arguments) };
      return this.runs.ask(id, { ask: "beginTool", request }, acting.signal);
    });
  }

  endTool(id: string, call: string, outcome: ToolOutcome, acting: Acting = {}): Promise<void> {
    return attempt(acting, "failed", async () => {
      check("outcome", outcome);
      await this.runs.ask(id, { ask: "endTool", call, outcome }, acting.signal);
    });
  }

  grants(id: string, acting: Acting = {}): Promise<GrantStatus[]> {
    return attempt(acting, "failed", async () => {
      const selected = this.runs.find(id);
      return (
        (await this.runs.askIfRunning(selected, { ask: "grants" }, acting.signal)) ??
        recordedGrants(readEvents(selected))
      );
    });
  }

  delegate(id: string, request: DelegationRequest, acting: Acting = {}): Promise<Delegation> {
    return attempt(acting, "invalid", () => {
      check("delegation", request);
      return this.runs.ask(id, { ask: "delegate", request, user: this.userOf(acting) }, acting.signal);
    });
  }

  revoke(id: string, grant: string, acting: Acting = {}): Promise<string[]> {
    return attempt(acting, "failed", () =>
      this.runs.ask(id, { ask: "revoke", grant, user: this.userOf(acting) }, acting.signal),
    );
  }

  changes(id: string, options: Acting & DiffOptions = {}): Promise<ListedChange[]> {
    return attempt(options, "conflict", async () => listChanges((await this.refreshed(id, options)).folder, options));
  }

  async *diff(id: string, options: Acting & DiffOptions = {}): AsyncIterable<Uint8Array> {
    const { folder } = await attempt(options, "conflict", () => this.refreshed(id, options));
    yield* typedStream(diffChanges(folder, options), (error) => typed(error, "conflict", options.signal));
  }

  apply(id: string, options: Acting & Omit<ApplyOptions, "beforeEffect"> = {}): Promise<ApplyResult> {
    return attempt(options, "conflict", async () => {
      const selected = await this.refreshed(id, options);
      await recoverApplies(this.host.stateDir);
      const { applyChanges } = await import("../../workspace/apply.ts");
      return withRecordedEffect(this.host, selected, { type: "workspace.apply", user: options.user }, (beforeEffect) =>
        applyChanges(selected.folder, { ...options, beforeEffect }),
      );
    });
  }

  undo(id: string, acting: Acting = {}): Promise<UndoResult> {
    return attempt(acting, "conflict", async () => {
      const selected = this.runs.find(id);
      await recoverApplies(this.host.stateDir);
      const { undoApply } = await import("../../workspace/undo.ts");
      return withRecordedEffect(this.host, selected, { type: "workspace.undo", user: acting.user }, (beforeEffect) =>
        undoApply(selected.folder, { beforeEffect }),
      );
    });
  }

  report(id: string, acting: Acting = {}): Promise<Report> {
    return attempt(acting, "failed", async () => {
      const selected = this.runs.find(id);
      await this.runs.live.get(selected.run.id)?.run.parts.findings.caughtUp();
      const earlier = await (await import("../../run/report.ts")).reportChain(this.host, selected);
      return { ...(earlier.pop() as Report), earlier };
    });
  }

  receipt(id: string, acting: Acting = {}): Promise<Envelope> {
    return attempt(acting, "conflict", async () => {
      const { issueReceipt } = await import("../../run/receipt.ts");
      return (await issueReceipt(this.host, this.runs.find(id))).envelope;
    });
  }

  private userOf({ user }: Acting): string {
    return user ?? this.host.user;
  }

  private infoOfNew({ run: { parts } }: LiveSandbox): SandboxInfo {
    return {
      ...this.runs.infoOf({ run: parts.info, folder: parts.folder }),
      ...(parts.plan.notes.length > 0 && { notes: [...parts.plan.notes] }),
    };
  }

  /** Resolves to the run as it is afterwards. */
  private async stopped(selected: SelectedRun): Promise<SelectedRun> {
    const { id } = selected.run;
    const sandbox = this.runs.live.get(id);
    sandbox?.run.stop("stopped");
    if (!sandbox) await stopRun(this.host, selected).then(() => discardIfEphemeral(selected));
    const failure = await sandbox?.ended;
    if (failure) throw new SandboxError("failed", `Sandbox ${id} has stopped, but not in good order: ${failure}`);
    return this.runs.find(id);
  }

  private async refreshed(id: string, options: { paths?: string[] }): Promise<SelectedRun> {
    check("paths", options);
    const selected = this.runs.find(id);
    if (!(await this.runs.askIfRunning(selected, { ask: "export" }))) await refreshChanges(this.host, selected);
    return selected;
  }

  private async onFile<T>(request: object, { signal }: Acting, work: () => Promise<T>): Promise<T> {
    try {
      check("file", request);
      return await work();
    } catch (error) {
      throw typedForFile(error, signal);
    }
  }
}
