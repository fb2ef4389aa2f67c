import { parseObject } from "../../core/json.ts";
import type { GivenResult } from "./formats/format.ts";
import { object, text } from "./values.ts";

/** What is known of a call, to read its result by. */
export interface CallTraits {
  tool: string;
  isShell: boolean;
  /** Its command could print a line that reads like the agent's own, as `echo "Exit Code: $?"` does. */
  printsExitCode: boolean;
}

export interface Outcome {
  exitCode?: number;
  isError?: boolean;
  /** Without the times and process numbers in which two runs of a command always differ. */
  steadyText: string;
}

type Reading = Pick<Outcome, "exitCode" | "steadyText">;

const CLAUDE_CODE = /^Exit code (\d{1,3})(?:\n|$)/;
const CODEX =
  /^(?:Chunk ID: \S+\n)?(?:Exit code: (?<before>-?\d{1,3})\n)?Wall time:? [\d.]+ seconds\n(?:Process exited with code (?<after>-?\d{1,3})\n)?(?:(?:Process running|Original token count|Total output lines).*\n){0,3}Output:(?:\n|$)/;
const GEMINI_START = /^(?:<untrusted_context.*>\n)?(?:Command: |Output: )/;
const GEMINI_END =
  /(?:\nExit Code: (?<code>-?\d{1,3}|\(none\)))?(?:\nSignal: (?<signal>.*))?(?:\nBackground PIDs: .*)?\nProcess Group PGID: .*(?:\n<\/untrusted_context>)?$/;
const GEMINI_END_LENGTH = 1024;

/** What a result says of itself. A program's own output can say anything, so each agent's frame must match in full. */
export function outcomeOf(call: CallTraits, result: GivenResult): Outcome {
  const { exitCode, steadyText } = readingOf(call, result) ?? { steadyText: result.text };
  return {
    exitCode: call.isShell ? (result.exitCode ?? exitCode) : undefined,
    isError: result.isError,
    steadyText: exitCode === undefined ? steadyText : `${exitCode}\n${steadyText}`,
  };
}

function readingOf(call: CallTraits, result: GivenResult): Reading | undefined {
  // Claude Code states only a failure's code. opencode gives the bare output, and never a code.
  if (/^bash$/i.test(call.tool)) {
    const code = result.isError ? CLAUDE_CODE.exec(result.text)?.[1] : undefined;
    return code === undefined ? undefined : { exitCode: Number(code), steadyText: result.text };
  }
  if (call.tool === "run_shell_command") return geminiCli(call, result.text) ?? inJson(result.text);
  return codex(result.text) ?? (call.isShell ? inJson(result.text) : undefined);
}

function codex(given: string): Reading | undefined {
  const head = CODEX.exec(given.replace(/^Script \w+\n/, ""));
  if (!head) return undefined;
  const code = head.groups?.before ?? head.groups?.after;
  return { exitCode: code === undefined ? undefined : Number(code), steadyText: head.input.slice(head[0].length) };
}

/** Its lines follow the output. It tells the model that it leaves the code out if that is 0. */
function geminiCli({ printsExitCode }: CallTraits, given: string): Reading | undefined {
  const end = GEMINI_START.test(given) ? GEMINI_END.exec(given.slice(-GEMINI_END_LENGTH)) : undefined;
  if (!end) return undefined;
  const { code, signal = "(none)" } = end.groups ?? {};
  const isStated = signal === "(none)" && code !== "(none)" && (code === undefined || !printsExitCode);
  const steadyText = given.slice(0, given.lastIndexOf("\nProcess Group PGID"));
  return { exitCode: isStated ? Number(code ?? 0) : undefined, steadyText };
}

/** Older versions of Codex, and many small agents. The output must be beside the code, or this is itself output. */
function inJson(given: string): Reading | undefined {
  const fields = given.startsWith("{") && given.length < 1 << 20 ? parseObject(given) : undefined;
  if (!fields || ![fields.output, fields.stdout].some((printed) => typeof printed === "string")) return undefined;
  const code = fields.exit_code ?? fields.exitCode ?? fields.returncode ?? object(fields.metadata).exit_code;
  if (typeof code !== "number" || !Number.isSafeInteger(code)) return undefined;
  return { exitCode: code, steadyText: [fields.output, fields.stdout, fields.stderr].map(text).join("\n") };
}
