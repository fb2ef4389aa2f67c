import { StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  ErrorCode,
  type InitializeResult,
  InitializeResultSchema,
  type JSONRPCMessage,
  LATEST_PROTOCOL_VERSION,
  McpError,
  type Notification,
  ProgressNotificationSchema,
  type Request,
  type RequestId,
  type Result,
  ResultSchema,
  SUPPORTED_PROTOCOL_VERSIONS,
} from "@modelcontextprotocol/sdk/types.js";
import { errorMessage } from "../../core/errors.ts";
import type { McpGrant } from "../../core/mcp.ts";
import { formatDuration } from "../../core/units.ts";
import { VERSION } from "../../core/version.ts";
import { LONGEST_TIMER_MS } from "../../core/wait.ts";
import type { Caller } from "../caller.ts";
import { LIMITS, TIMES } from "../limits.ts";
import { flawIn, Peer, RpcError, relayed, SERVER_ERROR, type Shape } from "../rpc.ts";
import { type Endpoint, type Faults, JUNK, type Link, ServerFailure } from "./link.ts";
import { RemoteLink } from "./remote-link.ts";
import { StdioLink } from "./stdio-link.ts";

export interface ConnectionOwner {
  /** `callers` have requests in flight at the server, the latest last. */
  notified(notification: Notification, callers: Caller[]): void;
  asked(request: Request, callers: Caller[], signal: AbortSignal): Promise<Result>;
  /** `closed` resolves once nothing of it is left. */
  ended(failure: ServerFailure, closed: Promise<void>): void;
}

export interface RequestOptions {
  caller?: Caller;
  timeout?: number;
  /** What the result has to look like. */
  shape?: Shape<unknown>;
}

interface Pending {
  caller: Caller | undefined;
  id?: RequestId;
  timer: NodeJS.Timeout;
  /** Runs from junk until the answer. */
  grace?: NodeJS.Timeout;
  cancel: AbortController;
  failure?: ServerFailure;
}

/** One life of a server, from its start until it fails. */
export class Connection implements Faults {
  /** Set by `initialize`. */
  greeting: InitializeResult | undefined;
  failure: ServerFailure | undefined;
  private readonly grant: McpGrant;
  private readonly owner: ConnectionOwner;
  private readonly link: Link;
  private readonly peer = new Peer();
  /** By progress token. */
  private readonly pending = new Map<number, Pending>();
  private lastToken = 0;
  private lastId: RequestId | undefined;
  private serverRequests = 0;
  /** Why it is to be ended, once the requests in flight have their answers. */
  private fault: string | undefined;

  constructor(grant: McpGrant, endpoint: Endpoint, owner: ConnectionOwner) {
    this.grant = grant;
    this.owner = owner;
    this.link = "url" in endpoint ? new RemoteLink(endpoint, this) : new StdioLink(endpoint, this);
    const send = this.link.send.bind(this.link);
    this.link.send = (message: JSONRPCMessage) => {
      if ("method" in message && "id" in message) this.lastId = message.id;
      return send(message);
    };
    // The SDK's own handler drops progress that comes in one piece with the result.
    this.peer.setNotificationHandler(
      ProgressNotificationSchema,
      ({ params: { progressToken, progress, total, message } }) => {
        const pending = this.pending.get(Number(progressToken));
        pending?.timer.refresh();
        pending?.caller?.progress({ progress, total, message });
      },
    );
    this.peer.fallbackNotificationHandler = async (notification) => owner.notified(notification, this.callers());
    this.peer.fallbackRequestHandler = (request, { signal }) => this.answer(request, signal);
  }

  async initialize(timeout: number): Promise<void> {
    await this.peer.connect(this.link);
    // No roots: a server such as the reference filesystem would take the agent's word over the policy's arguments.
    const capabilities = { elicitation: { form: {} }, ...(this.grant.sampling && { sampling: {} }) };
    const params = {
      protocolVersion: LATEST_PROTOCOL_VERSION,
      capabilities,
      clientInfo: { name: "cordon", version: VERSION },
    };
    const greeting = (await this.request(
      { method: "initialize", params },
      { timeout, shape: InitializeResultSchema },
    )) as InitializeResult;
    if (!SUPPORTED_PROTOCOL_VERSIONS.includes(greeting.protocolVersion)) {
      throw new Error(`Its protocol version is unknown: ${greeting.protocolVersion.slice(0, 40)}`);
    }
    this.link.setProtocolVersion?.(greeting.protocolVersion);
    await this.peer.notification({ method: "notifications/initialized" });
    if (this.failure) throw this.failure;
    this.greeting = greeting;
  }

  /** Rejects with an `RpcError` that the server sent, or with a `ServerFailure`. */
  async request({ method, params }: Request, options: RequestOptions = {}): Promise<Result> {
    const { caller, timeout = this.grant.timeout, shape } = options;
    if (this.failure) throw new ServerFailure(this.grant.name, "has ended", true);
    caller?.signal.throwIfAborted();
    const expire = (): void => {
      // It waits for the client, which can be a person typing.
      if (caller && this.serverRequests > 0) pending.timer.refresh();
      else this.fail(pending, `gave no answer in ${formatDuration(timeout)}`);
    };
    const pending: Pending = {
      caller,
      timer: setTimeout(expire, Math.min(timeout, LONGEST_TIMER_MS)),
      cancel: new AbortController(),
    };
    const progressToken = ++this.lastToken;
    const withdraw = (): void => pending.cancel.abort("The client cancelled it.");
    this.pending.set(progressToken, pending);
    caller?.signal.addEventListener("abort", withdraw);
    try {
      const request = { method, params: caller ? { ...params, _meta: { progressToken } } : params };
      const answer = this.peer.request(request, ResultSchema, {
        signal: pending.cancel.signal,
        timeout: LONGEST_TIMER_MS,
      });
      pending.id = this.lastId;
      const result = await answer;
      const flaw = shape && flawIn(result, shape);
      if (flaw) throw new Error(`gave a malformed answer (${flaw})`);
      return result;
    } catch (error) {
      caller?.signal.throwIfAborted();
      throw pending.failure ?? this.failure ?? this.explain(error);
    } finally {
      clearTimeout(pending.timer);
      clearTimeout(pending.grace);
      caller?.signal.removeEventListener("abort", withdraw);
      this.pending.delete(progressToken);
      if (this.fault && this.pending.size === 0) this.end(this.fault);
    }
  }

  spoil(id: RequestId | undefined, reason: string): void {
    const all = [...this.pending.values()];
    const lost = id === undefined ? this.only() : all.find((pending) => pending.id === Number(id));
    if (lost) this.fail(lost, reason);
    else if (id === undefined && all.length === 0) this.end(reason);
  }

  /** Many servers log to the wrong stream. That is borne while they start, and where the answer follows at once. */
  junk(): void {
    const pending = this.greeting && this.only();
    if (pending) pending.grace ??= setTimeout(() => this.fail(pending, JUNK), TIMES.graceMs);
  }

  end(reason: string): void {
    if (this.failure) return;
    this.failure = new ServerFailure(this.grant.name, reason);
    this.owner.ended(
      this.failure,
      this.link.close().catch(() => {}),
    );
  }

  lastWords(): string | undefined {
    return this.link.lastWords?.();
  }

  /** The other requests in flight may finish first, unless the server no longer answers a ping either. */
  private fail(pending: Pending, reason: string): void {
    pending.failure ??= new ServerFailure(this.grant.name, reason);
    pending.cancel.abort(pending.failure.message);
    this.retire(reason);
  }

  private retire(reason: string): void {
    this.fault ??= reason;
    if (this.pending.size <= 1) return;
    this.peer.request({ method: "ping" }, ResultSchema, { timeout: TIMES.graceMs }).catch((error: unknown) => {
      if (!(error instanceof McpError) || error.code === ErrorCode.RequestTimeout) this.end(reason);
    });
  }

  private explain(error: unknown): unknown {
    if (error instanceof McpError) return relayed(error);
    const status = error instanceof StreamableHTTPError ? (error.code ?? 0) : 0;
    // The specification asks for 404 where a session is gone. Many servers send 400.
    const isSessionGone = this.greeting !== undefined && (status === 404 || status === 400);
    const reason = reasonFor(error, status);
    if (isSessionGone) this.end(reason);
    else if (status < 300) this.retire(reason);
    return new ServerFailure(this.grant.name, reason, isSessionGone);
  }

  private async answer(request: Request, signal: AbortSignal): Promise<Result> {
    if (this.serverRequests >= LIMITS.serverRequestsInFlight) throw new RpcError(SERVER_ERROR, "Too many requests.");
    this.serverRequests++;
    try {
      return await this.owner.asked(request, this.callers(), signal);
    } finally {
      this.serverRequests--;
    }
  }

  private only(): Pending | undefined {
    return this.pending.size === 1 ? this.pending.values().next().value : undefined;
  }

  private callers(): Caller[] {
    return [...this.pending.values()].flatMap(({ caller }) => caller ?? []);
  }
}

function reasonFor(error: unknown, status: number): string {
  const message = errorMessage(error).slice(0, 500);
  if (status >= 300) return `answered with status ${status}${message.replace(/^.*?endpoint(: $)?/, "")}`;
  const isUnparsed =
    status < 0 || error instanceof SyntaxError || (error instanceof Error && error.name === "ZodError");
  return isUnparsed ? JUNK : message;
}
