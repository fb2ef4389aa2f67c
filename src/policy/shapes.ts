// What a schema takes, read back from it, for a message about a key that it does not.

import * as z from "zod";
import type { KeyPath } from "./document.ts";

export type Shape = z.core.JSONSchema.JSONSchema;

/** The forms that the value at a path can take. */
export function shapesAt(schema: z.ZodType, path: KeyPath): Shape[] {
  let shapes = alternatives(z.toJSONSchema(schema, { io: "input" }));
  for (const step of path) {
    shapes = shapes.flatMap(({ properties, items, additionalProperties }) =>
      alternatives(typeof step === "number" ? items : (properties?.[String(step)] ?? additionalProperties)),
    );
  }
  return shapes;
}

export function keysOf({ properties = {} }: Shape): string[] {
  return Object.keys(properties);
}

function alternatives(shape: Shape | Shape["items"]): Shape[] {
  if (typeof shape !== "object" || Array.isArray(shape)) return [];
  return (shape.anyOf ?? shape.oneOf)?.flatMap(alternatives) ?? [shape];
}
