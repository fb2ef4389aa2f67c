import type { Emit, EventBody } from "../core/event.ts";
import type { HostContext } from "../core/host-context.ts";

export declare class RecordWriter {
  emit: Emit;
  seal(): Promise<string>;
  close(): Promise<string>;
}
export function openRecord(_runFolder: string, _host: HostContext): RecordWriter {
  throw new Error("The record is not built yet.");
}
export async function appendToRecord(_runFolder: string, _host: HostContext, _event: EventBody): Promise<void> {
  throw new Error("The record is not built yet.");
}
export function publicKey(_host: HostContext): string {
  throw new Error("The record is not built yet.");
}
