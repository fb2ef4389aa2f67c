import type * as z from "zod";
import { CordonError } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { decodePolicy } from "../../policy/decode.ts";
import { type KeyPath, keyName, placeOf } from "../../policy/document.ts";
import { checkShape, innermost, rootCause, wrongType } from "../../policy/parse.ts";
import { at, didYouMean, placed, refusal, wrongVersion } from "../../policy/problems.ts";
import { readNamedFile } from "../../policy/read-file.ts";
import { keysOf, shapesAt } from "../../policy/shapes.ts";
import { readYaml } from "../../policy/yaml-tree.ts";
import { type ConfigDocument, configSchema } from "./schema.ts";

const TIMES = ["idle", "retention", "shutdown", "header_time", "request_time", "lease", "takeover"];
const SERVER: Format<ConfigDocument> = { schema: configSchema, command: "cordon serve" };

/** A kind of configuration, and the command that reads it. */
export interface Format<Document> {
  schema: z.ZodType<Document>;
  command: string;
}

export interface ConfigSource<Document = ConfigDocument> {
  /** Absolute. */
  path: string;
  document: Document;
  lines: Record<string, number>;
}

/** Checks the shape of a server's configuration. Its first fault is thrown, with file, line and remedy. */
export function readConfig(path: string): ConfigSource {
  return parseConfig(contentOf(path), path);
}

export function readDocument<Document>(path: string, format: Format<Document>): ConfigSource<Document> {
  return parseDocument(contentOf(path), path, format);
}

export function parseConfig(content: Buffer, path: string): ConfigSource {
  return parseDocument(content, path, SERVER);
}

function parseDocument<Document>(content: Buffer, path: string, format: Format<Document>): ConfigSource<Document> {
  const { value, lines } = readYaml(
    at(path, () => decodePolicy(content)),
    path,
  );
  const result = format.schema.safeParse(value, { reportInput: true });
  if (result.success) return { path, document: result.data, lines };
  const issue = innermost(rootCause(result.error.issues));
  const keys = issue.code === "unrecognized_keys" ? [...issue.path, issue.keys[0] ?? ""] : issue.path;
  // These two are a policy's own, and its errors never quote a credential.
  if (isObject(value) && (keys[0] === "capabilities" || keys[0] === "mcp"))
    checkShape({ [keys[0]]: value[keys[0]] }, { path, lines });
  const key = keyName(keys);
  const line = lines[key] ?? lines[keyName(keys.slice(0, -1))] ?? 1;
  throw placed(placeOf({ path, lines: { [key]: line } }, key), explain(issue, keys, format));
}

function contentOf(path: string): Buffer {
  try {
    return readNamedFile(path);
  } catch (error) {
    if (!(error instanceof CordonError) || !error.message.startsWith("There is no policy")) throw error;
    throw refusal(`There is no file at ${path}.`, "Check the path. docs/server/configuration.md shows such a file.");
  }
}

function explain(issue: z.core.$ZodIssue, keys: KeyPath, { schema, command }: Format<unknown>): CordonError {
  const { input } = issue;
  const seeFormat = `See the format with: ${command} --schema`;
  if (keys.length === 1 && keys[0] === "version") return wrongVersion("file", input);
  if (issue.code === "unrecognized_keys") return unknownKey(keys, schema);
  if (input === undefined) return refusal("This key is missing.", "Add it.");
  switch (issue.code) {
    case "invalid_type": {
      if (typeof input === "number" && TIMES.includes(String(keys.at(-1))))
        return refusal(`"${input}" has no unit.`, `Add one, as in ${input}m.`);
      const { message, remedy = "" } = wrongType(issue.expected, input, keys[2] === "ceiling" ? keys.slice(3) : keys);
      return refusal(message, remedy.includes("policy schema") ? seeFormat : remedy);
    }
    case "invalid_value": {
      return refusal(
        "This is not a known value.",
        didYouMean(String(input), issue.values.map(String)) ?? `Use ${issue.values.join(" or ")}.`,
      );
    }
    case "invalid_key":
      return refusal(`${issue.issues[0]?.message ?? issue.message}.`, "Choose another name.");
    case "too_big":
      return refusal("The number is too large.", `Use at most ${issue.maximum}.`);
    case "too_small":
      return typeof input === "number"
        ? refusal("The number is too small.", `Use at least ${issue.minimum}.`)
        : refusal("This is empty.", "Fill it in, or leave the key out.");
    default:
      return refusal(`${issue.message}.`, seeFormat);
  }
}

function unknownKey(keys: KeyPath, schema: z.ZodType): CordonError {
  const siblings = shapesAt(schema, keys.slice(0, -1)).flatMap(keysOf);
  return refusal(
    "Unknown key.",
    didYouMean(String(keys.at(-1)), siblings) ?? `The keys here are: ${siblings.join(", ")}.`,
  );
}
