import { createReadStream, statSync } from "node:fs";
import { CordonError, errorMessage } from "../../core/errors.ts";
import { parseJson } from "../../core/json.ts";

export const MAX_RECEIPT_BYTES = 32 << 20;
const ENOUGH_TO_TELL_BYTES = 4096;

/** Tells a receipt from a record by its start. A pipe can be read only once, so it is not looked at. */
export async function looksLikeReceipt(file: string): Promise<boolean> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return false;
  const start = textOf(await readStart(file, ENOUGH_TO_TELL_BYTES));
  return !start.startsWith('{"version":') && /"(payload|payloadType|signatures)"\s*:/.test(start);
}

/** The file's JSON, or undefined if it holds none. */
export async function readReceiptFile(file: string): Promise<unknown> {
  const bytes = await readStart(file, MAX_RECEIPT_BYTES + 1);
  if (bytes.length > MAX_RECEIPT_BYTES) {
    throw new CordonError(`${file} is larger than a receipt can be (${MAX_RECEIPT_BYTES >> 20} MiB).`, {
      remedy: "Name the file that cordon receipt wrote.",
    });
  }
  return parseJson(textOf(bytes));
}

/** The decoder drops a byte order mark. PowerShell's `>` writes UTF-16. */
function textOf(bytes: Buffer): string {
  return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
}

async function readStart(file: string, most: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of createReadStream(file, { end: most - 1 })) chunks.push(chunk);
  } catch (cause) {
    throw new CordonError(`Cannot read ${file}: ${errorMessage(cause)}`, {
      remedy: "Name a receipt or a record that you can read.",
      cause,
    });
  }
  return Buffer.concat(chunks);
}
