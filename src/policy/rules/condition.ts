import type { ASTNode, ParseError, TypeCheckResult } from "@marcbachmann/cel-js";
import { CordonError, errorMessage } from "../../core/errors.ts";
import { environmentOf, FIELD_TYPES, LINEAR_MATCHES } from "./environment.ts";
import type { Fields, Kind, RunFacts } from "./fields.ts";
import { linearTimeProblem } from "./linear.ts";
import { type Screen, screenOf } from "./screen.ts";
import { childrenOf, fieldOf, fieldsReadBy, nodesOf } from "./tree.ts";

const MAX_ERROR_LENGTH = 200;

export interface Condition {
  tree: ASTNode;
  screen: Screen;
  /** The fields of `action` that it reads. */
  reads: Set<string>;
  /** Whether it holds, or why that cannot be told. Never throws. */
  test(fields: Fields, run: RunFacts): boolean | { error: string };
}

/** Throws a `CordonError` for a condition that does not parse, does not type-check or could be slow. */
export function compileCondition(kind: Kind, text: string): Condition {
  const environment = environmentOf(kind);
  const tree = parsed(() => environment.parse(text).ast);
  const problem = fieldProblem(kind, tree) ?? linearTimeProblem(tree) ?? typeProblem(environment.check(text));
  if (problem) throw new CordonError(problem);

  const evaluate = environment.parse(text);
  for (const node of nodesOf(evaluate.ast)) {
    if (node.op === "rcall" && node.args[0] === "matches") node.args[0] = LINEAR_MATCHES;
  }
  const screen = screenOf(tree);
  const test: Condition["test"] = (action, run) => {
    try {
      if (screen(action) === false) return false;
      const result: unknown = evaluate({ action, run });
      return typeof result === "boolean" ? result : { error: "its result is not true or false" };
    } catch (error) {
      return { error: summaryOf(error).slice(0, MAX_ERROR_LENGTH) };
    }
  };
  return { tree, screen, reads: fieldsReadBy(tree), test };
}

function parsed(parse: () => ASTNode): ASTNode {
  try {
    return parse();
  } catch (cause) {
    throw new CordonError(`The condition is not valid CEL${positionOf(cause)}: ${summaryOf(cause)}.`, { cause });
  }
}

function typeProblem({ valid, type, error }: TypeCheckResult): string | undefined {
  if (!valid) return `The condition does not type-check${positionOf(error)}: ${summaryOf(error)}.`;
  return type === "bool" || type === "dyn" ? undefined : `The condition gives a ${type}, not true or false.`;
}

/** The type check lets `has(action.typo)` pass. And the other checks can follow a field only where it is named. */
function fieldProblem(kind: Kind, node: ASTNode): string | undefined {
  const known = Object.keys(FIELD_TYPES[kind]);
  const field = fieldOf(node);
  if (field !== undefined) {
    return known.includes(field)
      ? undefined
      : `${kind} actions have no field "${field}". They have ${known.join(", ")}.`;
  }
  const fact = fieldOf(node, "run");
  if (fact !== undefined) return fact === "tainted" ? undefined : `run has no field "${fact}".`;
  if (node.op === "id" && (node.args === "action" || node.args === "run")) {
    return `Use ${node.args} only with a dot and a field's name, as in action.${known[0]}.`;
  }
  return childrenOf(node)
    .map((child) => fieldProblem(kind, child))
    .find(Boolean);
}

function summaryOf(error: unknown): string {
  return (error as Partial<ParseError> | undefined)?.summary ?? errorMessage(error);
}

function positionOf(error: unknown): string {
  const range = (error as Partial<ParseError> | undefined)?.range;
  return range ? ` at character ${range.start + 1}` : "";
}
