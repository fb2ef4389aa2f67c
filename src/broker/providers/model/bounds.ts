import type { ModelSpec } from "../../../core/capabilities/model.ts";
import { wildcardMatches } from "../../../core/glob.ts";
import { Refusal } from "../../refusal.ts";
import type { Demands } from "./demands.ts";

/** The first thing that a request needs and a grant does not give. */
export function checkDemands({ models, serverTools, extraFields }: Demands, spec: ModelSpec): Refusal | undefined {
  const model = [...models].find(
    (name) => spec.models && !spec.models.some((pattern) => wildcardMatches(pattern, name)),
  );
  if (model) return new Refusal("models", `The model ${model} is not among ${spec.models?.join(", ")}.`);
  const tool = [...serverTools].find((name) => !spec.server_tools?.includes(name));
  if (tool) {
    return new Refusal(
      "server_tools",
      `This request needs ${tool}, which would run at the vendor, outside the sandbox.`,
      `To allow that, add ${tool} to the capability's server_tools.`,
    );
  }
  const field = [...extraFields].find((name) => !spec.extra_fields?.includes(name));
  if (!field) return undefined;
  return new Refusal(
    "extra_fields",
    `This request has the field ${field}, whose effect Cordon does not know.`,
    `To pass it on unchecked, add ${field} to the capability's extra_fields.`,
  );
}
