import type { Action } from "../core/decision.ts";
import { shellWord } from "../core/text.ts";
import type { Ask } from "../policy/approvals/desk.ts";

/** All of an action, since that is what an approval covers. */
function exactly(action: Action): string {
  switch (action.on) {
    case "connect":
      return `connect to ${action.host}:${action.port}`;
    case "http":
      return `${action.method} ${action.scheme}://${action.host}:${action.port}${action.path}${action.query && `?${action.query}`}`;
    case "exec":
      return `run ${[action.program, ...action.args].map(shellWord).join(" ")} in ${shellWord(action.cwd)}`;
    default:
      return JSON.stringify(action);
  }
}

/** Unescaped. An action longer than `most` is cut, and `isWhole` is then false. */
export function askLines(ask: Ask, most: number = Infinity): { lines: string[]; isWhole: boolean } {
  const text = exactly(ask.action);
  const isWhole = text.length <= most;
  const copies = ask.waiting > 1 ? ` (${ask.waiting} identical actions wait)` : "";
  const shown = isWhole ? text : `${text.slice(0, most)}… (cordon approvals shows the rest)`;
  return { lines: [`ask ${ask.id}: ${shown}${copies}`, `  ${ask.rule}: ${ask.reason}`], isWhole };
}
