import { isWithin, realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { ApprovalPolicy, Policy } from "../../core/policy.ts";
import type { PolicySource } from "../document.ts";
import { type EffectivePolicy, effectivePolicy } from "../effective.ts";
import { mountPath } from "../mounts.ts";
import type { PolicyRequest } from "../request.ts";
import { Bounds } from "./bounds.ts";
import { boundedCapabilities } from "./capabilities.ts";
import { boundedVm, checkImage, demandedRequest } from "./isolation.ts";
import { boundedServers } from "./mcp.ts";
import { boundedNetwork, refuseAnyNetwork } from "./network.ts";
import { boundedObserve } from "./observe.ts";
import type { Ceiling } from "./read.ts";

/** The effective policy of a run under each of the ceilings: a tenant's, and then the administrator's. */
export async function boundedPolicy(
  ceilings: Ceiling[],
  source: PolicySource | undefined,
  request: PolicyRequest,
  projectRoot: string,
  host: HostContext,
): Promise<EffectivePolicy> {
  const all = ceilings.map((ceiling) => new Bounds(ceiling, source));
  const demanded = all.reduce((asked, bounds) => demandedRequest(bounds, asked), request);
  const { policy, notes, ...tools } = await effectivePolicy(source, demanded, projectRoot, host);
  const bounded = all.reduce((asked, bounds) => under(bounds, asked, request, host), policy);
  return { ...tools, policy: bounded, notes: [...notes, ...all.flatMap((bounds) => bounds.notes)] };
}

function under(bounds: Bounds, policy: Policy, request: PolicyRequest, host: HostContext): Policy {
  const { ceiling } = bounds;
  const most = ceiling.policy;
  const isText = most.profile === "text";
  if (isText) {
    if (policy.capabilities?.[0]) bounds.refuse(policy.capabilities[0].rule, "any network: it sets the text profile");
    refuseAnyNetwork(bounds, policy.network);
  }
  checkLists(bounds, policy, host);
  checkImage(bounds, policy, request);
  const { capabilities: asked = [], ...rest } = policy;
  const capabilities = boundedCapabilities(bounds, asked, host.home);
  const renamed = (name: string): string => capabilities[asked.findIndex((one) => one.name === name)]?.name ?? name;
  const mcp = boundedServers(bounds, policy);
  const sensitive = [policy, most].flatMap(({ workspace }) => workspace.sensitive ?? []);
  return {
    ...rest,
    ...(policy.vm && { vm: boundedVm(bounds, policy.vm) }),
    ...(capabilities.length > 0 && { capabilities }),
    ...(policy.agent && { agent: { ...policy.agent, models: policy.agent.models.map(renamed) } }),
    ...(mcp.length > 0 && { mcp }),
    profile: isText ? "text" : policy.profile,
    limits: bounds.lowered("limits", policy.limits, most.limits),
    workspace: {
      readOnly: isText || policy.workspace.readOnly,
      // `show` takes back only a default, never an entry of `hide`.
      hide: [...policy.workspace.hide, ...most.workspace.hide],
      show: policy.workspace.show,
      protect: [...policy.workspace.protect, ...most.workspace.protect],
      ...(sensitive.length > 0 && { sensitive }),
    },
    network: boundedNetwork(bounds, policy.network),
    rules: [...most.rules, ...policy.rules],
    approvals: boundedApprovals(bounds, policy.approvals),
    ...((most.observe || policy.observe) && { observe: boundedObserve(bounds, policy) }),
  };
}

function checkLists(bounds: Bounds, policy: Policy, host: HostContext): void {
  const { ceiling, source } = bounds;
  const { pass_env: passable, mounts, workspace } = ceiling.document;
  for (const name of policy.passEnv) {
    const index = source?.document.pass_env?.indexOf(name) ?? -1;
    const flag = policy.agent?.passEnv.includes(name) ? `agent ${policy.agent.name}` : "--env";
    if (passable && !passable.includes(name)) bounds.refuse(index < 0 ? flag : `pass_env[${index}]`, `passing ${name}`);
  }
  for (const [index, pattern] of policy.workspace.show.entries()) {
    if (workspace?.show && !workspace.show.includes(pattern))
      bounds.refuse(`workspace.show[${index}]`, `showing ${pattern}`);
  }
  if (!mounts || !source) return;
  const folders = ceiling.policy.mounts.map(realOrSame);
  for (const [index, entry] of (source.document.mounts ?? []).entries()) {
    const real = realOrSame(mountPath(entry, source, host.home));
    if (!folders.some((folder) => isWithin(real, folder))) bounds.refuse(`mounts[${index}]`, `showing ${real}`);
  }
}

function boundedApprovals(bounds: Bounds, asked: ApprovalPolicy): ApprovalPolicy {
  const { document, policy } = bounds.ceiling;
  const { timeout, webhook } = policy.approvals;
  // A webhook is told what the sandbox asked for, and does not pass the gateway.
  const isFixed = webhook !== undefined || document.network?.allow !== undefined || policy.profile === "text";
  if (isFixed && asked.webhook !== undefined && asked.webhook !== webhook)
    bounds.refuse("approvals.webhook", "this webhook");
  const written = bounds.source?.document.approvals?.timeout === undefined ? {} : { timeout: asked.timeout };
  const limited = document.approvals?.timeout === undefined ? {} : bounds.lowered("approvals", written, { timeout });
  return { ...asked, ...limited, ...(webhook && { webhook }) };
}
