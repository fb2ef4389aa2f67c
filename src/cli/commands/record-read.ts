import { describeEvent, typeMatches } from "../../audit/describe.ts";
import { EVENT_FAMILIES, EVENT_TYPES } from "../../audit/event-types.ts";
import { explain, explanationLines } from "../../audit/why.ts";
import { CordonError } from "../../core/errors.ts";
import { keepHeapSmall } from "../../core/garbage.ts";
import type { HostContext } from "../../core/host-context.ts";
import { counted, printable } from "../../core/text.ts";
import { readingsOfExec } from "../../policy/rules/exec.ts";
import type { StoredEvent } from "../../record/line.ts";
import { readEvents, stateOf } from "../../run/events.ts";
import { type SelectedRun, selectRun } from "../../run/select.ts";
import { isStdoutClosed, printInTurn, safeJson, say } from "../output.ts";

export interface LogOptions {
  type?: string;
  follow?: boolean;
  json?: boolean;
}

export async function log(host: HostContext, reference: string | undefined, options: LogOptions): Promise<void> {
  if (options.type !== undefined) checkType(options.type);
  const selected = selectRun(host, reference);
  const isGrowing = (): boolean =>
    Boolean(options.follow) && !isStdoutClosed() && stateOf(host, selected) === "running";
  for await (const event of eventsOf(selected, isGrowing)) {
    if (isStdoutClosed()) return;
    if (options.type !== undefined && !typeMatches(options.type, event.type)) continue;
    await printInTurn(options.json ? safeJson(event) : printable(describeEvent(event)));
  }
  if (stateOf(host, selected) === "unfinished") sayUnfinished(selected);
}

/** A mistyped one would read as a run that did nothing of the kind. */
function checkType(wanted: string): void {
  if (EVENT_TYPES.some((type) => typeMatches(wanted, type))) return;
  const related = EVENT_TYPES.filter((type) => typeMatches(wanted.replace(/\..*/s, ""), type));
  throw new CordonError(`There is no event of type "${wanted}".`, {
    remedy: `Choose from: ${(related.length > 0 ? related : EVENT_FAMILIES).join(", ")}`,
  });
}

export async function why(
  host: HostContext,
  reference: string | undefined,
  options: { json?: boolean },
): Promise<void> {
  const selected = selectRun(host, reference);
  const state = stateOf(host, selected);
  const explanation = await explain(eventsOf(selected), readingsOfExec);
  await printInTurn(
    options.json
      ? safeJson({ id: selected.run.id, state, ...explanation }, 2)
      : explanationLines(explanation).map(printable).join("\n"),
  );
  if (state === "unfinished") sayUnfinished(selected);
}

/** A damaged line is passed over, so that the rest stays readable, and makes the command fail. */
export async function* eventsOf(selected: SelectedRun, isGrowing?: () => boolean): AsyncGenerator<StoredEvent> {
  let damaged = 0;
  let first = 0;
  const onDamaged = (line: number): void => {
    if (damaged++ === 0) first = line;
  };
  yield* readEvents(selected, { isGrowing, onDamaged, onLong: keepHeapSmall });
  if (damaged === 0) return;
  say(`Passed over ${counted(damaged, "damaged line")}, from line ${first} on. See: cordon verify ${selected.run.id}`);
  process.exitCode = 1;
}

function sayUnfinished({ run }: SelectedRun): void {
  say(`The record is unfinished: the supervisor of run ${run.id} was killed, or the machine went down.`);
}
