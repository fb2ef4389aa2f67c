import { pathPatternProblem } from "../core/http-path.ts";
import type { HostRule } from "../core/policy.ts";
import { didYouMean, refusal } from "./problems.ts";

const COMMON_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const WEBDAV_METHODS = [
  "PROPFIND",
  "PROPPATCH",
  "MKCOL",
  "COPY",
  "MOVE",
  "LOCK",
  "UNLOCK",
  "REPORT",
  "SEARCH",
  "MERGE",
  "MKACTIVITY",
  "CHECKOUT",
  "MKCALENDAR",
  "ACL",
];
const METHODS = [...COMMON_METHODS, "TRACE", "QUERY", "PURGE", ...WEBDAV_METHODS];

type RequestLimits = Pick<HostRule, "methods" | "paths">;

/** The `methods` and `paths` of an allow entry. */
export function requestLimits(methods: string[] | undefined, paths: string[] | undefined): RequestLimits {
  return {
    ...(methods && { methods: checkedList("methods", methods.map(parseMethod)) }),
    ...(paths && { paths: checkedList("paths", paths.map(checkedPath)) }),
  };
}

function checkedList(key: string, items: string[]): string[] {
  if (items.length > 0) return [...new Set(items)];
  throw refusal(
    `This can never match: its list of ${key} is empty.`,
    `List some, or leave the key out to allow all ${key}.`,
  );
}

function parseMethod(text: string): string {
  const method = text.trim().toUpperCase();
  if (METHODS.includes(method)) return method;
  if (method === "CONNECT") {
    throw refusal(
      "CONNECT can never match: a tunnel would hide its requests.",
      "Allow the destination itself. For a proxy, use network.proxy.",
    );
  }
  throw refusal(
    `"${text}" is not a known HTTP method.`,
    didYouMean(method, METHODS) ?? `List each one, as in [${COMMON_METHODS.join(", ")}].`,
  );
}

function checkedPath(pattern: string): string {
  const problem = pathPatternProblem(pattern);
  if (problem === undefined) return pattern;
  throw refusal(
    `The path "${pattern}" can never match: ${problem.replace(/\.$/, "")}.`,
    'Write a path without host or query, as in "/v1/items/*" or "/v1/**".',
  );
}
