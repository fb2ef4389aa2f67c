import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { HostContext } from "../../core/host-context.ts";
import { inlineSource } from "../../policy/inline.ts";
import type { PolicyRequest } from "../../policy/request.ts";
import { sweepBases } from "../../run/bases.ts";
import { BrokerLender } from "../../run/broker/lender.ts";
import { sweepLeftovers } from "../../run/leftovers.ts";
import type { RunRequest } from "../../run/plan.ts";
import { Run } from "../../run/run.ts";
import type { SelectedRun } from "../../run/select.ts";
import { openSnapshot, sweepSnapshots } from "../../run/snapshots.ts";
import { StaleSandbox, Standby } from "../../run/standby.ts";
import type { Worker } from "../../sandbox/pod/worker.ts";
import { findProject } from "../../workspace/project.ts";
import type { Acting, SandboxSpec } from "../driver.ts";
import { invalid, SandboxError } from "../errors.ts";
import { checkCommandSize } from "./checks.ts";
import type { LiveSandbox } from "./live-sandbox.ts";
import type { LocalDriverOptions } from "./options.ts";
import { ProbeAnchor } from "./probe-anchor.ts";
import type { Runs } from "./runs.ts";

export type WarmSpec = Pick<SandboxSpec, "project" | "policy">;
export type ClaimSpec = Pick<SandboxSpec, "name" | "env" | "timeout" | "tags">;

export interface Waiting {
  claim(spec: ClaimSpec, acting: Acting): Promise<LiveSandbox>;
  discard(): Promise<void>;
}

interface Start {
  host: HostContext;
  request: RunRequest;
}

/** Turns a caller's wish into a run. */
export class Starter {
  private readonly runs: Runs;
  private readonly options: LocalDriverOptions;
  private readonly brokers: BrokerLender;
  private readonly anchor: ProbeAnchor;
  private readonly starting = new Set<Promise<unknown>>();
  private readonly standbys = new Set<Standby>();
  /** Those of sandboxes that are starting, which the store cannot tell of yet. */
  private readonly names = new Set<string>();
  private readonly closing = new AbortController();
  private swept: Promise<unknown> | undefined;

  constructor(runs: Runs, options: LocalDriverOptions) {
    this.runs = runs;
    this.options = options;
    this.anchor = new ProbeAnchor(runs.host);
    this.brokers = new BrokerLender(runs.host.isBackground);
  }

  create(spec: SandboxSpec, acting: Acting): Promise<LiveSandbox> {
    return this.underName(spec.name, acting, () => this.createNow(spec, acting));
  }

  async warm(spec: WarmSpec): Promise<Waiting> {
    const { host, request } = this.startOf(spec, {});
    const standby = new Standby();
    this.standbys.add(standby);
    const started = this.tracked(() => this.launch({ host, request: { ...request, standby } }));
    const forget = (): boolean => this.standbys.delete(standby);
    started.then(forget, forget);
    await Promise.race([standby.built.promise, started]);
    let isClaimed = false;
    return {
      claim: async (claim, acting) => {
        if (isClaimed) throw new SandboxError("conflict", "This sandbox has been claimed already.");
        const asked = { ...request, ...claimOf(claim, request.policy, acting) };
        isClaimed = true;
        const take = (): Promise<LiveSandbox> => {
          standby.claim.resolve(asked);
          return started.catch((error: unknown) =>
            error instanceof StaleSandbox ? this.launch({ host, request: asked }) : Promise.reject(error),
          );
        };
        // If the claim is refused before it reaches the sandbox, nobody will come for that any more.
        return this.underName(claim.name, acting, take).finally(() =>
          standby.claim.reject(new StaleSandbox("It was refused.")),
        );
      },
      async discard(): Promise<void> {
        standby.claim.reject(new StaleSandbox("It was discarded."));
        await started.catch(() => {});
      },
    };
  }

  resume(id: string, worker: Worker): Promise<LiveSandbox> {
    return this.tracked(async () => {
      const { pods } = this.options;
      if (!pods) throw new Error("This driver has no Pods.");
      const { resumeRun } = await import("../../run/pod/resume.ts");
      this.closing.signal.throwIfAborted();
      return this.supervise(await resumeRun(this.runs.host, id, worker, { pods, brokers: this.brokers }));
    });
  }

  /** Starts no more, and resolves once none is starting. */
  async close(): Promise<void> {
    this.closing.abort(new SandboxError("unavailable", "The driver has been closed."));
    for (const standby of this.standbys) standby.claim.reject(this.closing.signal.reason);
    await Promise.allSettled(this.starting);
  }

  /** Ends the processes that the sandboxes shared. */
  stopHelpers(): Promise<void> {
    this.brokers.close();
    return this.anchor.close();
  }

  private async createNow(spec: SandboxSpec, acting: Acting): Promise<LiveSandbox> {
    const start = this.startOf(spec, acting);
    const { source } = spec;
    if (!source || source.type === "snapshot") return this.launch(start);
    const { fetchSource } = await import("./sources.ts");
    const { base, recorded, release } = await fetchSource(source, {
      ...start,
      options: this.options,
      signals: [this.closing.signal, acting.signal],
      launch: (request) => this.launch({ host: start.host, request }),
    });
    try {
      return await this.launch({ ...start, request: { ...start.request, own: { base }, source: recorded } });
    } finally {
      release();
    }
  }

  private async launch({ host, request }: Start): Promise<LiveSandbox> {
    this.closing.signal.throwIfAborted();
    const signal = AbortSignal.any([this.closing.signal, ...(request.signal ? [request.signal] : [])]);
    return this.supervise(await Run.start(host, { ...request, pods: this.options.pods, signal }));
  }

  private supervise(run: Run): LiveSandbox {
    if (this.options.isAttended) run.parts.actions.approvers++;
    const { sensor, isolation } = run.parts.enforced;
    if (sensor === "ebpf" && isolation === "container") this.anchor.noteStart();
    return this.runs.supervise(run);
  }

  private async underName(
    name: string | undefined,
    { signal }: Acting,
    start: () => Promise<LiveSandbox>,
  ): Promise<LiveSandbox> {
    signal?.throwIfAborted();
    if (name !== undefined && this.names.has(name))
      throw new SandboxError("conflict", `A sandbox named ${name} is starting.`, { field: "name" });
    if (name !== undefined) this.names.add(name);
    const sandbox = await this.tracked(start).finally(() => name !== undefined && this.names.delete(name));
    if (!signal?.aborted) return sandbox;
    // Nobody would ever learn its id.
    sandbox.run.stop("stopped");
    await sandbox.ended;
    throw signal.reason;
  }

  private tracked(start: () => Promise<LiveSandbox>): Promise<LiveSandbox> {
    const { host, store } = this.runs;
    this.swept ??= sweepLeftovers(store)
      .then(() => [sweepBases(host.stateDir), sweepSnapshots(host)])
      // What another process left behind must not keep this one from starting.
      .catch(() => {});
    const started = this.swept.then(start).finally(() => this.starting.delete(started));
    this.starting.add(started);
    return started;
  }

  private startOf(spec: SandboxSpec, acting: Acting): Start {
    // A copy, so that a run keeps the surroundings that it started in.
    const host = { ...this.runs.host };
    const { project, source, from } = spec;
    const [, second] = (["project", "source", "from"] as const).filter((key) => spec[key] !== undefined);
    if (second) throw invalid(second, "Give only one of project, source and from.");
    const claim = claimOf(spec, policyRequestOf(spec.policy, host), acting);
    const request: RunRequest = { ...claim, argv: [], isIdle: true, brokers: this.brokers, signal: acting.signal };
    if (project !== undefined) return { host: inProject(host, project), request };
    const goingOn = ({ run }: SelectedRun, more: Partial<RunRequest>): Start => ({
      host: run.own ? host : inProject(host, run.cwd ?? run.project),
      request: { ...request, ...more },
    });
    if (from !== undefined) {
      const earlier = this.runs.find(from);
      return goingOn(earlier, { from: earlier.run.id, own: earlier.run.own });
    }
    if (source?.type === "snapshot") {
      const snapshot = openSnapshot(host, source.snapshotId);
      return goingOn(snapshot, { snapshot, source });
    }
    return { host, request: { ...request, own: { isEphemeral: true }, source: { type: "empty" } } };
  }
}

function claimOf(
  { name, tags, env = {}, timeout }: ClaimSpec,
  base: PolicyRequest,
  { user }: Acting,
): Pick<RunRequest, "name" | "tags" | "user" | "policy"> {
  const variables = Object.entries(env).map(([variable, value]) => `${variable}=${value}`);
  checkCommandSize("env", variables);
  const policy = { ...base, env: variables, timeout: timeout === undefined ? undefined : `${timeout}ms` };
  return { name, tags: tags && { ...tags }, user, policy };
}

function policyRequestOf(policy: SandboxSpec["policy"], { cwd }: HostContext): PolicyRequest {
  if (policy === undefined) return {};
  if (typeof policy !== "string") return { inline: inlineSource(policy, cwd) };
  const file = resolve(cwd, policy);
  if (policy === "" || !statSync(file, { throwIfNoEntry: false }))
    throw invalid("policy", `There is no policy at ${file}.`);
  return { file };
}

function inProject(host: HostContext, project: string): HostContext {
  const cwd = resolve(host.cwd, project);
  try {
    if (!statSync(cwd).isDirectory()) throw new Error(`${cwd} is not a folder.`);
    findProject({ cwd, home: host.home });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw invalid("project", code === "ENOENT" ? `There is no folder ${cwd}.` : message);
  }
  return { ...host, cwd, env: { ...host.env, PWD: cwd } };
}
