import { isObject, type JsonObject } from "../../../core/json.ts";
import { object, objects, sinceModel, text, textOfContent } from "../values.ts";
import type { Answer, Asked, Format } from "./format.ts";

export const chat: Format = { api: "openai-chat", readRequest, readMessage };

function readRequest(body: JsonObject): Asked {
  const messages = objects(body.messages);
  const said = sinceModel(messages, ({ role }) => role === "assistant").filter(({ role }) => role === "user");
  const results = messages.flatMap(({ role, tool_call_id: id, content }, place) =>
    role === "tool" ? [{ id: text(id), place, text: textOfContent(content) }] : [],
  );
  return { prompt: said.map(({ content }) => textOfContent(content)).join("\n"), results };
}

function readMessage(message: JsonObject, answer: Answer): boolean {
  answer.hasFailed ||= isObject(message.error);
  if (!Array.isArray(message.choices)) return isObject(message.error);
  answer.model ||= text(message.model);
  for (const choice of objects(message.choices)) {
    const isWhole = !isObject(choice.delta) && isObject(choice.message);
    const said = object(isWhole ? choice.message : choice.delta);
    // The texts of several choices arrive mixed, so only the first is read.
    if (!choice.index) answer.text += textOfContent(said.content);
    const calls = [...objects(said.tool_calls), ...objects([said.function_call]).map((one) => ({ function: one }))];
    for (const [place, call] of objects(calls).entries()) {
      const slot = `${indexOf(choice) ?? 0} ${indexOf(call) ?? (text(call.id) || place)}`;
      const { name, arguments: json, input } = object(call.function ?? call.custom);
      const pieces = text(json) || text(input);
      answer.extendCall(slot, {
        id: text(call.id),
        tool: text(name),
        pieces,
        input: isObject(json) ? json : undefined,
      });
    }
    answer.isFinished ||= isWhole || Boolean(choice.finish_reason);
    if (isWhole || (choice.finish_reason && !choice.index)) answer.closeCompleteCalls();
  }
  return true;
}

function indexOf({ index }: JsonObject): number | string | undefined {
  return typeof index === "number" || typeof index === "string" ? index : undefined;
}
