import { canonicalHost } from "../../core/host.ts";
import { portOfUrl } from "../destination.ts";
import type { NpmSettings } from "./npmrc.ts";

export const DEFAULT_REGISTRY = "https://registry.npmjs.org/";
const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

export interface Registry {
  /** `registry`, or `@scope:registry`. */
  key: string;
  /** Without user, password, query or fragment. */
  url: string;
  /** As a rule spells it. */
  host: string;
  port: number;
}

export function registryKeys(settings: NpmSettings): string[] {
  return [...settings.keys()].filter((key) => /^(@[\w.~-]+:)?registry$/.test(key));
}

/** Undefined unless `text` is an http or https URL that a sandbox could reach. */
export function parseRegistry(key: string, text: string): Registry | undefined {
  if (text.includes("${") || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  const isLoopback = LOOPBACK_NAMES.includes(url.hostname);
  const host = isLoopback ? "localhost" : canonicalHost(url.hostname);
  if (!host || url.port === "0" || !/^https?:$/.test(url.protocol)) return undefined;
  // Inside, the forwarded port is on 127.0.0.1 only.
  if (isLoopback && url.hostname !== "127.0.0.1") url.hostname = "localhost";
  return { key, url: url.origin + url.pathname, host, port: portOfUrl(url) };
}
