import {
  ErrorCode,
  PromptSchema,
  ResourceSchema,
  ResourceTemplateSchema,
  ToolSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { isObject, type JsonObject } from "../../core/json.ts";
import { formatSize } from "../../core/units.ts";
import { LIMITS } from "../limits.ts";
import { flawIn, RpcError, sizeOf } from "../rpc.ts";
import type { Connection } from "./connection.ts";

/** By the field of the result that holds the items. */
export const LISTS = {
  tools: { method: "tools/list", feature: "tools", shape: ToolSchema },
  prompts: { method: "prompts/list", feature: "prompts", shape: PromptSchema },
  resources: { method: "resources/list", feature: "resources", shape: ResourceSchema },
  resourceTemplates: { method: "resources/templates/list", feature: "resources", shape: ResourceTemplateSchema },
} as const;

export type ListKind = keyof typeof LISTS;
export type Item = JsonObject & { name: string };

/** Reads every page, up to the limits. A malformed item is left out, since a client would refuse the whole list for it. */
export async function readList(
  connection: Connection,
  kind: ListKind,
  leftOut: (name: string, reason: string) => void,
): Promise<Item[]> {
  const { method, feature, shape } = LISTS[kind];
  const items: Item[] = [];
  if (!connection.greeting?.capabilities[feature]) return items;
  const cursors = new Set<unknown>();
  let [count, bytes] = [0, 0];
  for (let cursor: unknown; !cursors.has(cursor); ) {
    cursors.add(cursor);
    const page = await connection
      .request({ method, params: cursor === undefined ? {} : { cursor } })
      .catch(noneIfUnknown);
    for (const item of Array.isArray(page[kind]) ? page[kind] : []) {
      const size = sizeOf(item);
      const flaw = size > LIMITS.definitionBytes ? `over ${formatSize(LIMITS.definitionBytes)}` : flawIn(item, shape);
      bytes += flaw ? 0 : size;
      if (++count > LIMITS.listItems || bytes > LIMITS.listBytes) return cutShort();
      if (flaw)
        leftOut(
          isObject(item) && typeof item.name === "string" ? item.name : "",
          `Its definition is malformed (${flaw}).`,
        );
      else items.push(item);
    }
    cursor = typeof page.nextCursor === "string" && page.nextCursor !== "" ? page.nextCursor : undefined;
    if (cursor && (cursors.size >= LIMITS.listPages || String(cursor).length > LIMITS.uriLength)) return cutShort();
  }
  return items;

  function cutShort(): Item[] {
    leftOut("*", `Its list is too long. Only the first ${items.length} ${kind} are passed on.`);
    return items;
  }
}

/** Many servers with resources have no method for templates. */
function noneIfUnknown(error: unknown): JsonObject {
  if (error instanceof RpcError && error.code === ErrorCode.MethodNotFound) return {};
  throw error;
}
