// All that a provider and the broker know of each other. docs/capabilities/providers.md explains how to write one.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import type { SecretSource } from "../core/capabilities/common.ts";
import type { Decision } from "../core/decision.ts";
import type { HostContext } from "../core/host-context.ts";
import type { HttpRequest, HttpResponse, OutgoingRequest } from "./http/message.ts";
import type { Refusal } from "./refusal.ts";

export interface Provider<Spec, S extends Service<Spec> = Service<Spec>> {
  /** The keys that a delegation may change, each with its test of "no wider than the parent's". */
  narrowing: { [Key in keyof Spec]?: (child: NonNullable<Spec[Key]>, parent: Spec) => boolean };
  /** Reads the credential once, so that a missing one stops the run. Throws a CordonError that names the source. */
  start(spec: Spec, context: ProviderContext): Promise<S>;
  /** Only for a protocol other than HTTP: serves one connection, until it has ended. */
  serve?(session: StreamSession<Spec, S>): Promise<void>;
}

/** One capability of one run. */
export interface Service<Spec> {
  /** As the sandbox addresses them. */
  destinations: Endpoint[];
  /** What makes ordinary tools use a grant. Unless `env` has `token_env`, that is set to the token. */
  inside?(token: string, isDelegated: boolean): InsideSettings;
  /** Where else than in the usual places a request can carry a credential. Names are in lower case. */
  credentialFields?: { headers?: string[]; query?: string[] };
  /** Set if `read` checks each of `pathReadings`. Otherwise a path with a `.` segment is refused. */
  readsEveryPath?: boolean;
  /**
   * Says what an HTTP request would do, and changes nothing. Undefined if the request is about something else at
   * this destination. Throws a Refusal for what it cannot parse or does not know.
   */
  read?(request: HttpRequest): Promise<HttpUse<Spec> | undefined>;
  /** A refusal in the client's own form. Left out: status 403 with JSON. */
  refuse?(request: HttpRequest, decision: Decision): HttpResponse | Promise<HttpResponse>;
}

export interface Endpoint {
  host: string;
  port: number;
}

export interface InsideSettings {
  /** A list is joined by `:`, with the lists of other capabilities. Of two texts, the first capability's stands. */
  env?: Record<string, string | string[]>;
  /** By path below HOME. Not written for a delegated grant. */
  homeFiles?: Record<string, string>;
  gitConfig?: [key: string, value: string][];
}

export interface Use<Spec> {
  /** A short word for rules, such as `push`. */
  operation: string;
  writes: boolean;
  /** What it acts on, for rules, the record and whoever is asked. */
  target: string;
  /** The rest of the exact effect, such as a body or parameters. Only whoever is asked sees it. */
  detail?: string;
  /** A step on the way to a use, such as discovery. It needs a live grant, and is not counted. */
  isFree?: boolean;
  /** Pure. It is asked about the grant and each one above it, with what that one has spent. */
  check(spec: Spec, spent: number): Refusal | undefined;
}

export interface HttpUse<Spec> extends Use<Spec> {
  /** Without this, a WebSocket is refused. */
  takesWebSocket?: boolean;
  /** Runs once the use is allowed, counted and recorded. It may still throw a Refusal. The broker scrubs the result. */
  perform(holding: Holding<Spec>): Promise<HttpResponse>;
}

/** A grant in use. */
export interface Holding<Spec> {
  /** The grant, then each one above it. `spent` is always current. */
  readonly chain: readonly { readonly spec: Spec; readonly spent: number }[];
  /** Aborted when the client leaves, or the grant is revoked or expires. */
  readonly signal: AbortSignal;
  /** Aborted only when the grant is revoked or expires. */
  readonly ending: AbortSignal;
  /** Adds to `spent` along the chain. A negative amount gives back. */
  spend(amount: number): void;
  /** Set where grants outlive the broker. Await it between `spend` and the request. Throws a Refusal. */
  spendingKept?(): Promise<void>;
}

export interface StreamHolding<Spec, S> extends Holding<Spec> {
  readonly service: S;
  /** Checks bounds and rules, waits for a person if need be, counts and records. `signal` withdraws an ask. */
  admit(use: Use<Spec>, signal?: AbortSignal): Promise<Decision>;
  /** Records a refusal of the provider's own. */
  refuse(refusal: Refusal, use?: Use<Spec>): Promise<Decision>;
  /** Why the grant can no longer be used, if so. */
  ended(): Refusal | undefined;
}

export interface StreamSession<Spec, S> {
  stream: Duplex;
  /** Whether `network.allow` also opens this destination, so that a client with its own login may pass unchanged. */
  isListed: boolean;
  /** The grants here that this channel may use with that token, or with none. */
  holdings(token: string | undefined): StreamHolding<Spec, S>[];
  /** Records a refusal that belongs to no grant. */
  refuse(refusal: Refusal): Promise<Decision>;
  /** Completes a TLS handshake with the client, under the run's authority. */
  acceptTls(protocols?: string[]): Promise<Duplex>;
  /** A bare connection to the destination, if `isListed`. */
  dialListed(): Promise<Socket>;
}

export interface ProviderContext {
  /** The capability's name. */
  name: string;
  /** Where credentials are read. */
  host: HostContext;
  /** HOME inside the sandbox. */
  home: string;
  credential(source: SecretSource): Credential;
  /** Runs a program on the host, bounded in time and output, and resolves to what it printed. */
  runCommand(argv: string[], env?: Record<string, string>): Promise<string>;
  /** Declares a secret that the provider read or made itself, so that it is scrubbed from all that goes inside. */
  keepSecret(secret: string): void;
  /** A copy of the same length, without any secret. Only a provider with `serve` has to call it. */
  scrub(bytes: Buffer): Buffer;
  /** Declares a server that the credential may go to. Call it in `start`. */
  reach(options: UpstreamOptions): Upstream;
}

/** A secret text, which is read again when it has changed or expired. It is already declared as a secret. */
export interface Credential {
  get(): Promise<string>;
  /** For when the server has turned it down. */
  invalidate(): void;
  /** Sends with the credential. After a 401, and if `canRepeat`, once more with a fresh one where that differs. */
  attempt(send: (secret: string) => Promise<HttpResponse>, canRepeat: boolean): Promise<HttpResponse>;
}

export interface UpstreamOptions extends Endpoint {
  /** Without TLS, only a loopback or private address is dialled. */
  isSecure: boolean;
  /** Asked at each new connection. */
  tls?(): TlsSettings | Promise<TlsSettings>;
}

export interface TlsSettings {
  /** In place of the usual roots and `network.ca`. */
  ca?: string;
  cert?: string;
  key?: string;
  /** The name to verify, if it is not the host. */
  serverName?: string;
}

/** A server is always verified, and a redirect is never followed. */
export interface Upstream {
  /** The `Host` header that `send` sets. */
  readonly authority: string;
  send(request: OutgoingRequest, signal: AbortSignal): Promise<HttpResponse>;
  /** For another protocol: a bare connection, and TLS on it. */
  connect(signal: AbortSignal): Promise<Socket>;
  secure(socket: Socket, signal: AbortSignal): Promise<TLSSocket>;
}
