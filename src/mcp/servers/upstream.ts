import type { Notification, Request, Result } from "@modelcontextprotocol/sdk/types.js";
import { type Deferred, deferred } from "../../core/deferred.ts";
import { errorMessage } from "../../core/errors.ts";
import type { McpGrant } from "../../core/mcp.ts";
import { LONGEST_TIMER_MS, waitAtMost } from "../../core/wait.ts";
import type { Caller } from "../caller.ts";
import { TIMES } from "../limits.ts";
import { Connection, type RequestOptions } from "./connection.ts";
import { type Endpoint, ServerFailure } from "./link.ts";

export interface UpstreamOwner {
  open(): Promise<Endpoint>;
  /** Before any other request is sent to it. */
  started(connection: Connection): void;
  failed(failure: ServerFailure, lastWords: string | undefined): void;
  notified(notification: Notification, callers: Caller[]): void;
  asked(request: Request, callers: Caller[], signal: AbortSignal): Promise<Result>;
}

/** Keeps a server running: it is started when first needed, and again when it is needed after a failure. */
export class Upstream {
  private readonly grant: McpGrant;
  private readonly owner: UpstreamOwner;
  private current: Connection | undefined;
  private ready: Promise<Connection> | undefined;
  /** Resolves when the last life is over. */
  private gone: Promise<void> = Promise.resolve();
  private setback: { failure: ServerFailure; delay: number; until: number } | undefined;
  private interrupt: Deferred<undefined> | undefined;
  private isClosed = false;

  constructor(grant: McpGrant, owner: UpstreamOwner) {
    this.grant = grant;
    this.owner = owner;
  }

  /** Undefined unless it runs now. */
  get live(): Connection | undefined {
    return this.current?.greeting && this.current;
  }

  /** Whether its last start failed. */
  get isAiling(): boolean {
    return this.setback !== undefined;
  }

  connect(): Promise<Connection> {
    if (this.isClosed) return Promise.reject(this.closed());
    if (!this.ready && this.setback && Date.now() < this.setback.until) return Promise.reject(this.setback.failure);
    this.ready ??= this.start();
    return this.ready;
  }

  request(request: Request, options?: RequestOptions): Promise<Result> {
    return onceMoreIfUnread(async () => (await this.connect()).request(request, options));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.interrupt?.resolve(undefined);
    this.current?.end("was stopped");
    await this.ready?.catch(() => {});
    await this.gone;
  }

  private async start(): Promise<Connection> {
    const timeout = Math.min(Math.max(this.grant.timeout, TIMES.startMs), LONGEST_TIMER_MS);
    let connection: Connection | undefined;
    try {
      await this.gone;
      connection = this.attach(await this.open(timeout));
      if (this.isClosed) throw this.closed();
      await waitAtMost(connection.initialize(timeout), timeout);
      if (connection.failure || !connection.greeting) throw connection.failure ?? new Error("It gave no answer.");
      this.setback = undefined;
      this.owner.started(connection);
      return connection;
    } catch (error) {
      const reason = `could not be started: ${errorMessage(error).slice(0, 1000)}`;
      const failure = error instanceof ServerFailure ? error : new ServerFailure(this.grant.name, reason);
      const lastWords = connection?.lastWords();
      connection?.end(reason);
      const delay = Math.min(this.setback ? 2 * this.setback.delay : TIMES.firstRetryMs, TIMES.longestRetryMs);
      this.setback = { failure, delay, until: Date.now() + delay };
      this.ready = undefined;
      if (!this.isClosed) this.owner.failed(failure, lastWords);
      throw failure;
    }
  }

  private async open(timeout: number): Promise<Endpoint> {
    if (this.isClosed) throw this.closed();
    const opening = this.owner.open();
    this.interrupt = deferred();
    const endpoint = await waitAtMost(Promise.race([opening, this.interrupt.promise]), timeout);
    if (endpoint) return endpoint;
    const abandoned = opening.then(async (late) => void ("kill" in late && (await late.kill()))).catch(() => {});
    this.gone = waitAtMost(abandoned, TIMES.graceMs);
    throw new Error("It took too long.");
  }

  private attach(endpoint: Endpoint): Connection {
    const connection: Connection = new Connection(this.grant, endpoint, {
      notified: (notification, callers) => this.owner.notified(notification, callers),
      asked: (request, callers, signal) => this.owner.asked(request, callers, signal),
      ended: (failure, closed) => {
        this.current = undefined;
        this.gone = closed;
        // A start that fails reports itself.
        if (!connection.greeting) return;
        this.ready = undefined;
        if (!this.isClosed) this.owner.failed(failure, connection.lastWords());
      },
    });
    this.current = connection;
    return connection;
  }

  private closed(): ServerFailure {
    return new ServerFailure(this.grant.name, "was stopped");
  }
}

export async function onceMoreIfUnread<T>(attempt: () => Promise<T>): Promise<T> {
  try {
    return await attempt();
  } catch (error) {
    if (error instanceof ServerFailure && error.isUnread) return attempt();
    throw error;
  }
}
