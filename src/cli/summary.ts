import type { Denial } from "../audit/denials.ts";
import type { Policy } from "../core/policy.ts";
import { counted, listed, shellWord } from "../core/text.ts";
import type { Outcome } from "../run/run.ts";
import type { RunParts } from "../run/start.ts";
import type { ChangeSummary } from "../workspace/export.ts";

const MOST_FINDINGS = 3;

/** Why a limit struck. This is said even under `--quiet`, since the exit code alone would not tell. */
export function limitLines({ denials }: Outcome): string[] {
  return denials
    .filter(({ decision }) => decision.layer === "sandbox")
    .map(({ decision }) => `${decision.reason} ${decision.remedy ?? ""}`.trim());
}

/** High findings, and what they did to the run. Under `--quiet`, only if they did something. */
export function findingLines({ findings }: Outcome, isQuiet: boolean): string[] {
  if (!findings) return [];
  const { high, response, warnings } = findings;
  const shown = isQuiet && !response ? [] : high;
  const lines = [
    ...shown
      .slice(0, MOST_FINDINGS)
      .map(
        ({ kind, message, guestEvidence }) =>
          `high finding (${kind}): ${message}${guestEvidence ? " It rests on the guest's word." : ""}`,
      ),
    shown.length > MOST_FINDINGS && `and ${counted(shown.length - MOST_FINDINGS, "more high finding")}`,
    response && `${response === "stop" ? "stopped the run" : "revoked every grant"}, as observe.on_high_finding says`,
    ...warnings,
  ];
  return lines.filter((line) => typeof line === "string");
}

/** What an agent tries by itself as it starts. A second attempt on a host can be the model's. */
function isHousekeeping({ action, count }: Denial, { agent }: Policy): boolean {
  if (!agent) return false;
  const { hosts, requests } = agent.housekeeping;
  if (action?.on === "connect") return count === 1 && hosts.includes(action.host);
  return action?.on === "capability" && agent.models.includes(action.capability) && requests.includes(action.target);
}

/** The few lines that end a run. */
export function summaryLines({ info, plan, enforced }: RunParts, outcome: Outcome, willApply: boolean): string[] {
  const { changes, storedLater = [], head } = outcome;
  const run = info.name ?? info.id;
  const refused = outcome.denials
    .filter((denial) => denial.decision.layer !== "sandbox" && !isHousekeeping(denial, plan.policy))
    .map(({ subject }) => subject);
  const unenforced = Object.entries(enforced.limits).flatMap(([name, limit]) => (limit.by === null ? [name] : []));
  const { hidden } = plan.workspace;
  const hasWork = changes !== undefined && workIn(changes).length > 0;
  const next = [
    ...(hasWork && !willApply ? [`cordon diff ${run}`, `cordon apply ${run}`] : []),
    ...((changes?.ignored || storedLater.length > 0) && !willApply ? ["cordon run --continue"] : []),
    ...(refused.length > 0 ? [`cordon why ${run}`] : []),
    ...(outcome.findings?.high.length ? [`cordon report ${run}`] : []),
  ];
  const lines = [
    `run ${info.id}${info.name ? ` (${info.name})` : ""}: ${describeChanges(changes, storedLater)}`,
    changes?.protected.length && `protected, so applied only by name: ${listed(changes.protected.map(shellWord))}`,
    changes?.skipped.length &&
      `left out: ${listed(
        changes.skipped.map(({ path, reason }) => `${path} (${reason})`),
        2,
      )}`,
    hidden.length > 0 && `hidden: ${listed(hidden)}`,
    refused.length > 0 && `refused: ${listed(refused)}`,
    unenforced.length > 0 && `not enforced here: the default limit on ${unenforced.join(" and ")} (see cordon doctor)`,
    head && `record head: ${head}`,
    next.length > 0 && `next: ${next.join(", ")}`,
  ];
  return lines.filter((line) => typeof line === "string");
}

function workIn({ added, modified, deleted, commits, branches, stashes }: ChangeSummary): string[] {
  const parts = [
    added > 0 && `${counted(added, "file")} added`,
    modified > 0 && `${counted(modified, "file")} changed`,
    deleted > 0 && `${counted(deleted, "file")} deleted`,
    commits > 0 && `${counted(commits, "commit")}${branches.length > 0 ? ` on ${listed(branches)}` : ""}`,
    commits === 0 && branches.length > 0 && `${counted(branches.length, "branch", "branches")} changed`,
    stashes && `${counted(stashes, "set")} of edits stashed inside`,
  ];
  return parts.filter((part) => typeof part === "string");
}

function describeChanges(changes: ChangeSummary | undefined, storedLater: string[]): string {
  if (!changes) return "its changes are kept, and cordon diff will try to read them again";
  const work = workIn(changes).join(", ") || "no changes";
  if (storedLater.length > 0)
    return `${work} (apart from git-ignored files, as in ${listed(storedLater.map(shellWord))})`;
  return changes.ignored > 0 ? `${work} (apart from ${counted(changes.ignored, "git-ignored file")})` : work;
}
