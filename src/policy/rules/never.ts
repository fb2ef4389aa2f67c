import type { ASTNode } from "@marcbachmann/cel-js";
import { canonicalHost, insideName } from "../../core/host.ts";
import { CHOICES } from "../choices.ts";
import type { Condition } from "./condition.ts";
import { conjunctsOf, fieldOf, literalOf, nodesOf } from "./tree.ts";

/** How much of a field a literal is compared with. */
type Extent = "whole" | "start" | "part";

interface Comparison {
  field: string;
  value: string | bigint | boolean;
  extent: Extent;
}

const EXTENTS = new Map<string, Extent>([
  ["startsWith", "start"],
  ["endsWith", "part"],
  ["contains", "part"],
]);

/** Why a condition, or a comparison in it, cannot do what its author meant. */
export function neverHoldsProblem({ tree, screen }: Condition): string | undefined {
  for (const { field, value, extent } of nodesOf(tree).flatMap(comparisonsIn)) {
    const cause = spellingProblem(field, String(value), extent);
    if (cause) return `action.${field} can never match '${value}': ${cause}.`;
  }
  const required = conjunctsOf(tree).flatMap((node) => (node.op === "==" ? comparisonsIn(node) : []));
  if (screen(Object.fromEntries(required.map(({ field, value }) => [field, value]))) !== false) return undefined;
  return "The condition can never hold: its parts rule each other out.";
}

/** Why a field never has this value, or this part. */
export function spellingProblem(field: string, text: string, extent: Extent = "whole"): string | undefined {
  switch (field) {
    case "host":
      return hostProblem(text, extent);
    case "port":
      return Number(text) >= 1 && Number(text) <= 65_535 ? undefined : "ports go from 1 to 65535";
    case "scheme":
      return extent !== "whole" || /^https?$/.test(text) ? undefined : "it is 'http' or 'https'";
    case "kind":
      if (extent !== "whole" || CHOICES.kind.some((kind) => kind === text)) return undefined;
      return `it is one of ${CHOICES.kind.join(", ")}`;
    case "method":
      return /^[A-Z_-]+$/.test(text) ? undefined : "a method is one word in capitals, such as 'POST'";
    case "path":
      if (/[?#]/.test(text)) return "a path ends before ? and #, and the query is in action.query";
      if (text === "*") return undefined;
      if (/\/\*/.test(text)) return "* is no wildcard here, so use startsWith() or matches()";
      return extent === "part" || text.startsWith("/") ? undefined : "a path starts with /";
    case "program":
      if (text.includes("/")) return "it is a base name, without a folder";
      return /^$|[\s*]/.test(text) ? "it is one plain name, and the arguments are in action.args" : undefined;
    case "cwd":
      if (extent === "whole" && /.\/$/.test(text)) return "it has no / at its end";
      return extent === "part" || text.startsWith("/") ? undefined : "it is an absolute path";
    default:
      return undefined;
  }
}

function hostProblem(text: string, extent: Extent): string | undefined {
  if (text.includes("*")) return "* is no wildcard here, so write action.host.endsWith('.example.com')";
  if (extent !== "whole") return /^[a-z0-9._-]*$/.test(text) ? undefined : "a host is a lower-case ASCII name alone";
  const host = canonicalHost(text);
  if (host === undefined) return "it is a name or an IPv4 address, without scheme, port or path";
  const spelled = insideName(host);
  return spelled === text ? undefined : `write '${spelled}'`;
}

function comparisonsIn(node: ASTNode): Comparison[] {
  switch (node.op) {
    case "==":
    case "!=":
      return [...compared(node.args[0], node.args[1], "whole"), ...compared(node.args[1], node.args[0], "whole")];
    case "in": {
      const [subject, list] = node.args;
      return list.op === "list" ? list.args.flatMap((item) => compared(subject, item, "whole")) : [];
    }
    case "rcall": {
      const extent = EXTENTS.get(node.args[0]);
      return extent ? compared(node.args[1], node.args[2][0], extent) : [];
    }
    default:
      return [];
  }
}

function compared(subject: ASTNode, literal: ASTNode | undefined, extent: Extent): Comparison[] {
  const isProgram = subject.op === "[]" && fieldOf(subject.args[0]) === "argv" && literalOf(subject.args[1]) === 0n;
  const field = isProgram ? "program" : fieldOf(subject);
  const value = literalOf(literal);
  return field === undefined || value === undefined ? [] : [{ field, value, extent }];
}
