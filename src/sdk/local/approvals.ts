import type { Answer, Ask } from "../../policy/approvals/desk.ts";
import { waitingAsks } from "../../run/asks.ts";
import type { SelectedRun } from "../../run/select.ts";
import type { PendingApproval } from "../driver.ts";
import { noSuchAsk } from "../errors.ts";
import type { Runs } from "./runs.ts";

/** Of every live run. One that does not answer is left out. */
export async function allApprovals(runs: Runs): Promise<PendingApproval[]> {
  const all = await waitingAsks(runs.host, (selected, deadline) =>
    runs.askIfRunning(selected, { ask: "approvals" }, deadline).catch(() => undefined),
  );
  return all.map(({ selected, ask }) => pending(selected, ask));
}

export async function approvalsOf(runs: Runs, id: string, signal?: AbortSignal): Promise<PendingApproval[]> {
  const selected = runs.find(id);
  const asks = await runs.askIfRunning(selected, { ask: "approvals" }, signal);
  return (asks ?? []).map((ask) => pending(selected, ask));
}

export async function answerApproval(runs: Runs, id: string, answer: Answer): Promise<void> {
  const ask = (await allApprovals(runs)).find((one) => one.id === id);
  const isAnswered = ask && (await runs.askIfRunning(runs.find(ask.sandboxId), { ask: "answer", id, answer }));
  if (!isAnswered) throw noSuchAsk(id);
}

function pending({ run }: SelectedRun, ask: Ask): PendingApproval {
  return { ...structuredClone(ask), sandboxId: run.id };
}
