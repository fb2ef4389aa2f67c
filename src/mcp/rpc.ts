import { Protocol } from "@modelcontextprotocol/sdk/shared/protocol.js";
import {
  ErrorCode,
  type JSONRPCMessage,
  JSONRPCMessageSchema,
  McpError,
  type Notification,
  type Request,
  type RequestId,
  type Result,
} from "@modelcontextprotocol/sdk/types.js";
import { isDeeperThan, isObject } from "../core/json.ts";
import { LIMITS } from "./limits.ts";

export const RESOURCE_NOT_FOUND = -32002;
/** JSON-RPC leaves the codes from here down to a server. */
export const SERVER_ERROR = -32000;

/** One end of a connection. The SDK's `Client` and `Server` would reshape what the gateway only passes on. */
export class Peer extends Protocol<Request, Notification, Result> {
  protected assertCapabilityForMethod(): void {}
  protected assertNotificationCapability(): void {}
  protected assertRequestHandlerCapability(): void {}
  protected assertTaskCapability(): void {}
  protected assertTaskHandlerCapability(): void {}
}

/** Thrown from a handler, it is the request's error as it stands. */
export class RpcError extends Error {
  readonly code: number;
  readonly data: unknown;

  constructor(code: number, message: string, data?: unknown) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

/** A peer's own error, without the words that the SDK puts before it. */
export function relayed(error: unknown): unknown {
  if (!(error instanceof McpError)) return error;
  return new RpcError(error.code, error.message.replace(/^MCP error -?\d+: /, ""), error.data);
}

export interface Shape<T> {
  safeParse(
    value: unknown,
  ): { success: true; data: T } | { success: false; error: { issues: { path: PropertyKey[]; message: string }[] } };
}

/** What is wrong with a value, if anything. */
export function flawIn(value: unknown, shape: Shape<unknown>): string | undefined {
  const parsed = shape.safeParse(value);
  if (parsed.success) return undefined;
  const [issue] = parsed.error.issues;
  return `${issue?.path.map(String).join(".") || "it"}: ${issue?.message}`.slice(0, 300);
}

/** The request itself, not the SDK's copy of it, which can lack fields. */
export function checked<T>(request: Request, shape: Shape<T>): T {
  const flaw = flawIn(request, shape);
  if (flaw) throw new RpcError(ErrorCode.InvalidParams, `Invalid ${flaw}`);
  return request as T;
}

export interface Malformed {
  id: RequestId | null;
  error: { code: number; message: string };
  /** It looks like a response, which is never answered. */
  isResponse?: boolean;
}

export const TOO_LARGE: Malformed = {
  id: null,
  error: { code: ErrorCode.InvalidRequest, message: `A message may have at most ${LIMITS.messageBytes} bytes.` },
};
const NOT_JSON: Malformed = { id: null, error: { code: ErrorCode.ParseError, message: "Parse error" } };

/** Undefined if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.startsWith("\ufeff") ? text.slice(1) : text);
  } catch {
    return undefined;
  }
}

export function readMessage(value: unknown): { message: JSONRPCMessage } | Malformed {
  if (value === undefined) return NOT_JSON;
  const isTooDeep = nestsTooDeep(value);
  if (!isTooDeep && JSONRPCMessageSchema.safeParse(value).success) return { message: value as JSONRPCMessage };
  const fields = isObject(value) ? value : {};
  const id = typeof fields.id === "string" || Number.isSafeInteger(fields.id) ? (fields.id as RequestId) : null;
  const message = isTooDeep ? `A message may nest at most ${LIMITS.messageDepth} deep.` : "Invalid Request";
  const isResponse = !("method" in fields) && ("result" in fields || "error" in fields);
  return { id, error: { code: ErrorCode.InvalidRequest, message }, isResponse };
}

export function errorResponse({ id, error }: Malformed): string {
  return JSON.stringify({ jsonrpc: "2.0", id, error });
}

export function nestsTooDeep(value: unknown): boolean {
  return isDeeperThan(LIMITS.messageDepth, value);
}

export function sizeOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}
