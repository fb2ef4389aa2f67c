import { dirname } from "node:path";
import type { Capability } from "../core/capability.ts";
import { CordonError } from "../core/errors.ts";
import type { Policy } from "../core/policy.ts";
import { judgesPrograms } from "../core/policy.ts";
import { inlineSource } from "../policy/inline.ts";
import { liveChanges } from "../policy/live.ts";
import { type LoadedPolicy, loadPolicy, type PolicyRequest } from "../policy/load.ts";
import { placed, refusal } from "../policy/problems.ts";
import type { PolicyDocument } from "../policy/schema.ts";
import type { RunParts } from "./start.ts";

const START_ANOTHER = "Fork the sandbox with that policy.";

/** Applies to a live sandbox. */
export interface LiveUpdate {
  /** Each of `network`, `rules` and `approvals` that is given replaces the sandbox's. No other key can change. */
  policy?: PolicyDocument;
  /** As `cordon allow` takes them. */
  allow?: string[];
  /** More capabilities, as a policy has them. */
  grant?: PolicyDocument["capabilities"];
  /** Milliseconds. */
  extendTimeout?: number;
}

export interface CheckedUpdate {
  request: PolicyRequest;
  loaded: LoadedPolicy;
  granted: Capability[];
  /** The new time limit, counted from the run's start. */
  time?: number;
  extendTime(): void;
  notes: string[];
}

/** Loads the policy that an update asks for, under the ceiling, and refuses what a live run cannot take. */
export async function checkUpdate(
  parts: RunParts,
  current: Policy,
  update: LiveUpdate,
  folder: string,
): Promise<CheckedUpdate> {
  const { plan, host, info, store, watchdog, enforced } = parts;
  const { written } = plan;
  const before = written?.document ?? {};
  const { policy: given = {}, grant = {}, extendTimeout } = update;
  const requestFor = (document: PolicyDocument): PolicyRequest => ({
    ...plan.request,
    ...(given.network && { allow: undefined }),
    ...(current.limits.time && { timeout: `${current.limits.time + (extendTimeout ?? 0)}ms` }),
    inline: inlineSource(document, written ? dirname(written.path) : folder),
  });

  const taken = Object.keys(grant).find((name) => current.capabilities?.some((one) => one.name === name));
  if (taken !== undefined) {
    const options = { remedy: "Choose another name.", place: `grant.${taken}`, code: "conflict" };
    throw new CordonError(`The sandbox has, or had, a capability named ${taken}.`, options);
  }
  if (given.limits?.time !== undefined && given.limits.time !== before.limits?.time)
    throw placed("policy.limits.time", refusal("This is fixed when a sandbox starts.", "Use extendTimeout."));
  const publish = given.network?.publish ?? before.network?.publish;
  const document = { ...before, ...given, ...(given.network && { network: { ...given.network, publish } }) };
  const inForce = Object.fromEntries(
    Object.entries(before.capabilities ?? {}).filter(([name]) =>
      current.capabilities?.some((one) => one.name === name),
    ),
  );
  const all = { ...inForce, ...given.capabilities, ...grant };
  let request: PolicyRequest;
  let loaded: LoadedPolicy;
  try {
    request = requestFor({ ...document, capabilities: Object.keys(all).length > 0 ? all : undefined });
    loaded = await loadPolicy(request, plan.settingsRoot, host);
  } catch (error) {
    throw aboutGrant(error, Object.keys(grant));
  }
  const granted = (loaded.policy.capabilities ?? []).filter(({ name }) => Object.hasOwn(grant, name));
  const { time } = loaded.policy.limits;
  const expected = {
    ...current,
    limits: { ...current.limits, time },
    capabilities: [...(current.capabilities ?? []), ...granted],
  };
  refuseFixedKeys(expected, loaded.policy, update, plan.policy);

  const notes: string[] = [];
  if (extendTimeout && time === undefined) notes.push("The sandbox has no time limit to extend.");
  else if (extendTimeout && time !== (current.limits.time ?? 0) + extendTimeout)
    notes.push("The administrator's ceiling holds the time limit lower than was asked.");
  return {
    request,
    loaded,
    granted,
    notes,
    time: extendTimeout && time !== current.limits.time ? time : undefined,
    extendTime(): void {
      if (time === undefined) return;
      watchdog.setTime?.(time);
      enforced.limits.time = { value: time, by: "supervisor" };
      store.save(Object.assign(info, { expiresAt: new Date(Date.parse(info.startedAt) + time).toISOString() }));
    },
  };
}

function refuseFixedKeys(
  expected: Policy,
  wanted: Policy,
  { policy: given = {}, grant }: LiveUpdate,
  first: Policy,
): void {
  if (given.rules && judgesPrograms(wanted) && !judgesPrograms(first))
    throw placed("policy.rules", refusal("A sandbox that began with no exec rule cannot take one.", START_ANOTHER));
  for (const key of liveChanges(expected, wanted).needsRestart) {
    if (Object.hasOwn(given, key.split(".")[0] ?? ""))
      throw placed(`policy.${key}`, refusal("This is fixed when a sandbox starts.", START_ANOTHER));
    if (grant && key.startsWith("workspace."))
      throw placed(
        "grant",
        refusal("Its credential lies in the project, which the sandbox already sees.", START_ANOTHER),
      );
  }
}

/** A fault in a new capability is named where the caller wrote it. */
function aboutGrant(error: unknown, names: string[]): unknown {
  if (!(error instanceof CordonError) || !error.place) return error;
  const { message, remedy, place } = error;
  if (!names.some((name) => place.startsWith(`policy.capabilities.${name}`))) return error;
  const renamed = (text: string): string => text.replace("policy.capabilities", "grant");
  return new CordonError(renamed(message), { remedy, place: renamed(place) });
}
