import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import { waitAtMost } from "../../core/wait.ts";
import { LIMITS, TIMES } from "../limits.ts";
import { LineReader } from "../lines.ts";
import { errorResponse, parseJson, readMessage } from "../rpc.ts";
import { type Faults, JUNK, type Link, type StdioEndpoint, TOO_MUCH } from "./link.ts";

/** Between a program's exit and the end of its output, which come in either order. */
const EXIT_LAG_MS = 500;
const ID_FIRST = /^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d+)\s*,/;
const ID_LAST = /,\s*"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/;

/** A server's standard streams. The SDK's transport starts the program itself, and cannot say what a fault has cost. */
export class StdioLink implements Link {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  private readonly endpoint: StdioEndpoint;
  private readonly faults: Faults;
  private readonly exited: Promise<unknown>;
  private junk = { bytes: 0, lines: 0 };
  private isClosed = false;

  constructor(endpoint: StdioEndpoint, faults: Faults) {
    this.endpoint = endpoint;
    this.faults = faults;
    this.exited = endpoint.exited.catch(() => {});
  }

  async start(): Promise<void> {
    const { stdin, stdout } = this.endpoint;
    const reader = new LineReader(
      {
        line: (text) => this.take(text),
        overflow: () => this.faults.spoil(undefined, TOO_MUCH),
        dropped: (head, tail) => {
          const id = (ID_FIRST.exec(head) ?? ID_LAST.exec(tail))?.[1];
          if (id) this.faults.spoil(Number(id), TOO_MUCH);
        },
      },
      LIMITS.messageBytes,
    );
    stdin.on("error", () => {});
    stdout.on("data", (chunk: Buffer) => this.isClosed || reader.push(chunk));
    const ended = new Promise((resolve) => stdout.once("end", resolve).once("close", resolve).on("error", resolve));
    void Promise.race([ended, this.exited]).then(async () => {
      if (this.isClosed) return;
      const [code] = await Promise.all([waitAtMost(this.exited, EXIT_LAG_MS), waitAtMost(ended, EXIT_LAG_MS)]);
      reader.endLine();
      this.faults.end(typeof code === "number" ? `exited with code ${code}` : "has ended");
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.write(JSON.stringify(message));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.onclose?.();
    this.endpoint.stdin.end();
    try {
      await this.endpoint.kill();
      await waitAtMost(this.exited, TIMES.graceMs);
    } finally {
      this.endpoint.stdin.destroy();
      this.endpoint.stdout.destroy();
    }
  }

  lastWords(): string | undefined {
    return this.endpoint.lastWords?.().trim();
  }

  private write(line: string): void {
    const { stdin } = this.endpoint;
    if (stdin.writableLength > LIMITS.unreadBytes) this.faults.end("does not read its input");
    else if (stdin.writable) stdin.write(`${line}\n`);
  }

  private take(text: string): void {
    if (this.isClosed) return;
    const read = readMessage(parseJson(text));
    if ("message" in read) {
      this.junk = { bytes: 0, lines: 0 };
      this.onmessage?.(read.message);
      return;
    }
    this.junk.bytes += text.length;
    if (++this.junk.lines > LIMITS.junkLines || this.junk.bytes > LIMITS.junkBytes) this.faults.end(JUNK);
    else if (read.id === null) this.faults.junk();
    else if (read.isResponse) this.faults.spoil(read.id, JUNK);
    else {
      this.write(errorResponse(read));
      this.faults.junk();
    }
  }
}
