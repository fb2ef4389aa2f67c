import type { Policy } from "../../core/policy.ts";
import { type Fault, faultAt } from "../chain.ts";
import { hashLine, type StoredEvent } from "../line.ts";
import { type VerifyOptions, verifyRecord } from "../verify.ts";
import type { RunAccount } from "./statement.ts";

type EventOf<Type> = Extract<StoredEvent, { type: Type }>;

export function policyDigest(policy: Policy): string {
  return hashLine(JSON.stringify(policy));
}

export async function accountOf(file: string, options: VerifyOptions): Promise<RunAccount | { problem: string }> {
  const { fault, account } = await sumUp(file, options);
  return account ?? { problem: fault ? `its record is damaged: ${fault.message}` : "its record is unfinished." };
}

/** Checks a record and sums it up in one pass, so that nothing is said of lines other than those that were checked. */
export async function sumUp(file: string, options: VerifyOptions): Promise<{ fault?: Fault; account?: RunAccount }> {
  const ends: { start?: EventOf<"run.start"> & { digest: string }; end?: EventOf<"run.end"> } = {};
  const changes: RunAccount["policy"]["changes"] = [];
  const observed = { denials: 0, approvals: 0, lostEvents: 0, tainted: false };
  const count = (event: StoredEvent): void => {
    if ("decision" in event && event.decision?.effect === "deny") observed.denials++;
    if (event.type === "run.start") ends.start ??= { ...event, digest: policyDigest(event.policy) };
    else if (event.type === "run.end") ends.end ??= event;
    else if (event.type === "policy.allow") changes.push({ seq: event.seq, allow: event.entry });
    else if (event.type === "policy.reload" && event.policy)
      changes.push({ seq: event.seq, reload: policyDigest(event.policy) });
    else if (event.type === "approval.answer" && event.answer === "approve") observed.approvals++;
    else if (event.type === "sensor.lost") observed.lostEvents += event.count;
    else if (event.type === "run.taint") observed.tainted = true;
  };
  // Whoever has a key can sign events of any shape.
  let malformed: Fault | undefined;
  const visit = (event: StoredEvent): void => {
    try {
      count(event);
    } catch {
      malformed ??= faultAt(event.seq, "holds a malformed event");
    }
  };
  const { fault = malformed, events, head, signer } = await verifyRecord(file, { ...options, visit });
  const { start, end } = ends;
  if (fault || !start || !end || !signer) return { fault };
  // A guest can report any count, and a receipt holds only safe integers.
  observed.lostEvents = Math.min(observed.lostEvents, Number.MAX_SAFE_INTEGER);
  const { run: id, name, argv, user, project, commit, from, policy, enforced } = start;
  const account = {
    id,
    name,
    argv,
    user,
    project,
    commit,
    from,
    startedAt: start.time,
    endedAt: end.time,
    exitCode: end.exitCode,
    reason: end.reason,
    policy: { sha256: start.digest, effective: { ...policy }, changes },
    enforced: { ...enforced, vm: enforced?.vm && { ...enforced.vm } },
    observed,
    record: { seq: events, head, signer },
  };
  return { account };
}
