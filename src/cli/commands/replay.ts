import { type Replay, replayLines, replayRun } from "../../audit/replay.ts";
import type { EventBody } from "../../core/event.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { Policy } from "../../core/policy.ts";
import { printable } from "../../core/text.ts";
import { loadPolicy } from "../../policy/load.ts";
import { Checker } from "../../run/check.ts";
import { stateOf } from "../../run/events.ts";
import { selectRun } from "../../run/select.ts";
import { printInTurn, safeJson } from "../output.ts";
import type { CheckOptions } from "./check-action.ts";
import { eventsOf } from "./record-read.ts";

export interface ReplayOptions extends CheckOptions {
  policy: string;
}

export async function replay(host: HostContext, references: string[], options: ReplayOptions): Promise<void> {
  const { policy: file, profile, allow, json } = options;
  const results: (Replay & { id: string })[] = [];
  for (const selected of (references.length > 0 ? references : [undefined]).map((name) => selectRun(host, name))) {
    // Presets and mounts are read against the project, so each run gets the policy as it would have got it.
    const { policy: written } = await loadPolicy({ file, profile, allow }, selected.run.project, host);
    const policy = selected.run.agent ? await withRecordedPreset(written, eventsOf(selected)) : written;
    const result = await replayRun(eventsOf(selected), policy, new Checker(policy));
    if (stateOf(host, selected) !== "finished") result.unknown.push("The run has no end yet, or its record was cut.");
    results.push({ id: selected.run.id, ...result });
  }
  const lines = results.flatMap((result) => replayLines(result.id, result));
  await printInTurn(json ? safeJson(results, 2) : lines.map(printable).join("\n"));
}

/** An agent's preset would add to the new policy what it added to the old one. */
async function withRecordedPreset(policy: Policy, events: AsyncIterable<EventBody>): Promise<Policy> {
  for await (const event of events) {
    if (event.type !== "run.start") continue;
    const { capabilities: own = [], network } = policy;
    const { capabilities: past = [], agent } = event.policy;
    const models = own.some(({ spec }) => spec.kind === "model") ? [] : past.filter((one) => one.agent);
    const hosts = event.policy.network.allow.filter(({ rule }) => rule === `agent ${agent?.name}`);
    return {
      ...policy,
      capabilities: [...own, ...models],
      network: { ...network, allow: [...network.allow, ...hosts] },
    };
  }
  return policy;
}
