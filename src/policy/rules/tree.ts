import type { ASTNode } from "@marcbachmann/cel-js";

const LOOP_METHODS = new Set(["all", "exists", "exists_one", "filter"]);

/** `range.method(variable, body)`. */
export interface Loop {
  range: ASTNode;
  variable: string;
  body: ASTNode;
}

export function childrenOf(node: ASTNode): ASTNode[] {
  switch (node.op) {
    case "value":
    case "id":
      return [];
    case ".":
    case ".?":
      return [node.args[0]];
    case "!_":
    case "-_":
      return [node.args];
    case "call":
      return node.args[1];
    case "rcall":
      return [node.args[1], ...node.args[2]];
    case "map":
      return node.args.flat();
    default:
      return node.args;
  }
}

/** A node and everything below it. */
export function nodesOf(node: ASTNode): ASTNode[] {
  return [node, ...childrenOf(node).flatMap(nodesOf)];
}

/** `host` for `action.host`. */
export function fieldOf(node: ASTNode | undefined, variable: string = "action"): string | undefined {
  if (node?.op !== ".") return undefined;
  const [owner, name] = node.args;
  return owner.op === "id" && owner.args === variable ? name : undefined;
}

export function fieldsReadBy(tree: ASTNode): Set<string> {
  return new Set(nodesOf(tree).flatMap((node) => fieldOf(node) ?? []));
}

export function literalOf(node: ASTNode | undefined): string | bigint | boolean | undefined {
  if (node?.op !== "value") return undefined;
  const value = node.args;
  return typeof value === "string" || typeof value === "bigint" || typeof value === "boolean" ? value : undefined;
}

export function loopOf(node: ASTNode): Loop | undefined {
  if (node.op !== "rcall") return undefined;
  const [method, range, [variable, body]] = node.args;
  if (!LOOP_METHODS.has(method) || variable?.op !== "id" || !body) return undefined;
  return { range, variable: variable.args, body };
}

/** The parts of `a && b && c`. */
export function conjunctsOf(node: ASTNode): ASTNode[] {
  return node.op === "&&" ? node.args.flatMap(conjunctsOf) : [node];
}
