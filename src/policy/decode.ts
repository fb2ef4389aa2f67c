import { refusal } from "./problems.ts";

/** The text of a policy file: UTF-8, or UTF-16 with a byte-order mark, as Windows tools save it. */
export function decodePolicy(content: Buffer): string {
  const text = decode(content);
  if (text === undefined) throw refusal("The file is neither UTF-8 nor UTF-16 text.", "Save it again as UTF-8.");
  if (text.includes("\0")) {
    throw refusal(
      "The file holds NUL bytes, so it is half-saved, binary, or UTF-16 without a byte-order mark.",
      "Restore it, or save it again as UTF-8.",
    );
  }
  return text.replace(/\r\n?/g, "\n");
}

function decode(content: Buffer): string | undefined {
  const mark = content.toString("hex", 0, 2);
  try {
    const bytes = mark === "feff" ? Buffer.from(content).swap16() : content;
    return new TextDecoder(mark === "feff" || mark === "fffe" ? "utf-16le" : "utf-8", { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
