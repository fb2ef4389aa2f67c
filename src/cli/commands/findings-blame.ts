import { resolve } from "node:path";
import { type Blame, blameIn, touchLines } from "../../audit/blame.ts";
import { isWithin } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { counted, printable } from "../../core/text.ts";
import { chainOf } from "../../run/report.ts";
import { selectRun } from "../../run/select.ts";
import { printInTurn, safeJson, say } from "../output.ts";
import { eventsOf } from "./record-read.ts";

export async function blame(
  host: HostContext,
  reference: string,
  given: string,
  options: { json?: boolean },
): Promise<void> {
  const selected = selectRun(host, reference);
  const { project } = selected.run;
  const path = resolve(isWithin(host.cwd, project) ? host.cwd : project, given);
  const chain = chainOf(host, selected);
  const blames: Blame[] = [];
  for (const one of chain.runs) blames.push(await blameIn(eventsOf(one), one.run.id, path));

  const touches = blames.flatMap((one) => one.touches);
  const lines = blames.flatMap((one) => one.touches.flatMap((touch) => touchLines(touch, one.folders)));
  const listing = touches.map((touch) => ({ id: `${touch.run}:${touch.seq}`, ...touch }));
  if (options.json) await printInTurn(safeJson(listing, 2));
  else if (lines.length > 0) await printInTurn(lines.map(printable).join("\n"));

  const omitted = blames.reduce((sum, one) => sum + one.omitted, 0);
  if (omitted > 0) say(`Not shown: ${counted(omitted, "earlier change")}. See: cordon log --type file`);
  say(...(chain.gap ? [chain.gap] : []), ...blames.flatMap(({ gaps }) => gaps));
  if (touches.length > 0) return;
  say(`The record has no change to ${path}.`);
  process.exitCode ||= 1;
}
