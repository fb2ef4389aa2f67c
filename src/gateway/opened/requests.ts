import { LISTED_HEADER } from "../../core/capability.ts";
import type { Decision, HttpAction } from "../../core/decision.ts";
import { errorCode, errorMessage } from "../../core/errors.ts";
import { pathReadings } from "../../core/http-path.ts";
import type { NetworkPolicy } from "../../core/policy.ts";
import { brokerIsDown, listedOnly } from "../brokered.ts";
import { ambiguousPath, decideDestination, decideRequest, denial } from "../decide.ts";
import {
  type Body,
  type Exchange,
  Malformed,
  type RequestHead,
  type Response,
  type ResponseHead,
  sizeOf,
  type Upstream,
} from "../http/message.ts";
import type { RequestEvent } from "../journal.ts";
import { deniedFields, unreachableFields } from "../refusal.ts";
import { Relay } from "../relay.ts";
import type { OpenedConnection } from "./opened-connection.ts";
import { recordedRequest } from "./recorded-request.ts";
import {
  isForbiddenTrailer,
  malformedRequest,
  type ScreenedRequest,
  screenRequest,
  splitTarget,
} from "./screen-request.ts";
import { tapped } from "./tapped.ts";

/** Stops a request whose body has begun to leave. */
class Stopped extends Error {
  readonly decision: Decision;

  constructor(decision: Decision) {
    super(decision.reason);
    this.decision = decision;
  }
}

/** The requests of one connection: each is screened, judged, recorded, and only then sent on. */
export class Requests {
  private readonly connection: OpenedConnection;
  private readonly scheme: "http" | "https";
  private readonly upstream: Upstream;
  /** All requests have one destination, so the decision on it holds until the policy is replaced. */
  private settled: { policy: NetworkPolicy; decision: Decision } | undefined;

  constructor(connection: OpenedConnection, scheme: "http" | "https", upstream: Upstream) {
    this.connection = connection;
    this.scheme = scheme;
    const { tap } = connection.services;
    this.upstream = tap ? tapped(upstream, tap, connection.destination) : upstream;
  }

  readonly handle = async (exchange: Exchange): Promise<void> => {
    const { destination, services } = this.connection;
    const { head, body } = exchange;
    const action: HttpAction = {
      on: "http",
      scheme: this.scheme,
      ...destination,
      method: head.method,
      ...splitTarget(head.target),
    };
    services.load.requests++;
    try {
      const screened = screenRequest(head, body !== undefined, this.scheme, destination);
      if ("effect" in screened) return await this.refuse(exchange, { ...recordedRequest(action), decision: screened });
      const decision = await this.decide(exchange, action, screened);
      const event = { ...recordedRequest(action, screened.traits), decision };
      if (decision.effect !== "allow") return await this.refuse(exchange, event);
      if (body || screened.traits.sendsData) this.connection.ongoing.add(action);
      const unrecorded = await services.journal.begun({ type: "http.begin", ...event });
      if (unrecorded) return await this.refuse(exchange, { ...event, decision: unrecorded });
      await this.forward(exchange, action, screened, { type: "http.request", ...event });
    } catch {
      exchange.abort();
    } finally {
      services.load.requests--;
      this.connection.ongoing.delete(action);
    }
  };

  private async decide(exchange: Exchange, action: HttpAction, screened: ScreenedRequest): Promise<Decision> {
    const { connection } = this;
    const { admission, allowance, limits, load } = connection.services;
    if (load.requests > limits.openRequests) {
      return denial(
        "gateway.limit",
        `${limits.openRequests} requests are open already.`,
        "Have the client send fewer at once.",
      );
    }
    const policy = connection.policy();
    const listed = this.decideListed(action, screened);
    if (listed.effect === "deny") return listed;
    if (!pathReadings(action.path)) return ambiguousPath();
    const { method, target, headers } = screened.head;
    const headSize = method.length + target.length + sizeOf(headers);
    const tooLarge = allowance.refuse(policy, action.host, headSize + (exchange.body?.length ?? 0));
    if (tooLarge) return tooLarge;

    const options = { signal: exchange.left };
    for (const override of screened.overrides.filter((one) => one !== method)) {
      const allowed: Decision = { ...listed, effect: "allow" };
      const other = await admission.settle({ ...action, method: override }, allowed, options, connection.signal);
      if (other.effect !== "allow") return other;
    }
    const decision = await admission.settle(action, listed, options, connection.signal);
    if (decision.effect !== "allow") return decision;
    // The policy can have changed while a person was asked.
    const latest = connection.policy() === policy ? listed : this.decideListed(action, screened);
    return latest.effect === "deny" ? latest : (connection.spend(headSize) ?? decision);
  }

  private decideListed(action: HttpAction, { traits }: ScreenedRequest): Decision {
    const { isBrokered, services } = this.connection;
    if (isBrokered && !services.broker?.isAlive()) return brokerIsDown(services.broker);
    // A connection that is older than a capability does not lead to the broker.
    const policy = this.connection.policy();
    const applies = isBrokered ? policy : listedOnly(policy);
    if (this.settled?.policy !== policy) {
      this.settled = { policy, decision: decideDestination(applies, action.host, action.port) };
    }
    return decideRequest(applies, action, traits, this.settled.decision);
  }

  /** The broker is told whether the request could pass without a capability. The client cannot say so itself. */
  private headToSend(action: HttpAction, { head, traits }: ScreenedRequest): RequestHead {
    if (!this.connection.isBrokered) return head;
    const headers = head.headers.filter(([name]) => name.toLowerCase() !== LISTED_HEADER);
    const isListed = decideRequest(listedOnly(this.connection.policy()), action, traits).effect === "allow";
    return { ...head, headers: isListed ? [...headers, [LISTED_HEADER, this.scheme]] : headers };
  }

  /** The entry that let a request through, if the broker says that no grant did. Its mark is taken off. */
  private passedAsListed(head: ResponseHead, action: HttpAction, { traits }: ScreenedRequest): Decision | undefined {
    if (!this.connection.isBrokered || head.headers[0]?.[0] !== LISTED_HEADER) return undefined;
    head.headers.shift();
    const listed = decideRequest(listedOnly(this.connection.policy()), action, traits);
    return listed.effect === "allow" ? listed : undefined;
  }

  private async refuse(exchange: Exchange, event: Omit<RequestEvent, "type">): Promise<void> {
    await this.connection.services.journal.refused({ type: "http.request", ...event, status: 403 });
    await exchange.answer(403, deniedFields(event.decision));
  }

  private async forward(
    exchange: Exchange,
    action: HttpAction,
    screened: ScreenedRequest,
    event: RequestEvent,
  ): Promise<void> {
    const { connection } = this;
    const { journal } = connection.services;
    let stopped: Decision | undefined;
    let isAnswered = false;
    const onStopped = (decision: Decision): void => {
      stopped = decision;
      if (isAnswered) void connection.recordRefusal(decision);
    };
    const body = exchange.body && { ...exchange.body, chunks: this.checked(exchange.body, onStopped) };
    let response: Response;
    try {
      response = await this.upstream.send(this.headToSend(action, screened), body, exchange);
    } catch (cause) {
      if (connection.isBrokered && !connection.services.broker?.isAlive())
        stopped ??= brokerIsDown(connection.services.broker);
      if (stopped) return this.refuse(exchange, { ...event, decision: stopped });
      if (exchange.gone.aborted) return journal.ended({ ...event, error: "the client left" });
      const error = errorCode(cause) ?? errorMessage(cause);
      await journal.ended({ ...event, status: 502, error });
      return exchange.answer(502, unreachableFields(connection.destination, event.decision.rule, error));
    }

    isAnswered = true;
    let hasFailed = true;
    try {
      // This line reports an outcome, so the response need not wait for it.
      const decision = this.passedAsListed(response.head, action, screened) ?? event.decision;
      void journal.ended({ ...event, decision, status: response.head.status });
      if (response.tunnel) {
        connection.review = () => {
          const latest = this.decideListed(action, screened);
          return latest.effect === "deny" ? latest : undefined;
        };
        const relay = new Relay(exchange.switchProtocols(response.head), response.tunnel, {
          outward: connection.meter,
        });
        relay.openOutward();
        await relay.done;
      } else {
        await exchange.respond(response.head, response.body);
      }
      hasFailed = false;
    } catch (cause) {
      connection.error ??= `a response was cut short: ${errorCode(cause) ?? errorMessage(cause)}`;
      throw cause;
    } finally {
      await response.finish(hasFailed);
    }
  }

  private async *checked(body: Body, onStopped: (decision: Decision) => void): AsyncGenerator<Buffer> {
    const spend = (size: number): void => {
      const refusal = this.connection.spend(size);
      if (refusal) throw new Stopped(refusal);
    };
    try {
      for await (const chunk of body.chunks) {
        spend(chunk.length);
        yield chunk;
      }
      if (body.trailers.some(isForbiddenTrailer)) throw new Malformed("a trailer could change its meaning");
      spend(sizeOf(body.trailers));
    } catch (error) {
      if (error instanceof Stopped) onStopped(error.decision);
      if (error instanceof Malformed) onStopped(malformedRequest(error.message));
      throw error;
    }
  }
}
