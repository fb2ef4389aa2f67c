import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { CordonError, errorMessage } from "../../core/errors.ts";
import { pauseAfter } from "../back-off.ts";
import type { KubeAccess } from "./access.ts";
import type { Draft, KubeObject } from "./objects.ts";

const PAGE = 500;
const MOST_CONNECTIONS = 32;
/** Tells an object that an unanswered try made from another of the same name. */
const CREATION = "cordon/creation";

export type Verb = "get" | "list" | "watch" | "create" | "patch" | "delete";
const METHODS = { get: "GET", list: "GET", watch: "GET", create: "POST", patch: "PATCH", delete: "DELETE" } as const;

export class KubeError extends CordonError {
  /** HTTP's, or 0 if there was no answer. */
  readonly status: number;
  /** The API's own word, such as `AlreadyExists`. */
  readonly reason: string | undefined;
  retryAfterMs = 0;

  constructor(status: number, message: string, reason?: string) {
    super(message, { code: isPassing(status) ? "unavailable" : "failed" });
    this.status = status;
    this.reason = reason;
  }
}

function isPassing(status: number): boolean {
  return status === 0 || status === 429 || status >= 500;
}

export function hasStatus(error: unknown, ...statuses: number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

export interface ClientOptions {
  /** How long a call is tried for. Left out: 10 s. */
  patienceMs?: number;
  pageSize?: number;
}

export interface Listing<T> {
  items: T[];
  /** To watch from. */
  version: string;
}

/** The little of the Kubernetes API that Cordon needs. Every call is safe to send twice, so each is retried. */
export class KubeClient {
  /** Requests sent, retries included. */
  readonly calls: Record<Verb, number> = { get: 0, list: 0, watch: 0, create: 0, patch: 0, delete: 0 };
  private readonly access: KubeAccess;
  private readonly patienceMs: number;
  private readonly pageSize: number;
  private readonly agent = new Agent({ keepAlive: true, maxSockets: MOST_CONNECTIONS });
  private readonly closing = new AbortController();

  constructor(access: KubeAccess, { patienceMs = 10_000, pageSize = PAGE }: ClientOptions = {}) {
    this.access = access;
    this.patienceMs = patienceMs;
    this.pageSize = pageSize;
  }

  /** Undefined if there is no such object. */
  get<T>(path: string): Promise<T | undefined> {
    return this.call<T>("get", path).catch((error) => (hasStatus(error, 404) ? undefined : Promise.reject(error)));
  }

  async list<T>(path: string, query: Record<string, string> = {}): Promise<Listing<T>> {
    type Page = { items: T[]; metadata: { resourceVersion: string; continue?: string } };
    let [items, next, restarts] = [[] as T[], "", 0];
    for (;;) {
      const search = new URLSearchParams({ ...query, limit: `${this.pageSize}`, ...(next && { continue: next }) });
      try {
        const page = await this.call<Page>("list", `${path}?${search}`);
        items.push(...page.items);
        next = page.metadata.continue ?? "";
        if (!next) return { items, version: page.metadata.resourceVersion };
      } catch (error) {
        // The snapshot that the pages came from has expired.
        if (!hasStatus(error, 410) || ++restarts > 3) throw error;
        [items, next] = [[], ""];
      }
    }
  }

  /** Makes one object, however many tries it takes. Rejects with `AlreadyExists` if another has the name. */
  async create<T extends KubeObject>(path: string, draft: Draft<T>): Promise<T> {
    const mark = randomUUID();
    const metadata = { ...draft.metadata, annotations: { ...draft.metadata.annotations, [CREATION]: mark } };
    try {
      return await this.call<T>("create", path, { ...draft, metadata });
    } catch (error) {
      // A quota is checked before the name, so the first try's object can make the second one forbidden.
      if (!hasStatus(error, 403, 409)) throw error;
      const found = await this.get<T>(`${path}/${encodeURIComponent(metadata.name)}`).catch(() => undefined);
      if (found?.metadata.annotations?.[CREATION] === mark) return found;
      throw error;
    }
  }

  /** For what is not stored, such as a TokenReview. */
  post<T>(path: string, body: object): Promise<T> {
    return this.call("create", path, body);
  }

  /** A list is a JSON patch, and an object a merge patch. */
  patch<T>(path: string, patch: object): Promise<T> {
    return this.call("patch", path, patch);
  }

  /** False if the object has gone, or does not meet the preconditions. */
  async delete(
    path: string,
    preconditions: { uid?: string; resourceVersion?: string } = {},
    gracePeriodSeconds?: number,
  ): Promise<boolean> {
    return this.call("delete", path, { preconditions, gracePeriodSeconds }).then(
      () => true,
      (error) => (hasStatus(error, 404, 409) ? false : Promise.reject(error)),
    );
  }

  /** One try, on a connection of its own. `watchObjects` does the rest. */
  openWatch(path: string, signal: AbortSignal): Promise<IncomingMessage> {
    return this.send("watch", path, undefined, signal);
  }

  close(): void {
    this.closing.abort();
    this.agent.destroy();
  }

  private async call<T>(verb: Verb, path: string, body?: object): Promise<T> {
    const deadline = performance.now() + this.patienceMs;
    for (let tries = 0; ; tries++) {
      try {
        const signal = AbortSignal.timeout(Math.ceil(Math.max(deadline - performance.now(), this.patienceMs / 2)));
        return JSON.parse(await text(await this.send(verb, path, body, signal)));
      } catch (cause) {
        const error = cause instanceof KubeError ? cause : unreachable(cause);
        // A conflict without a precondition is a race inside the server, as over a quota's count.
        const isRace = error.reason === "Conflict" && verb !== "delete";
        const mayHaveRotated = error.status === 401 && tries === 0;
        const pause = Math.max(error.retryAfterMs, pauseAfter(tries));
        const isWorthIt = isPassing(error.status) || isRace || mayHaveRotated;
        if (!isWorthIt || performance.now() + pause > deadline) throw error;
        await sleep(pause);
        if (this.closing.signal.aborted) throw error;
      }
    }
  }

  private async send(
    verb: Verb,
    path: string,
    body: object | undefined,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    this.calls[verb]++;
    const { host, port } = this.access;
    const patchType = Array.isArray(body) ? "json-patch+json" : "merge-patch+json";
    const payload = body && Buffer.from(JSON.stringify(body));
    const headers = {
      authorization: `Bearer ${this.access.token()}`,
      accept: "application/json",
      "user-agent": "cordon",
      ...(payload && {
        "content-type": `application/${verb === "patch" ? patchType : "json"}`,
        "content-length": payload.length,
      }),
    };
    const agent = verb === "watch" ? false : this.agent;
    const tls = { ca: this.access.ca(), rejectUnauthorized: true };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ host, port, method: METHODS[verb], path, headers, agent, signal, ...tls }, resolve)
        .on("error", reject)
        .end(payload);
    });
    if ((response.statusCode as number) < 300) return response;
    throw await refusalIn(response);
  }
}

function unreachable(cause: unknown): KubeError {
  const why = (cause as Error).name === "AbortError" ? "It did not answer in time." : errorMessage(cause);
  return new KubeError(0, `Cannot reach the cluster's API server: ${why}`);
}

async function refusalIn(response: IncomingMessage): Promise<KubeError> {
  const [status, body] = [response.statusCode as number, await text(response)];
  let said: { message?: string; reason?: string };
  try {
    said = JSON.parse(body) ?? {};
  } catch {
    said = { message: body.trim().slice(0, 200) };
  }
  const error = new KubeError(status, `The cluster says: ${said.message || `status ${status}`}`, said.reason);
  error.retryAfterMs = 1000 * Number(response.headers["retry-after"]) || 0;
  return error;
}
