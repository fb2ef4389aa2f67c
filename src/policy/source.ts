import { join } from "node:path";
import { VERSION } from "../core/version.ts";
import type { ParsedPolicy, PolicySource } from "./document.ts";
import { readState, slotOf, writeState } from "./state-files.ts";

const CACHE_FORMAT = 5;
/** Files share these few slots, so the cache never needs cleaning. */
const CACHE_SLOTS = 64;

interface CacheEntry {
  version: number;
  cordon: string;
  /** Base64. */
  content: string;
  parsed: ParsedPolicy;
}

/** Parses a policy file, or recalls the result: yaml and zod take longer to load than a sandbox takes to start. */
export async function openSource(path: string, content: Buffer, stateDir: string): Promise<PolicySource> {
  const slot = join(stateDir, "policy-cache", `${slotOf(content) % CACHE_SLOTS}.json`);
  const key = { version: CACHE_FORMAT, cordon: VERSION, content: content.toString("base64") };
  const cached = readState<CacheEntry>(slot);
  if (
    cached?.parsed &&
    cached.version === key.version &&
    cached.cordon === key.cordon &&
    cached.content === key.content
  ) {
    return { ...cached.parsed, path, content };
  }
  const { parsePolicy } = await import("./parse.ts");
  const parsed = parsePolicy(content, path);
  try {
    writeState(slot, { ...key, parsed } satisfies CacheEntry);
  } catch {
    // Without the cache the next start is only slower.
  }
  return { ...parsed, path, content };
}
