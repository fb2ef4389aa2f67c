import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";

/** In characters. */
const LARGEST_MESSAGE = 64 * 1024 * 1024;

/** An event of an event stream, an item of Gemini's streamed array, or the whole of a plain answer. */
export interface WireMessage {
  data: string;
  event?: string;
  /** A line that only keeps an event stream alive. */
  isComment?: boolean;
}

/** Takes a body's next bytes, and returns the messages that they complete. Throws if one is too large. */
export type Splitter = (chunk: Buffer) => WireMessage[];

export function isEventStream(contentType: string): boolean {
  return /^\s*text\/event-stream/i.test(contentType);
}

export function splitterFor(contentType: string, largest: number = LARGEST_MESSAGE): Splitter {
  const decoder = new StringDecoder("utf8");
  const split = isEventStream(contentType) ? eventSplitter(largest) : objectSplitter(largest);
  return (chunk) => split(decoder.write(chunk));
}

export function formatEvent({ data, event, isComment }: WireMessage): string {
  if (isComment) return `: ${data}\n\n`;
  return `${event ? `event: ${event}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;
}

function eventSplitter(largest: number): (text: string) => WireMessage[] {
  const messages: WireMessage[] = [];
  const parser = createParser({
    maxBufferSize: largest,
    onEvent: ({ data, event }) => messages.push({ data, event }),
    onComment: (data) => messages.push({ data, isComment: true }),
    onError: ({ type }) => {
      if (type === "max-buffer-size-exceeded") throw tooLarge(largest);
    },
  });
  let isStart = true;
  return (text) => {
    if (text !== "") parser.feed(isStart ? text.replace(/^\uFEFF/, "") : text);
    isStart &&= text === "";
    return messages.splice(0);
  };
}

/** Finds the outermost objects, be there one or an array of them. */
function objectSplitter(largest: number): (text: string) => WireMessage[] {
  let held = "";
  let depth = 0;
  let isInString = false;
  let isEscaped = false;
  return (text) => {
    const messages: WireMessage[] = [];
    let start = 0;
    for (let index = 0; index < text.length; index++) {
      const character = text[index];
      if (isEscaped) isEscaped = false;
      else if (character === '"') isInString = !isInString;
      else if (isInString) isEscaped = character === "\\";
      else if (character === "{" && depth++ === 0) start = index;
      else if (character === "}" && depth > 0 && --depth === 0) {
        messages.push({ data: held + text.slice(start, index + 1) });
        held = "";
      }
    }
    if (depth > 0) held += text.slice(start);
    if (held.length > largest) throw tooLarge(largest);
    return messages;
  };
}

function tooLarge(largest: number): Error {
  return new Error(`a message in the model's answer is longer than ${largest} characters`);
}
