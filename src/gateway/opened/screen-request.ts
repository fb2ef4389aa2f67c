import type { Decision } from "../../core/decision.ts";
import { type Destination, denial, destinationHost, LOCALHOST, type RequestTraits } from "../decide.ts";
import { type Header, type RequestHead, tokensOf, valuesOf } from "../http/message.ts";

const READING_METHODS = ["GET", "HEAD", "OPTIONS", "TRACE"];
/** Names are compared with `_` read as `-`, as CGI and its heirs do. */
const METHOD_OVERRIDE = /^x[-_](http[-_]method([-_]override)?|method[-_]override)$/i;
const REROUTING = /^(x[-_](original|rewrite)[-_]ur[li]|content_length|transfer_encoding)$/i;
const ESSENTIAL = /^(host|content-length|transfer-encoding)$/i;
/** Offers that clients make unasked, and that a server is free to pass over. */
const DECLINED_UPGRADE = /^(h2c?|tls\/.*)$/;

export interface ScreenedRequest {
  /** What is sent on. */
  head: RequestHead;
  traits: RequestTraits;
  /** The methods that the server is told to act on instead. */
  overrides: string[];
}

export function splitTarget(target: string): { path: string; query: string } {
  const mark = target.indexOf("?");
  return mark < 0 ? { path: target, query: "" } : { path: target.slice(0, mark), query: target.slice(mark + 1) };
}

export function malformedRequest(problem: string): Decision {
  return denial("gateway.http", `The request is refused: ${problem}.`);
}

/** Refuses a request that could reach another host, path or protocol than the one that would be judged. */
export function screenRequest(
  head: RequestHead,
  hasBody: boolean,
  scheme: "http" | "https",
  destination: Destination,
): ScreenedRequest | Decision {
  const { method, target, headers } = head;
  const upgrades = tokensOf(headers, "upgrade");
  const isWebSocket = upgrades.join() === "websocket";
  const problem = [
    method === "CONNECT" && "CONNECT would open a tunnel",
    !/^[A-Z][A-Z_-]{0,31}$/.test(method) && "its method is not a word in upper case",
    !/^\/[!"$-~\x80-\xff]*$/.test(target) && "its target is not a path",
    valuesOf(headers, ":scheme").some((value) => value !== scheme) && `its :scheme is not ${scheme}`,
    headers.some(([name]) => REROUTING.test(name)) && "a header could change its path or its length",
    tokensOf(headers, "connection").some((name) => ESSENTIAL.test(name)) && "Connection would drop a needed header",
    isWebSocket && (hasBody || method !== "GET") && "a WebSocket starts with a GET that has no body",
    !isWebSocket && !upgrades.every((one) => DECLINED_UPGRADE.test(one)) && "only a WebSocket upgrade can pass",
  ].find(Boolean);
  if (problem) return malformedRequest(problem);
  const wrongHost = refuseHost(headers, destination);
  if (wrongHost) return wrongHost;

  const { query } = splitTarget(target);
  const overrides = [
    ...headers.flatMap(([name, value]) => (METHOD_OVERRIDE.test(name) ? value.split(",") : [])),
    ...(query === "" ? [] : new URLSearchParams(query.replaceAll(";", "&")).getAll("_method")),
  ].map((value) => value.trim().toUpperCase());
  if (overrides.length > 1) return malformedRequest("it overrides its method more than once");
  return {
    head: upgrades.length > 0 && !isWebSocket ? { ...head, headers: withoutUpgrade(headers) } : head,
    traits: {
      sendsData: isWebSocket || (hasBody && READING_METHODS.includes(method)),
      overridesMethod: overrides.length > 0,
    },
    overrides,
  };
}

/** Some servers merge trailers into the headers, which have been judged by then. */
export function isForbiddenTrailer([name]: Header): boolean {
  return ESSENTIAL.test(name) || METHOD_OVERRIDE.test(name) || REROUTING.test(name);
}

function refuseHost(headers: Header[], { host, port }: Destination): Decision | undefined {
  const [hosts, authorities] = [valuesOf(headers, "host"), valuesOf(headers, ":authority")];
  const named = [...hosts, ...authorities];
  const agrees = (value: string): boolean => {
    const [, name = "", given] = /^([\w.-]+|\[::1\])(?::([1-9]\d*))?$/.exec(value) ?? [];
    return (name === "[::1]" ? LOCALHOST : destinationHost(name)) === host && Number(given ?? port) === port;
  };
  if (named.length > 0 && hosts.length <= 1 && authorities.length <= 1 && named.every(agrees)) return undefined;
  const reason = `A request on a connection to ${host}:${port} must name that host, once.`;
  return denial("gateway.host", reason, "Have the client connect to the name that it sends as Host.");
}

function withoutUpgrade(headers: Header[]): Header[] {
  const isOffer = (name: string): boolean => /^(upgrade|http2-settings)$/i.test(name);
  return headers.flatMap(([name, value]): Header[] => {
    if (name.toLowerCase() !== "connection") return isOffer(name) ? [] : [[name, value]];
    const kept = value.split(/[\t ,]+/).filter((option) => option && !isOffer(option));
    return kept.length > 0 ? [[name, kept.join(", ")]] : [];
  });
}
