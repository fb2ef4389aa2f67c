import type { Action, ExecAction } from "../core/decision.ts";
import { pathReadings } from "../core/http-path.ts";
import { REDACTED } from "../core/intent.ts";
import type { Rule } from "../core/policy.ts";

const MAX_EXEMPTION_LENGTH = 600;

/** The readings of a command that rules are tried on. */
export type ReadExec = (action: ExecAction) => ExecAction[];

/** The `when` line that lets this action past a rule, and leaves the rest of the rule as it is. */
export function exemptionLine(rule: Rule, action: Action, readExec: ReadExec): string | undefined {
  const exempt = conditionFor(action, rule.when ?? "", readExec);
  if (exempt === undefined || exempt.length > MAX_EXEMPTION_LENGTH) return undefined;
  // A comment at the end of the condition would swallow the parenthesis.
  const rest = rule.when === undefined ? "" : ` && (${rule.when.trim()}${rule.when.includes("//") ? "\n" : ""})`;
  return `when: ${JSON.stringify(`!(${exempt})${rest}`)}`;
}

/** The query, the folder and a tool's arguments are named only if the rule tells actions apart by them. */
function conditionFor(action: Action, when: string, readExec: ReadExec): string | undefined {
  switch (action.on) {
    case "connect":
      return `action.host == ${quoted(action.host)} && action.port == ${action.port}`;
    case "http": {
      const paths = (pathReadings(action.path) ?? [action.path]).map(quoted).join(", ");
      const request = `action.method == ${quoted(action.method)} && action.path in [${paths}]`;
      const query = /\bquery\b/.test(when) ? ` && action.query == ${quoted(action.query)}` : "";
      // The record does not hold all of such a query.
      if (/REDACTED|…/.test(query)) return undefined;
      return `action.host == ${quoted(action.host)} && action.port == ${action.port} && ${request}${query}`;
    }
    case "exec": {
      const commands = readExec(action)
        .map(({ program, args }) => `action.argv == [${[program, ...args].map(quoted).join(", ")}]`)
        .join(" || ");
      if (commands.includes(REDACTED)) return undefined;
      return /\bcwd\b/.test(when) ? `action.cwd == ${quoted(action.cwd)} && (${commands})` : commands;
    }
    case "capability": {
      const { capability, operation, target } = action;
      if (/REDACTED|…/.test(target)) return undefined;
      return `action.capability == ${quoted(capability)} && action.operation == ${quoted(operation)} && action.target == ${quoted(target)}`;
    }
    case "tool": {
      const read = /\barguments\b/.test(when) ? Object.entries(action.arguments) : [];
      const parts = [`action.tool == ${quoted(action.tool)}`, ...read.map(argumentCondition)];
      return parts.some((part) => part === undefined || /REDACTED|…/.test(part)) ? undefined : parts.join(" && ");
    }
  }
}

function argumentCondition([name, value]: [string, unknown]): string | undefined {
  const isPlain = typeof value === "boolean" || Number.isSafeInteger(value);
  if (typeof value !== "string" && !isPlain) return undefined;
  const literal = typeof value === "string" ? quoted(value) : String(value);
  return `${quoted(name)} in action.arguments && action.arguments[${quoted(name)}] == ${literal}`;
}

/** A CEL string that stays one, whatever the workload put in it. */
function quoted(text: string): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `'${text.replace(/['\\\p{Cc}]/gu, escaped)}'`;
}
