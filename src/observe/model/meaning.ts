import type { ToolMeaning } from "../../core/intent.ts";
import type { JsonObject } from "../../core/json.ts";
import type { Redact } from "../../core/redact.ts";
import { shellWord } from "../../core/text.ts";
import { text } from "./values.ts";

/** Linux passes no longer argument to a program. */
const LONGEST_COMMAND = 128 << 10;
const LONGEST_PATH = 4096;
const PATHS_LENGTH = 65_536;

// Names are compared in lower case, without `_` and `-`.
const SHELL =
  /^(bash|sh|shell|localshell|terminal|exec|(run|exec|execute)?(shell|bash|terminal)?(command|cmd)|(run|execute)(shell|bash)|container\.exec)$/;
const READ = /^(read|readfiles?|readmanyfiles|viewfile|viewimage|notebookread)$/;
const SEARCH = /^(grep|grepsearch|grepfiles|searchfilecontent|glob|ls|list|listdir|listdirectory|listfiles)$/;
const WRITE =
  /^(write|edit|multiedit|notebookedit|replace|strreplace|(write|writeto|edit|create|delete|replacein)file)$/;
const EDITOR = /^strreplace(editor|basededittool)$/;
const PATCH = /^(apply)?patch$/;
const CODE = /^(exec|js|jsrepl|repl|python|ipython|(run|execute)(code|python|javascript))$/;

const PATH_KEYS = ["file_path", "filePath", "absolute_path", "notebook_path", "dir_path", "path", "paths", "filename"];
const PATCHED_FILE = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$/gm;
const UNREADABLE = { kind: "unreadable" } as const;
const OTHER = { kind: "other" } as const;

/** What a call amounts to, going by the tool's name. Paths are as the model wrote them, so they can be relative. */
export function meaningOf(tool: string, input: JsonObject | string, redact: Redact): ToolMeaning {
  const meaning = plainMeaning(tool.toLowerCase().replace(/[_-]/g, ""), input);
  if (meaning.kind === "shell") {
    return meaning.command.length > LONGEST_COMMAND ? UNREADABLE : { ...meaning, command: redact(meaning.command) };
  }
  if (!("paths" in meaning)) return meaning;
  const { kind, paths } = meaning;
  const isBounded = paths.every((path) => path.length <= LONGEST_PATH) && paths.join().length <= PATHS_LENGTH;
  return paths.length > 0 && isBounded ? { kind, paths: [...new Set(paths.map(redact))] } : UNREADABLE;
}

function plainMeaning(name: string, input: JsonObject | string): ToolMeaning {
  if (PATCH.test(name)) return { kind: "write", paths: patchedPaths(input) };
  if (typeof input === "string") {
    return [SHELL, READ, SEARCH, WRITE, EDITOR, CODE].some((known) => known.test(name)) ? UNREADABLE : OTHER;
  }
  const command = SHELL.test(name) ? commandOf(input) : undefined;
  if (command) return { kind: "shell", command };
  if (SHELL.test(name) || CODE.test(name)) return UNREADABLE;
  // Codex types into a program that an earlier call started. With no text, it only waits for output.
  if (name === "writestdin") return input.chars ? UNREADABLE : OTHER;
  const paths = pathsIn(input, name === "readmanyfiles" ? ["include", ...PATH_KEYS] : PATH_KEYS);
  if (SEARCH.test(name)) return { kind: "read", paths: paths.length > 0 ? paths : ["."] };
  if (EDITOR.test(name)) return { kind: input.command === "view" ? "read" : "write", paths };
  if (READ.test(name)) return { kind: "read", paths };
  return WRITE.test(name) ? { kind: "write", paths } : OTHER;
}

function commandOf({ command, cmd, commands }: JsonObject): string | undefined {
  // With both, only the agent knows which it runs.
  if (command !== undefined && cmd !== undefined) return undefined;
  const given = command ?? cmd;
  if (typeof given === "string") return given;
  if (!areTexts(given)) return areTexts(commands) ? commands.join("\n") : undefined;
  const isScript = given.length === 3 && /(^|\/)(ba|z|da)?sh$/.test(given[0] ?? "") && /^-l?c$/.test(given[1] ?? "");
  return isScript ? given[2] : given.map(shellWord).join(" ");
}

function patchedPaths(input: JsonObject | string): string[] {
  const patch = typeof input === "string" ? input : text(input.input ?? input.patchText ?? input.patch);
  const named = Array.from(patch.matchAll(PATCHED_FILE), ([, path = ""]) => path.trim());
  return typeof input === "string" ? named : [...named, ...pathsIn(input, ["path"])];
}

function pathsIn(input: JsonObject, keys: string[]): string[] {
  return keys.flatMap((key) => [input[key]].flat().map(text)).filter(Boolean);
}

function areTexts(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === "string");
}
