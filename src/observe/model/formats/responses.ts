import type { JsonObject } from "../../../core/json.ts";
import { object, objects, sinceModel, text, textOfContent } from "../values.ts";
import { type Answer, type Asked, argumentsOf, type Format, type GivenResult } from "./format.ts";

export const responses: Format = { api: "openai-responses", readRequest, readMessage };

/** The calls that the client carries out. The API's built-in tools have no name of their own. */
const CALL = /^(function|custom_tool|local_shell|shell|apply_patch|computer)_call$/;
const ENDED = /^response\.(completed|incomplete|failed)$/;

function readRequest({ input }: JsonObject): Asked {
  if (typeof input === "string") return { prompt: input, results: [] };
  const items = objects(input);
  const said = sinceModel(items, ({ role, type }) => role === "assistant" || CALL.test(text(type)));
  return {
    prompt: said.flatMap(({ role, content }) => (role === "user" ? [textOfContent(content)] : [])).join("\n"),
    results: items.flatMap((item, place) => (text(item.type).endsWith("_call_output") ? [resultOf(item, place)] : [])),
  };
}

function resultOf({ type, call_id, id, output, status }: JsonObject, place: number): GivenResult {
  const result = { id: text(call_id ?? id), place, text: textOfContent(output) };
  if (type === "apply_patch_call_output") return { ...result, isError: status === "failed" };
  if (type !== "shell_call_output") return result;
  const commands = objects(output);
  const code = commands.length === 1 ? object(commands[0]?.outcome).exit_code : undefined;
  const printed = commands.map(({ stdout, stderr }) => text(stdout) + text(stderr)).join("");
  return { ...result, text: printed, exitCode: Number.isSafeInteger(code) ? Number(code) : undefined };
}

function readMessage(message: JsonObject, answer: Answer): boolean {
  const type = text(message.type);
  const slot = message.output_index;
  if (type === "response.output_item.added") openItem(object(message.item), slot, answer);
  else if (type === "response.output_item.done") closeItem(object(message.item), slot, answer);
  else if (type.endsWith(".delta") && answer.isOpen(slot)) answer.extendCall(slot, { pieces: text(message.delta) });
  else if (ENDED.test(type)) readWhole(object(message.response), answer);
  else if (type === "error") answer.hasFailed = true;
  else if (type === "" && Array.isArray(message.output)) readWhole(message, answer);
  else return type.startsWith("response.");
  return true;
}

function readWhole({ model, output, status }: JsonObject, answer: Answer): void {
  answer.model = text(model);
  answer.isFinished = true;
  answer.hasFailed ||= status === "failed";
  const items = objects(output);
  const messages = items.filter(({ type }) => type === "message");
  if (messages.length > 0) answer.text = messages.map(({ content }) => textOfContent(content)).join("\n\n");
  for (const [slot, item] of items.entries()) if (item.type !== "message") closeItem(item, slot, answer);
}

function openItem(item: JsonObject, slot: unknown, answer: Answer): void {
  const builtIn = CALL.exec(text(item.type))?.[1];
  if (builtIn) answer.extendCall(slot, { id: text(item.call_id), tool: text(item.name) || builtIn });
}

function closeItem(item: JsonObject, place: unknown, answer: Answer): void {
  if (item.type === "message") answer.beginText(textOfContent(item.content));
  if (!CALL.test(text(item.type)) || answer.hasClosed(text(item.call_id))) return;
  // Some servers number no items, or number them differently in the end.
  const slot = answer.isOpen(place) ? place : Symbol();
  openItem(item, slot, answer);
  answer.closeCall(slot, inputOf(item));
}

function inputOf(item: JsonObject): JsonObject | string {
  if (item.type === "function_call") return argumentsOf(text(item.arguments));
  return item.type === "custom_tool_call" ? text(item.input) : object(item.action ?? item.operation);
}
