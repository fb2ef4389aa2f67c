import { closeSync, constants, openSync } from "node:fs";
import type { Delegation, DelegationRequest, GrantStatus } from "../../core/capability.ts";
import type { Decision } from "../../core/decision.ts";
import { CordonError, errorCode, errorMessage } from "../../core/errors.ts";
import type { EventBody } from "../../core/event.ts";
import type { Answer, Ask } from "../../policy/approvals/desk.ts";
import type { Channel } from "../../sandbox/protocol/channel.ts";
import { type FieldReader, Frame } from "../../sandbox/protocol/frames.ts";
import type { Reloaded } from "../live-policy.ts";
import type { LiveUpdate } from "../live-update.ts";
import type { Command } from "../run.ts";
import type { FileRequest } from "../services/file-calls.ts";
import type { CommandInfo, CommandQuestion, CommandSpec, OutputPart } from "../services/kept-command.ts";
import type { ToolOutcome, ToolRequest } from "../services/tool-calls.ts";

/** What another `cordon` command can ask of a live run. */
export type ControlRequest =
  | { ask: "stop" }
  | { ask: "export" }
  | { ask: "allow"; entry: string; user: string }
  | { ask: "record"; event: EventBody }
  | { ask: "reload"; user: string }
  | { ask: "approvals" }
  | { ask: "answer"; id: string; answer: Answer }
  | { ask: "grants" }
  | { ask: "revoke"; grant: string; user: string }
  | { ask: "delegate"; request: DelegationRequest; user: string }
  | { ask: "exec"; command: Command }
  | { ask: "update"; update: LiveUpdate; folder: string; user: string }
  | { ask: "start"; spec: CommandSpec; user: string }
  | CommandQuestion
  | { ask: "beginTool"; request: ToolRequest }
  | { ask: "endTool"; call: string; outcome: ToolOutcome }
  | ({ ask: "mkdir" } & FileRequest)
  | StreamRequest;

/** A stream's id follows each of these, in the same frame. The asker of `attend` is an approver until it hangs up. */
export type StreamRequest =
  ({ ask: "read" | "write" } & FileRequest) | { ask: "dial"; port: number } | { ask: "attend" };

export interface ControlAnswers {
  stop: true;
  export: true;
  record: true;
  answer: true;
  /** Notes for the person. */
  allow: string[];
  reload: Reloaded;
  approvals: Ask[];
  grants: GrantStatus[];
  /** The ids of the grants that ended. */
  revoke: string[];
  delegate: Delegation;
  update: string[];
  start: CommandInfo;
  command: CommandInfo;
  stdin: CommandInfo;
  kill: CommandInfo;
  output: OutputPart;
  beginTool: { call: string; decision: Decision };
  endTool: true;
  mkdir: true;
}

export type Question = Exclude<ControlRequest, { ask: "exec" } | StreamRequest>;

/** Enough for the paths of a large apply. */
export const LARGEST_REQUEST = 64 * 1024 * 1024;

export const CONTROL_SOCKET = "control.sock";

export interface SocketAddress {
  path: string;
  release(): void;
}

/**
 * A run's control socket lies in its private folder, which no sandbox sees. It is named through a
 * descriptor, because a socket's path may have only 107 bytes.
 */
export function controlAddress(runFolder: string): SocketAddress {
  const folder = openSync(runFolder, constants.O_RDONLY | constants.O_DIRECTORY);
  return { path: `/proc/self/fd/${folder}/${CONTROL_SOCKET}`, release: () => closeSync(folder) };
}

export function sendFailure(channel: Channel, id: number, error: unknown): void {
  const { remedy = "", place = "" } = error instanceof CordonError ? error : {};
  channel.send(Frame.fail, id, [errorMessage(error), remedy, errorCode(error) ?? "", place]);
}

export function readFailure(fields: FieldReader): CordonError {
  const next = (): string | undefined => (fields.hasMore && fields.text()) || undefined;
  return new CordonError(fields.text(), { remedy: next(), code: next(), place: next() });
}
