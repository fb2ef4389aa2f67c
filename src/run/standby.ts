import { type Deferred, deferred } from "../core/deferred.ts";
import { CordonError } from "../core/errors.ts";
import type { Policy } from "../core/policy.ts";
import { loadPolicy } from "../policy/load.ts";
import type { Container } from "../sandbox/sandbox.ts";
import { planWorkspace, type WorkspacePlan } from "../workspace/plan.ts";
import { checkName } from "./names.ts";
import type { RunRequest } from "./plan.ts";
import type { Basics } from "./start.ts";
import { timesOf } from "./store.ts";

/** What is settled only once a run has an owner. Of `policy`, only `env` and `timeout` may differ from the start's. */
export type Claim = Pick<RunRequest, "name" | "user" | "tags" | "policy">;

/** The sandbox has failed, or a run that started now would be given another policy or view of the project. */
export class StaleSandbox extends CordonError {}

/**
 * Holds a run that is built, before its record's first line. Nothing has run in it, nothing is granted, and no clock
 * runs, so the record of a claimed run is that of one which started then.
 */
export class Standby {
  readonly built: Deferred<void> = deferred();
  /** Rejecting it removes all of the run. */
  readonly claim: Deferred<Claim> = deferred();

  async wait({ host, store, info, plan }: Basics, container: Container, building: Promise<unknown>[]): Promise<void> {
    await Promise.all(building);
    this.built.resolve();
    void container.ended.then(() => this.claim.reject(new StaleSandbox("The sandbox ended while it waited.")));
    const { name, user = host.user, tags, policy: request } = await this.claim.promise;
    const { policy } = await loadPolicy(request, plan.settingsRoot, host);
    const workspace = plan.own ? plan.workspace : await planWorkspace(plan.project, policy.workspace, host);
    if (fixedPart(policy, workspace) !== fixedPart(plan.policy, plan.workspace))
      throw new StaleSandbox("The policy or the project has changed.");
    if (name !== undefined) checkName(store, name);
    // The layers hold these objects already.
    Object.assign(plan.policy, { env: policy.env, limits: policy.limits });
    Object.assign(plan.env, policy.env);
    plan.request = request;
    store.save(Object.assign(info, { name, user, tags, isWarm: undefined }, timesOf(policy)));
  }
}

function fixedPart(policy: Policy, workspace: WorkspacePlan): string {
  // The MCP gateway has noted which values to redact by now.
  const env = policy.mcp ? policy.env : {};
  return JSON.stringify([{ ...policy, env, limits: { ...policy.limits, time: undefined } }, workspace]);
}
