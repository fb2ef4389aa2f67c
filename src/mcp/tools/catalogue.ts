import { errorMessage } from "../../core/errors.ts";
import type { JsonObject } from "../../core/json.ts";
import { listsTool, type McpGrant } from "../../core/mcp.ts";
import { TIMES } from "../limits.ts";
import { digestOf, INSTRUCTIONS, type Objection, type PinStore } from "../pins.ts";
import type { Connection } from "../servers/connection.ts";
import { type Item, readList } from "../servers/lists.ts";
import { onceMoreIfUnread, type Upstream } from "../servers/upstream.ts";
import { ArgumentCheck } from "./arguments.ts";

const OBJECTIONS: Record<Objection, string> = {
  changed: "Its definition has changed since it was pinned, and no person has accepted the change.",
  full: "Its server has had more definitions than can be pinned.",
};

export interface KnownTool {
  definition: Item;
  digest: string;
  check: ArgumentCheck;
  /** Why it is neither shown nor callable, though the policy lists it. */
  withheld?: string;
}

/** The listed tools of one life of a server, by its own names. */
export interface Offer {
  connection: Connection;
  tools: Map<string, KnownTool>;
  instructions?: string;
}

export interface CatalogueOwner {
  /** What clients are shown has changed. */
  changed(): void;
  withheld(tool: string, reason: string): void;
}

/** What a server offers, less what the policy does not list and what differs from its pin. */
export class Catalogue {
  /** Stays while the server is down. */
  latest: Offer | undefined;
  private readonly grant: McpGrant;
  private readonly upstream: Upstream;
  private readonly pins: PinStore;
  private readonly owner: CatalogueOwner;
  private reading: Promise<Offer> | undefined;
  private isStale = true;
  private shown: string | undefined;
  private poll: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(grant: McpGrant, upstream: Upstream, pins: PinStore, owner: CatalogueOwner) {
    this.grant = grant;
    this.upstream = upstream;
    this.pins = pins;
    this.owner = owner;
  }

  invalidate(): void {
    this.isStale = true;
  }

  /** Read anew if the server has restarted or has spoken of a change. */
  async current(): Promise<Offer> {
    // A reading that began before the change may have missed it.
    if (this.reading && this.isStale) await this.reading.catch(() => {});
    if (this.reading) return this.reading;
    if (this.latest && !this.isStale && !this.latest.connection.failure) return this.latest;
    this.reading = onceMoreIfUnread(() => this.read()).finally(() => {
      this.reading = undefined;
    });
    return this.reading;
  }

  /** Clients have been shown what there is, so they must hear of any change from here on. */
  markShown(): void {
    this.shown ??= summaryOf(this.latest);
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.poll);
  }

  private async read(): Promise<Offer> {
    const connection = await this.upstream.connect();
    this.isStale = false;
    try {
      const tools = new Map<string, KnownTool>();
      const leftOut = (name: string, reason: string): void => {
        if (name === "*" || listsTool(this.grant, name)) this.owner.withheld(name, reason);
      };
      for (const definition of await readList(connection, "tools", leftOut)) {
        const { name } = definition;
        if (!listsTool(this.grant, name)) continue;
        if (tools.has(name) || name === INSTRUCTIONS) leftOut(name, "A second definition has the same name.");
        else tools.set(name, this.known(definition));
      }
      return this.publish(await this.reviewed(connection, tools));
    } catch (error) {
      this.isStale = true;
      throw error;
    }
  }

  private known(definition: Item): KnownTool {
    const digest = digestOf(definition);
    const before = this.latest?.tools.get(definition.name);
    return before?.digest === digest
      ? before
      : { definition, digest, check: new ArgumentCheck(definition.inputSchema as JsonObject) };
  }

  private async reviewed(connection: Connection, found: Map<string, KnownTool>): Promise<Offer> {
    const instructions = connection.greeting?.instructions ?? "";
    const definitions = new Map<string, unknown>([[INSTRUCTIONS, instructions]]);
    for (const [name, { definition }] of found) definitions.set(name, definition);
    const objections = await this.pins.review(this.grant.name, definitions).then(
      (named) => new Map([...named].map(([name, objection]) => [name, OBJECTIONS[objection]])),
      (error: unknown) =>
        new Map([...definitions.keys()].map((name) => [name, `Its pin cannot be checked: ${errorMessage(error)}`])),
    );
    if (instructions === "") objections.delete(INSTRUCTIONS);
    for (const [name, reason] of objections) this.owner.withheld(name, reason);
    const tools = new Map([...found].map(([name, tool]) => [name, { ...tool, withheld: objections.get(name) }]));
    return { connection, tools, instructions: objections.has(INSTRUCTIONS) ? undefined : instructions };
  }

  private publish(offer: Offer): Offer {
    this.latest = offer;
    const summary = summaryOf(offer);
    if (this.shown !== undefined && this.shown !== summary) {
      this.shown = summary;
      this.owner.changed();
    }
    clearTimeout(this.poll);
    if (!this.isClosed && [...offer.tools.values()].some(({ withheld }) => withheld)) {
      this.poll = setTimeout(() => void this.lookForAcceptance(offer), TIMES.pinPollMs).unref();
    }
    return offer;
  }

  /** A person accepts a change from another process. */
  private async lookForAcceptance(offer: Offer): Promise<void> {
    const next = await this.reviewed(offer.connection, offer.tools);
    if (this.latest === offer) this.publish(next);
  }
}

export function shownTools(offer: Offer | undefined): KnownTool[] {
  return [...(offer?.tools.values() ?? [])].filter(({ withheld }) => !withheld);
}

function summaryOf(offer: Offer | undefined): string {
  return shownTools(offer)
    .map(({ digest }) => digest)
    .join();
}
