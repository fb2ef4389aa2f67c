import { isDeeperThan, isObject, type JsonObject } from "../../../core/json.ts";
import { Undecodable } from "../limits.ts";
import { object, objects, sinceModel, text, textOfContent } from "../values.ts";
import type { Answer, Asked, Format, GivenResult } from "./format.ts";

const DEEPEST_RESULT = 1000;

export const gemini: Format = { api: "gemini", readRequest, readMessage };

/** A call need have no id, so only the last turn's results are read, and each is paired with its call by order. */
function readRequest(body: JsonObject): Asked {
  const contents = objects(body.contents);
  const isModels = ({ role }: JsonObject): boolean => role === "model";
  const latest = sinceModel(contents, isModels);
  const place = contents.length - latest.length;
  const modelsTurn = sinceModel(contents.slice(0, place), (content) => !isModels(content));
  const unanswered = new Map<unknown, JsonObject[]>();
  for (const { name, args } of fieldOfParts(modelsTurn, "functionCall", "function_call").reverse()) {
    const inputs = unanswered.get(name) ?? [];
    unanswered.set(name, inputs);
    inputs.push(object(args));
  }
  const results = fieldOfParts(latest, "functionResponse", "function_response").map(({ id, name, response }) => {
    const input = unanswered.get(name)?.pop();
    return { id: text(id), to: input && { tool: text(name), input }, place, ...contentOf(object(response)) };
  });
  return { prompt: latest.map(({ parts }) => textOfContent(parts)).join("\n"), results };
}

/** The API takes each field in either spelling. */
function fieldOfParts(contents: JsonObject[], name: string, otherSpelling: string): JsonObject[] {
  return objects(contents.flatMap(({ parts }) => objects(parts).map((part) => part[name] ?? part[otherSpelling])));
}

/** The API sets the keys `output` and `error` aside, and takes any other object as the output itself. */
function contentOf(response: JsonObject): Pick<GivenResult, "text" | "isError"> {
  const value = response.error || (Object.keys(response).length === 1 && response.output) || response;
  if (isDeeperThan(DEEPEST_RESULT, value)) throw new Undecodable("is nested too deeply");
  return {
    text: typeof value === "string" ? value : JSON.stringify(value),
    isError: response.error ? true : undefined,
  };
}

function readMessage(message: JsonObject, answer: Answer): boolean {
  answer.model ||= text(message.modelVersion);
  answer.hasFailed ||= isObject(message.error) || Boolean(object(message.promptFeedback).blockReason);
  for (const { index, content, finishReason } of objects(message.candidates)) {
    for (const part of objects(object(content).parts)) {
      if (!index && !part.thought) answer.text += text(part.text);
      const call = part.functionCall;
      if (isObject(call)) answer.addCall(text(call.id), text(call.name), object(call.args));
    }
    answer.isFinished ||= Boolean(finishReason);
  }
  return ["candidates", "usageMetadata", "promptFeedback", "error"].some((key) => key in message);
}
