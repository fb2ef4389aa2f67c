import {
  type LoggingLevel,
  type LoggingMessageNotification,
  LoggingMessageNotificationSchema,
  type Notification,
} from "@modelcontextprotocol/sdk/types.js";
import type { McpGrant } from "../core/mcp.ts";
import { sha256 } from "../core/sha256.ts";
import { printable } from "../core/text.ts";
import { waitAtMost } from "../core/wait.ts";
import type { Caller } from "./caller.ts";
import type { Journal } from "./journal.ts";
import { LIMITS, TIMES } from "./limits.ts";
import { prefixOf } from "./names.ts";
import type { PinStore } from "./pins.ts";
import { flawIn, RpcError } from "./rpc.ts";
import { answerServer } from "./servers/asks.ts";
import type { Connection } from "./servers/connection.ts";
import type { Endpoint, ServerFailure } from "./servers/link.ts";
import { type Item, LISTS, type ListKind, readList } from "./servers/lists.ts";
import { onceMoreIfUnread, Upstream } from "./servers/upstream.ts";
import { Catalogue, shownTools } from "./tools/catalogue.ts";

const MOST_WARNINGS = 20;

export type Feature = "tools" | "prompts" | "resources";

/** A client's session, as a server's news reach it. */
export interface Listener {
  listChanged(feature: Feature): void;
  logged(server: Server, entry: LoggingMessageNotification["params"], callers: Caller[]): void;
  updated(server: Server, uri: string): void;
}

export interface ServerParts {
  open(): Promise<Endpoint>;
  journal: Journal;
  pins: PinStore;
  warn?(line: string): void;
}

/** One server of the policy, as all sessions share it. It outlives the server's restarts. */
export class Server {
  readonly grant: McpGrant;
  readonly prefix: string;
  readonly upstream: Upstream;
  readonly catalogue: Catalogue;
  readonly listeners = new Set<Listener>();
  /** By the server's own URIs. */
  readonly subscribers = new Map<string, Set<Listener>>();
  private readonly parts: ServerParts;
  private readonly lists = new Map<ListKind, Item[]>();
  private readonly changes = new Map<Feature, NodeJS.Timeout>();
  private readonly noted = new Set<string>();
  private offered: Partial<Record<Feature, unknown>> | undefined;
  private level: LoggingLevel | undefined;
  private warnings = 0;
  private revival: NodeJS.Timeout | undefined;

  constructor(grant: McpGrant, parts: ServerParts) {
    this.grant = grant;
    this.prefix = prefixOf(grant.name);
    this.parts = parts;
    this.upstream = new Upstream(grant, {
      open: () => parts.open(),
      started: (connection) => this.started(connection),
      failed: (failure, lastWords) => this.failed(failure, lastWords),
      notified: (notification, callers) => this.notified(notification, callers),
      asked: (request, callers, signal) => answerServer(grant, parts.journal, { request, callers, signal }),
    });
    this.catalogue = new Catalogue(grant, this.upstream, parts.pins, {
      changed: () => this.announce("tools"),
      withheld: (tool, reason) => this.withheld(tool, reason),
    });
  }

  /** Whether it is granted, and not known to be missing. */
  mayHave(feature: Feature): boolean {
    return (feature === "tools" || this.grant[feature]) && (!this.offered || Boolean(this.offered[feature]));
  }

  /** Never rejects. A server that is down or slow counts with what it had last, so that it holds up no other. */
  async list(kind: ListKind): Promise<Item[]> {
    if (kind === "tools") {
      this.catalogue.invalidate();
      await this.awaitList(kind, this.catalogue.current());
      this.catalogue.markShown();
      return shownTools(this.catalogue.latest).map(({ definition }) => definition);
    }
    if (!this.mayHave(LISTS[kind].feature)) return [];
    const read = async (): Promise<void> => {
      const leftOut = (name: string, reason: string): void => this.withheld(`${name} (${kind})`, reason);
      this.lists.set(kind, await readList(await this.upstream.connect(), kind, leftOut));
    };
    await this.awaitList(kind, onceMoreIfUnread(read));
    this.lists.set(kind, this.lists.get(kind) ?? []);
    return this.lists.get(kind) ?? [];
  }

  /** Starts it. Undefined if it has none, is slow to say, or has changed them. */
  async instructions(): Promise<string | undefined> {
    await this.awaitBriefly(this.catalogue.current(), TIMES.greetingMs);
    return this.catalogue.latest?.instructions;
  }

  async setLevel(level: LoggingLevel): Promise<void> {
    this.level = level;
    const { live } = this.upstream;
    if (live) await this.awaitBriefly(this.sendLevel(live), TIMES.graceMs);
  }

  /** Whether it was the last subscriber. */
  unsubscribe(uri: string, listener: Listener): boolean {
    const listeners = this.subscribers.get(uri);
    listeners?.delete(listener);
    if (listeners?.size) return false;
    this.subscribers.delete(uri);
    return true;
  }

  leave(listener: Listener): void {
    this.listeners.delete(listener);
    for (const uri of this.subscribers.keys()) {
      if (!this.unsubscribe(uri, listener)) continue;
      this.upstream.live?.request({ method: "resources/unsubscribe", params: { uri } }).catch(() => {});
    }
  }

  async close(): Promise<void> {
    this.catalogue.close();
    await this.upstream.close();
    for (const timer of [this.revival, ...this.changes.values()]) clearTimeout(timer);
  }

  private awaitList(kind: ListKind, reading: Promise<unknown>): Promise<void> {
    const explained = reading.catch((error: unknown) => {
      if (error instanceof RpcError) this.withheld("*", `It does not list its ${kind}: ${error.message.slice(0, 300)}`);
    });
    return this.awaitBriefly(explained, TIMES.listMs);
  }

  /** One whose last start failed is tried again, but hardly waited for. */
  private async awaitBriefly(work: Promise<unknown>, milliseconds: number): Promise<void> {
    await waitAtMost(work, this.upstream.isAiling ? TIMES.graceMs : milliseconds).catch(() => {});
  }

  private started(connection: Connection): void {
    this.offered = connection.greeting?.capabilities;
    this.parts.journal.note({ type: "mcp.server", server: this.grant.name, state: "started" });
    this.sendLevel(connection).catch(() => {});
    for (const uri of this.subscribers.keys()) {
      connection.request({ method: "resources/subscribe", params: { uri } }).catch(() => {});
    }
    for (const kind of this.lists.keys()) this.changed(LISTS[kind].feature);
  }

  private failed(failure: ServerFailure, lastWords: string | undefined): void {
    const { journal } = this.parts;
    const reason = journal.reason(lastWords ? `${failure.message} It last said: ${lastWords}` : failure.message);
    journal.note({ type: "mcp.server", server: this.grant.name, state: "failed", reason });
    this.warn(reason);
    this.reviveForSubscribers();
  }

  /** They make no call that would start it. */
  private reviveForSubscribers(): void {
    clearTimeout(this.revival);
    if (this.subscribers.size === 0) return;
    const revive = (): unknown => this.upstream.connect().catch(() => this.reviveForSubscribers());
    this.revival = setTimeout(revive, TIMES.firstRetryMs).unref();
  }

  private async sendLevel(connection: Connection): Promise<void> {
    if (!this.level || !connection.greeting?.capabilities.logging) return;
    await connection.request({ method: "logging/setLevel", params: { level: this.level } });
  }

  private notified(notification: Notification, callers: Caller[]): void {
    const { method, params } = notification;
    const feature = /^notifications\/(tools|prompts|resources)\/list_changed$/.exec(method)?.[1];
    if (feature) this.changed(feature as Feature);
    else if (method === "notifications/message" && !flawIn(notification, LoggingMessageNotificationSchema)) {
      for (const listener of this.listeners)
        listener.logged(this, params as LoggingMessageNotification["params"], callers);
    } else if (method === "notifications/resources/updated" && typeof params?.uri === "string") {
      const { uri } = params;
      // It can be about a part of what was subscribed to.
      const concerned = [...this.subscribers].flatMap(([wanted, listeners]) =>
        uri.startsWith(wanted) ? [...listeners] : [],
      );
      for (const listener of new Set(concerned)) listener.updated(this, uri);
    }
  }

  /** By its own word, or because the policy lists other tools. */
  changed(feature: Feature): void {
    if (feature === "tools") this.catalogue.invalidate();
    if (this.changes.has(feature) || !this.mayHave(feature)) return;
    const act = async (): Promise<void> => {
      this.changes.delete(feature);
      // The catalogue speaks up itself, if the change is one that clients can see.
      if (feature !== "tools") this.announce(feature);
      else if (this.upstream.live) await this.catalogue.current().catch(() => {});
    };
    this.changes.set(feature, setTimeout(act, TIMES.changeMs).unref());
  }

  private announce(feature: Feature): void {
    for (const listener of this.listeners) listener.listChanged(feature);
  }

  private withheld(tool: string, reason: string): void {
    const key = sha256(`${tool}\n${reason}`);
    if (this.noted.has(key) || this.noted.size >= LIMITS.recordedNotes) return;
    this.noted.add(key);
    this.parts.journal.note({ type: "mcp.withhold", server: this.grant.name, tool, reason });
    this.warn(`Withheld from the MCP server ${this.grant.name}: ${tool.slice(0, 100)}. ${reason}`);
  }

  private warn(line: string): void {
    if (this.warnings++ < MOST_WARNINGS) this.parts.warn?.(printable(line));
  }
}
