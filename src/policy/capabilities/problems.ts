// Faults in a capability's shape. They are explained from the kind's own schema, and never quote a credential.
import type * as z from "zod";
import { CAPABILITY_SCHEMAS } from "../../core/capabilities/index.ts";
import type { CordonError } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { CHOICES, choose } from "../choices.ts";
import type { KeyPath } from "../document.ts";
import { closest, didYouMean, refusal } from "../problems.ts";
import { keysOf, type Shape, shapesAt } from "../shapes.ts";

type Kind = keyof typeof CAPABILITY_SCHEMAS;

const SECRET_KEY = /^(token|password|secret|key|api_?key)$/i;

/** `keys` lead to the fault from the top of `document`. Undefined for a fault that any key could have. */
export function capabilityProblem(issue: z.core.$ZodIssue, keys: KeyPath, document: unknown): CordonError | undefined {
  const [, name, ...below] = keys;
  const written =
    isObject(document) && isObject(document.capabilities) ? document.capabilities[String(name)] : undefined;
  if (!isObject(written)) return undefined;
  if (written.kind === undefined) return refusal("This key is missing.", `Add one of: ${CHOICES.kind.join(", ")}.`);
  const kind = choose("kind", String(written.kind));
  const manual = `See docs/capabilities/${kind}.md.`;
  if (issue.code === "custom") return refusal(`${issue.message}.`, manual);
  if (below[0] === "credential") return wrongCredential(kind, written.credential);
  switch (issue.code) {
    case "unrecognized_keys":
      return unknownKey(kind, below);
    case "invalid_value": {
      if (issue.input === undefined) return refusal("This key is missing.", `Add one of: ${issue.values.join(", ")}.`);
      const remedy =
        didYouMean(String(issue.input), issue.values.map(String)) ?? `Use one of: ${issue.values.join(", ")}.`;
      return refusal("This is not a known value.", remedy);
    }
    case "invalid_format":
      return refusal(`${issue.message}.`, manual);
    case "invalid_key":
      return refusal(`${issue.issues[0]?.message ?? issue.message}.`, manual);
    default:
      return undefined;
  }
}

function wrongCredential(kind: Kind, written: unknown): CordonError {
  const shapes = shapesAt(CAPABILITY_SCHEMAS[kind], ["credential"]);
  const remedy = `Write one of: ${shapes.map(formOf).join(", ")}.`;
  if (written === undefined) return refusal("This key is missing.", remedy);
  if (!isObject(written)) {
    return refusal("A policy says where the credential is, and never holds it.", remedy);
  }
  const known = shapes.flatMap(keysOf);
  const meant = Object.keys(written)
    .filter((key) => !known.includes(key))
    .map((key) => closest(key, known))
    .find(Boolean);
  return refusal(
    `This is not a credential of the kind ${kind}.`,
    meant ? `Did you mean "${meant}"? ${remedy}` : remedy,
  );
}

function unknownKey(kind: Kind, below: KeyPath): CordonError {
  const key = String(below.at(-1));
  const siblings = shapesAt(CAPABILITY_SCHEMAS[kind], below.slice(0, -1)).flatMap(keysOf);
  const meant = closest(key, siblings);
  let remedy = `The keys here are: ${siblings.join(", ")}.`;
  if (SECRET_KEY.test(key)) remedy = "A policy never holds a secret. Say where it is, as in credential: { env: NAME }.";
  else if (meant) remedy = `Did you mean "${meant}"?`;
  return refusal(`Unknown key for the kind ${kind}.`, remedy);
}

function formOf({ required = [] }: Shape): string {
  const examples: Record<string, string> = {
    env: "NAME",
    file: "PATH",
    kubeconfig: "PATH",
    profile: "NAME",
    command: "[PROGRAM, ARGUMENT]",
  };
  return `{ ${required.map((key) => `${key}: ${examples[key] ?? "…"}`).join(", ")} }`;
}
