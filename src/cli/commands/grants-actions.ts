import { recordedGrants } from "../../audit/grants.ts";
import type { DelegationRequest, GrantStatus } from "../../core/capability.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { isObject } from "../../core/json.ts";
import { shellWord } from "../../core/text.ts";
import { parseDuration } from "../../core/units.ts";
import { describeKeys } from "../../policy/capabilities/describe.ts";
import { at } from "../../policy/problems.ts";
import { askRun, notRunning } from "../../run/control/client.ts";
import { type SelectedRun, selectLiveRun } from "../../run/select.ts";
import { printJson, say } from "../output.ts";
import { printRows } from "../table.ts";
import { eventsOf } from "./record-read.ts";

export interface DelegateFlags {
  bounds?: string;
  expires?: string;
  uses?: string;
  json?: boolean;
}

export async function listGrants(host: HostContext, reference: string | undefined, asJson: boolean): Promise<void> {
  const selected = selectLiveRun(host, reference);
  const grants = (await askRun(host, selected, { ask: "grants" })) ?? (await recordedGrants(eventsOf(selected)));
  if (asJson) printJson(grants);
  else if (grants.length === 0) say(`run ${selected.run.name ?? selected.run.id} has no capabilities`);
  else printRows([["ID", "KIND", "STATE", "USED", "EXPIRES", "BOUNDS"], ...grants.map(rowOf)]);
}

function rowOf({ id, kind, state, used, uses, spent, expires, bounds }: GrantStatus): string[] {
  return [
    id,
    kind,
    state,
    `${used}${uses === undefined ? "" : ` of ${uses}`}${spent ? `, ${spent} spent` : ""}`,
    expires ? `${expires.slice(0, 19)}Z` : "-",
    describeKeys(bounds),
  ];
}

export async function revokeGrant(host: HostContext, reference: string, grant: string): Promise<void> {
  const selected = selectLiveRun(host, reference);
  const ended = await askRun(host, selected, { ask: "revoke", grant, user: host.user });
  if (!ended) throw hasEnded(selected);
  say(ended.length > 0 ? `revoked ${ended.join(", ")}` : `${grant} was already revoked`);
}

export async function delegateGrant(
  host: HostContext,
  reference: string,
  from: string,
  flags: DelegateFlags,
): Promise<void> {
  const request = delegationOf(from, flags);
  const selected = selectLiveRun(host, reference);
  const delegation = await askRun(host, selected, { ask: "delegate", request, user: host.user });
  if (!delegation) throw hasEnded(selected);
  if (flags.json) return printJson(delegation);
  const { id, token, env } = delegation;
  const variables = Object.entries(env).map(([name, value]) => ["env", `${name}=${shellWord(value)}`]);
  printRows([["id", id], ["token", token], ...variables]);
  say(`to run a command that holds only this grant: cordon exec --grant ${id} ${selected.run.id} -- COMMAND`);
}

function delegationOf(from: string, { bounds, expires, uses }: DelegateFlags): DelegationRequest {
  if (expires !== undefined) at("--expires", () => parseDuration(expires));
  if (uses !== undefined && !/^[1-9]\d{0,14}$/.test(uses)) {
    throw new CordonError(`--uses: "${uses}" is not a count.`, { remedy: "Write a whole number, from 1." });
  }
  return {
    from,
    expires,
    bounds: bounds === undefined ? undefined : parseBounds(bounds),
    uses: uses === undefined ? undefined : Number(uses),
  };
}

function parseBounds(text: string): Record<string, unknown> {
  const remedy = `Write the keys to narrow, as in --bounds '{"methods": ["GET"]}'.`;
  let bounds: unknown;
  try {
    bounds = JSON.parse(text);
  } catch (cause) {
    throw new CordonError(`--bounds is not valid JSON: ${errorMessage(cause)}`, { remedy, cause });
  }
  if (isObject(bounds)) return bounds;
  throw new CordonError("--bounds is not a JSON object.", { remedy });
}

function hasEnded(selected: SelectedRun): CordonError {
  const remedy = `Its grants ended with it. See them with: cordon grants ${selected.run.id}`;
  return new CordonError(notRunning(selected).message, { remedy });
}
