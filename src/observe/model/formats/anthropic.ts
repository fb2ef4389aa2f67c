import type { JsonObject } from "../../../core/json.ts";
import { object, objects, sinceModel, text, textOfContent } from "../values.ts";
import type { Answer, Asked, Format } from "./format.ts";

export const anthropic: Format = { api: "anthropic", readRequest, readMessage };

function readRequest(body: JsonObject): Asked {
  const messages = objects(body.messages);
  const said = sinceModel(messages, ({ role }) => role === "assistant").filter(({ role }) => role === "user");
  const results = messages.flatMap(({ content }, place) =>
    objects(content)
      .filter(({ type }) => type === "tool_result")
      .map((block) => ({
        id: text(block.tool_use_id),
        place,
        text: textOfContent(block.content),
        isError: typeof block.is_error === "boolean" ? block.is_error : undefined,
      })),
  );
  return { prompt: said.map(({ content }) => textOfContent(content)).join("\n"), results };
}

function readMessage(message: JsonObject, answer: Answer): boolean {
  const { type, index } = message;
  if (type === "message" || type === "message_start") {
    const { model, content } = type === "message" ? message : object(message.message);
    answer.model = text(model);
    for (const block of objects(content)) {
      if (block.type === "text") answer.beginText(text(block.text));
      if (block.type === "tool_use") answer.addCall(text(block.id), text(block.name), object(block.input));
    }
    answer.isFinished = type === "message";
  } else if (type === "content_block_start") {
    const block = object(message.content_block);
    if (block.type === "text") answer.beginText(text(block.text));
    if (block.type === "tool_use") {
      answer.extendCall(index, { id: text(block.id), tool: text(block.name), input: object(block.input) });
    }
  } else if (type === "content_block_delta") {
    const delta = object(message.delta);
    if (delta.type === "text_delta") answer.text += text(delta.text);
    // The vendor's own tools stream their input in the same way.
    else if (answer.isOpen(index)) answer.extendCall(index, { pieces: text(delta.partial_json) });
  } else if (type === "content_block_stop") answer.closeCall(index);
  else if (type === "message_delta" || type === "message_stop") answer.isFinished = true;
  else if (type === "error") answer.hasFailed = true;
  else return false;
  return true;
}
