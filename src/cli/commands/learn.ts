import type { Resolve } from "../../audit/learn/entries.ts";
import { propose } from "../../audit/learn/proposal.ts";
import { proposalLines } from "../../audit/learn/yaml.ts";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { resolveAllowEntry } from "../../policy/allow.ts";
import { selectRun } from "../../run/select.ts";
import { printInTurn, safeJson } from "../output.ts";
import { eventsOf } from "./record-read.ts";

export async function learn(
  host: HostContext,
  reference: string | undefined,
  options: { json?: boolean },
): Promise<void> {
  const selected = selectRun(host, reference);
  const { id, project } = selected.run;
  const resolve: Resolve = (entry) => {
    try {
      return resolveAllowEntry(entry, "", project, host).rules;
    } catch (error) {
      if (error instanceof CordonError) return undefined;
      throw error;
    }
  };
  const proposal = await propose(eventsOf(selected), resolve);
  await printInTurn(options.json ? safeJson({ id, ...proposal }, 2) : proposalLines(id, proposal).join("\n"));
}
