import { readdirSync } from "node:fs";
import type * as z from "zod";
import type { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { isSettings, mergeSettings } from "../../core/settings.ts";
import { decodePolicy } from "../decode.ts";
import { type KeyPath, keyName, placeOf } from "../document.ts";
import { at, closest, placed, refusal, wrongVersion } from "../problems.ts";
import { readProgramFile } from "../read-file.ts";
import { NO_AGENT } from "../request.ts";
import { readYaml } from "../yaml-tree.ts";
import { BUILT_IN, builtInPreset, ownPresetFolder, presetFile } from "./find.ts";
import { LOGIN_PLACEHOLDERS, placeholdersIn, RUN_PLACEHOLDERS } from "./placeholders.ts";
import { type AgentPreset, KNOWN_KEYS, type PresetDocument, presetSchema } from "./schema.ts";

type Issue = z.core.$ZodIssue;
type Fault = [keys: KeyPath, problem: CordonError];

const LARGEST_PRESET = 256 * 1024;
const MANUAL = "See the format in docs/agents/presets.md.";

export function readPreset(name: string, projectRoot: string, host: HostContext): AgentPreset {
  const path = presetFile(name, projectRoot, host);
  if (!path) throw unknownPreset(name, host);
  const document = parsePreset(readProgramFile(path), path);
  const base = document.extends && builtInPreset(document.extends);
  const whole = base ? mergeSettings(parsePreset(readProgramFile(base), base), document) : document;
  return { ...(whole as PresetDocument), name, path };
}

/** Its first fault is thrown, with file, line and remedy. */
export function parsePreset(content: Buffer, path: string): PresetDocument {
  if (content.length > LARGEST_PRESET) throw refusal(`${path} is larger than 256KiB.`, "Check that it is a preset.");
  const { value, lines } = readYaml(
    at(path, () => decodePolicy(content)),
    path,
  );
  const result = presetSchema.safeParse(value, { reportInput: true });
  const [fault] = result.success ? faultsIn(result.data, []) : [explain(result.error.issues)];
  if (!fault) return result.data as PresetDocument;
  const [keys, problem] = fault;
  const line = lines[keyName(keys)] ?? lines[keyName(keys.slice(0, -1))];
  throw placed(placeOf({ path, lines: line ? { [keyName(keys)]: line } : {} }, keyName(keys)), problem);
}

function explain(issues: Issue[], above: KeyPath = []): Fault {
  // A newer format is named before its unknown keys, and a mistyped key before the one that it leaves missing.
  const issue = (issues.find(({ path }) => path[0] === "version") ??
    issues.find(({ code }) => code === "unrecognized_keys") ??
    issues[0]) as Issue;
  const keys = [...above, ...issue.path];
  if (issue.code === "invalid_union" && issue.errors.length > 0) {
    const unknownIn = (branch: Issue[]): number => branch.flatMap((one) => ("keys" in one ? one.keys : [])).length;
    return explain(issue.errors.toSorted((a, b) => unknownIn(a) - unknownIn(b))[0] as Issue[], keys);
  }
  if (issue.code === "unrecognized_keys") {
    const [key = ""] = issue.keys;
    const meant = closest(key, KNOWN_KEYS);
    return [[...keys, key], refusal("Unknown key.", meant && meant !== key ? `Did you mean "${meant}"?` : MANUAL)];
  }
  if (keyName(keys) === "version") return [keys, wrongVersion("preset", issue.input)];
  if (issue.input === undefined) return [keys, refusal("This key is missing.", MANUAL)];
  const { message } = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  return [keys, refusal(`${message}.`, MANUAL)];
}

/** What the schema cannot say. */
function faultsIn(value: unknown, keys: KeyPath): Fault[] {
  if (keyName(keys) === "extends" && !builtInPreset(String(value))) {
    return [[keys, refusal("Only a built-in preset can be extended.", `Name one of: ${BUILT_IN.join(", ")}.`)]];
  }
  if (typeof value === "string") return placeholderFaults(value, keys);
  if (Array.isArray(value)) return value.flatMap((item, index) => faultsIn(item, [...keys, index]));
  if (!isSettings(value)) return [];
  if (keys.at(-2) === "files" && !keys.includes("set") && "text" in value && ("set" in value || "keep" in value)) {
    return [[keys, refusal("A file has either text, or keep and set.", "Remove one of them.")]];
  }
  return Object.entries(value).flatMap(([key, item]) => [
    ...placeholderFaults(key, [...keys, key]),
    ...faultsIn(item, [...keys, key]),
  ]);
}

function placeholderFaults(text: string, keys: KeyPath): Fault[] {
  const known: string[] = [...RUN_PLACEHOLDERS, ...(keys[0] === "logins" ? LOGIN_PLACEHOLDERS : [])];
  return placeholdersIn(text)
    .filter((name) => !known.includes(name))
    .map((name) => [keys, refusal(`There is no {{${name}}} here.`, `Use one of: ${known.join(", ")}.`)]);
}

function unknownPreset(name: string, host: HostContext): CordonError {
  const folder = ownPresetFolder(host);
  const names = new Set(BUILT_IN);
  try {
    for (const file of readdirSync(folder)) if (file.endsWith(".yaml")) names.add(file.slice(0, -".yaml".length));
  } catch {
    // Most people have no such folder.
  }
  names.delete(name);
  return refusal(
    `There is no agent preset "${name}".`,
    `Use one of ${[...names, NO_AGENT].join(", ")}, or write one in ${folder}, which must lie outside the project.`,
  );
}
