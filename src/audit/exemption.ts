import type { Action, ExecAction } from "../core/decision.ts";
import { pathReadings } from "../core/http-path.ts";
import type { Rule } from "../core/policy.ts";

const MAX_EXEMPTION_LENGTH = 600;

/** The readings of a command that rules are tried on. */
export type ReadExec = (action: ExecAction) => ExecAction[];

/** The `when` line that lets this action past a rule, and leaves the rest of the rule as it is. */
export function exemptionLine(rule: Rule, action: Action, readExec: ReadExec): string | undefined {
  const exempt = conditionFor(action, readExec);
  if (exempt === undefined || exempt.length > MAX_EXEMPTION_LENGTH) return undefined;
  // A comment at the end of the condition would swallow the parenthesis.
  const rest = rule.when === undefined ? "" : ` && (${rule.when.trim()}${rule.when.includes("//") ? "\n" : ""})`;
  return `when: ${JSON.stringify(`!(${exempt})${rest}`)}`;
}

function conditionFor(action: Action, readExec: ReadExec): string | undefined {
  switch (action.on) {
    case "connect":
      return `action.host == ${quoted(action.host)} && action.port == ${action.port}`;
    case "http": {
      const paths = (pathReadings(action.path) ?? [action.path]).map(quoted).join(", ");
      const request = `action.method == ${quoted(action.method)} && action.path in [${paths}]`;
      return `action.host == ${quoted(action.host)} && action.port == ${action.port} && ${request}`;
    }
    case "exec":
      return readExec(action)
        .map(({ program, args }) => `action.argv == [${[program, ...args].map(quoted).join(", ")}]`)
        .join(" || ");
    default:
      return undefined;
  }
}

/** A CEL string that stays one, whatever the workload put in it. */
function quoted(text: string): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `'${text.replace(/['\\\p{Cc}]/gu, escaped)}'`;
}
