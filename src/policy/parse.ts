import type * as z from "zod";
import type { CordonError } from "../core/errors.ts";
import { capabilityProblem } from "./capabilities/problems.ts";
import { choose, isChoice } from "./choices.ts";
import { decodePolicy } from "./decode.ts";

import { type KeyPath, keyName, type ParsedPolicy, type PolicySource, placeOf, quotable } from "./document.ts";
import { serverProblem } from "./mcp/problems.ts";
import { at, closest, placed, refusal, wrongVersion } from "./problems.ts";
import { KNOWN_KEYS, policySchema } from "./schema.ts";
import { readYaml } from "./yaml-tree.ts";

type Issue = z.core.$ZodIssue;

const KIND_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "keys with values",
  record: "keys with values",
};

/** Checks the shape of a policy file. Its first fault is thrown, with file, line and remedy. */
export function parsePolicy(content: Buffer, path: string): ParsedPolicy {
  const { value, lines } = readYaml(
    at(path, () => decodePolicy(content)),
    path,
  );
  return checkShape(value, { path, lines });
}

/** The same check, for a policy that is a value already. */
export function checkShape(value: unknown, source: Pick<PolicySource, "path" | "lines" | "isInline">): ParsedPolicy {
  const { lines } = source;
  const result = policySchema.safeParse(value, { reportInput: true });
  if (result.success) return { document: result.data, lines };
  // The schema lists `version` before the rest, so a newer format is named before its unknown keys are.
  const issue = innermost(rootCause(result.error.issues));
  const keys = quotable(issue.code === "unrecognized_keys" ? [...issue.path, issue.keys[0] ?? ""] : issue.path);
  // A missing key has no line of its own.
  const line = lines[keyName(keys)] ?? lines[keyName(keys.slice(0, -1))];
  const place = placeOf({ ...source, lines: line ? { [keyName(keys)]: line } : {} }, keyName(keys));
  const problem = at(
    place,
    () =>
      (keys[0] === "capabilities" && capabilityProblem(issue, keys, value)) ||
      (keys[0] === "mcp" && serverProblem(issue, keys)) ||
      explain(issue, keys),
  );
  throw placed(place, problem);
}

/** A mistyped key also shows as a missing one, which says less. */
export function rootCause(issues: Issue[]): Issue {
  const first = issues[0] as Issue;
  const parent = keyName(first.path.slice(0, -1));
  const unknown = issues.find(({ code, path }) => code === "unrecognized_keys" && keyName(path) === parent);
  return first.input === undefined && unknown ? unknown : first;
}

/** Of a union's branches, the one that got past the value's type says what is really wrong. */
export function innermost(issue: Issue): Issue {
  if (issue.code !== "invalid_union") return issue;
  const issues = issue.errors.flat();
  const inner =
    issues.find(({ code }) => code === "unrecognized_keys") ??
    issues.find(({ code, path }) => code !== "invalid_type" || path.length > 0) ??
    issues[0];
  return inner ? { ...inner, path: [...issue.path, ...inner.path] } : issue;
}

function explain(issue: Issue, keys: KeyPath): CordonError {
  const key = keys.at(-1);
  if (issue.code === "unrecognized_keys") return unknownKey(keys);
  if (issue.input === undefined) return refusal("This key is missing.", "Add it.");
  if (issue.code === "too_small" && issue.origin !== "number" && issue.origin !== "int") {
    return refusal("This is empty.", "Fill it in, or leave the key out.");
  }
  if (issue.code === "too_small") return refusal("The number is too small.", `Use at least ${issue.minimum}.`);
  if (issue.code === "too_big") return refusal("The number is too large.", `Use at most ${issue.maximum}.`);
  if (issue.code === "invalid_type") return wrongType(issue.expected, issue.input, keys);
  if (key === "version") return wrongVersion("policy", issue.input);
  if (key === "then") {
    return refusal("A rule can only deny or ask.", 'Write "then: deny" or "then: ask". To allow, use network.allow.');
  }
  if (isChoice(key)) {
    choose(key, typeof issue.input === "string" ? issue.input : JSON.stringify(issue.input));
  }
  return refusal(`${issue.message}.`, "See the format with: cordon policy schema");
}

export function wrongType(expected: string, input: unknown, keys: KeyPath): CordonError {
  const isTime = ["time", "timeout", "expires"].includes(String(keys.at(-1)));
  if (
    (isTime || keys[0] === "limits" || keys[1] === "max_sent") &&
    expected === "string" &&
    typeof input === "number"
  ) {
    return refusal(`"${input}" has no unit.`, `Add one, as in ${input}${isTime ? "m" : "MiB"}.`);
  }
  const found = Array.isArray(input) ? "array" : typeof input;
  let remedy = "See the format with: cordon policy schema";
  if (expected === "array") remedy = 'Write [a, b], or one "- item" on each line.';
  else if (expected === "string" && found !== "array") remedy = "Put the value in quotes.";
  else if (found === "string" && (expected === "number" || expected === "int"))
    remedy = "Write digits, without quotes.";
  else if (found === "string") remedy = 'Write "key: value", with a space after the colon.';
  return refusal(`Expected ${KIND_NAMES[expected] ?? expected}, but found ${KIND_NAMES[found] ?? found}.`, remedy);
}

function unknownKey(keys: KeyPath): CordonError {
  const names = keys.filter((step) => typeof step === "string");
  if (names[0] === "mcp") names[1] = "NAME";
  const key = names.at(-1) ?? "";
  if (names[0] === "rules" && /^true$/i.test(key)) {
    return refusal("Unknown key.", 'A YAML 1.1 tool has rewritten the key "on" as true. Write "on", in quotes.');
  }
  if (names[1] === "deny" && (key === "methods" || key === "paths")) {
    return refusal("A deny entry covers a whole destination.", 'To deny some requests, write a rule with "on: http".');
  }
  const siblings = KNOWN_KEYS[names.slice(0, -1).join(".")] ?? [];
  const owner = Object.keys(KNOWN_KEYS).find((parent) => KNOWN_KEYS[parent]?.includes(key));
  const meant = closest(key, siblings);
  let remedy = `The keys here are: ${siblings.join(", ")}.`;
  if (meant) remedy = `Did you mean "${meant}"?`;
  else if (owner !== undefined)
    remedy = `It belongs ${owner ? `under "${owner}"` : "at the top"}: check the indentation.`;
  return refusal("Unknown key.", remedy);
}
