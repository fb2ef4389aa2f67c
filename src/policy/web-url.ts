import { canonicalHost } from "../core/host.ts";
import { refusal } from "./problems.ts";

/** Undefined unless `text` is an http or https URL with a usable host and port. */
export function webUrl(text: string): URL | undefined {
  if (!/^\s*https?:\/\//i.test(text) || text.includes("${") || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  return url.port !== "0" && (url.hostname.startsWith("[") || canonicalHost(url.hostname)) ? url : undefined;
}

/** The error does not repeat the text, which can hold a password. */
export function parseWebUrl(text: string): URL {
  const url = webUrl(text);
  if (url) return url;
  throw refusal(
    "This is not an http or https URL.",
    "Write it in full, as in https://example.com:8443. Variables are not expanded.",
  );
}
