import type { Finding } from "../../../src/core/finding.ts";

/** For links. It stays the same while other findings are added before it, and while a loop's count goes up. */
export function findingId({ kind, message, toolCall }: Finding): string {
  const text = `${toolCall} ${kind === "loop" ? message.replace(/\d+/g, "") : message}`;
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return `${kind}-${(hash >>> 0).toString(36)}`;
}
