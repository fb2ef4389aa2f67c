import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type RequestListener } from "node:http";
import { connect as connectHttp2 } from "node:http2";
import { Agent, createServer as createHttpsServer, request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { onTestFinished } from "vitest";
import type { Action, Decision, Judge, JudgeOptions } from "../../src/core/decision.ts";
import type { HostRule, NetworkPolicy } from "../../src/core/policy.ts";
import { createAuthority } from "../../src/gateway/authority.ts";
import type { GatewayOptions } from "../../src/gateway/gateway.ts";
import { API, allowing, asChannel, listening, open, rig, run, scratchFolder } from "./harness.ts";

/** Signs the test servers' certificates, as a company's authority would. */
export const COMPANY = createAuthority();
export const RUN = createAuthority();
export const SERVER = COMPANY.issue("api.test");

export function only(limits: Partial<HostRule>, more: Partial<NetworkPolicy> = {}): NetworkPolicy {
  return { ...API, allow: [allowing("api.test", "any", limits)], ca: [COMPANY.certificatePem], ...more };
}

export const READ_ONLY = only({ methods: ["GET", "HEAD"], paths: ["/v1/**"] });
export const ANY_PATH = only({ paths: ["/**"] });
export const UNRESTRICTED = only({});

/** A server that keeps each request that it got in full, and answers `hello` unless told otherwise. */
export async function webServer(scheme: "http" | "https" = "https", serve?: RequestListener, identity = SERVER) {
  const seen: { line: string; headers: string[]; body: string }[] = [];
  const keep: RequestListener = async (incoming, response) => {
    const body = await text(incoming).catch(() => undefined);
    if (body === undefined) return;
    seen.push({ line: `${incoming.method} ${incoming.url}`, headers: incoming.rawHeaders, body });
    response.end("hello");
  };
  const server = scheme === "https" ? createHttpsServer(identity, serve ?? keep) : createServer(serve ?? keep);
  return { server, seen, port: await listening(server), lines: () => seen.map(({ line }) => line) };
}

/** A gateway that can open TLS, and clients that reach api.test on this port through it. */
export async function opened(policy: NetworkPolicy, port: number, options: Partial<GatewayOptions> = {}) {
  const gateway = rig(policy, { authority: async () => RUN, ...options }, asChannel);
  const entry = await gateway.door("api.test", port);
  const caFile = join(scratchFolder(), "run.pem");
  writeFileSync(caFile, RUN.certificatePem);
  const agent = new Agent({ keepAlive: true, maxSockets: 1, ca: RUN.certificatePem, servername: "api.test" });
  onTestFinished(() => agent.destroy());

  const start = (method: string, path: string, headers: Record<string, string> = {}) =>
    request({ agent, host: "127.0.0.1", port: entry, method, path, headers: { host: "api.test", ...headers } });
  const tls = async (protocols?: string[]) => {
    const settings = { servername: "api.test", ca: RUN.certificatePem, ALPNProtocols: protocols };
    const socket = connectTls({ socket: await open(entry), ...settings });
    await once(socket, "secureConnect");
    return socket;
  };
  return {
    ...gateway,
    entry,
    start,
    tls,
    plain: () => open(entry),
    curl: (...args: string[]) =>
      run("curl", "-sS", "--cacert", caFile, "--connect-to", `::127.0.0.1:${entry}`, ...args),
    /** All on one connection, for as long as it lasts. */
    async send(method: string, path: string, body?: string | Buffer, headers?: Record<string, string>) {
      const outgoing = start(method, path, headers).end(body);
      const [response] = (await once(outgoing, "response")) as [IncomingMessage];
      const content = await text(response);
      const refusal = response.headers["content-type"] === "application/json" ? JSON.parse(content) : {};
      return { status: response.statusCode, content, ...refusal };
    },
    async http2() {
      const socket = await tls(["h2"]);
      const session = connectHttp2(`https://api.test:${port}`, { createConnection: () => socket }).on(
        "error",
        () => {},
      );
      onTestFinished(() => session.destroy());
      return session;
    },
  };
}

export function ruling(effect: Decision["effect"]): Decision {
  return { effect, layer: "policy", rule: "a-rule", reason: "It says so." };
}

/** A judge that holds what the lists ask about, and what `asks` picks, until the test answers. */
export function person(asks: (action: Action) => boolean = () => false) {
  const waiting: { action: Action; options?: JudgeOptions; answer(effect: "allow" | "deny"): void }[] = [];
  const judge: Judge = async (action, options) => {
    if (!options?.ask && !asks(action)) return undefined;
    return new Promise((resolve) => {
      const answer = (effect: "allow" | "deny") => resolve({ ...ruling(effect), layer: "approval", approval: "a1" });
      options?.signal?.addEventListener("abort", () => answer("deny"));
      waiting.push({ action, options, answer });
    });
  };
  return { judge, waiting };
}
