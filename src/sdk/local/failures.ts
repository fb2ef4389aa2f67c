import { CordonError, errorCode, errorMessage } from "../../core/errors.ts";
import type { Acting } from "../driver.ts";
import { DeniedError, ERROR_STATUS, type ErrorCode, SandboxError } from "../errors.ts";

/** A request's fields reach the policy as the command's flags do. */
const FIELD_OF_FLAG: Record<string, string> = { "--env": "env", "--timeout": "timeout", "--name": "name" };

const OF_FILES: Record<string, ErrorCode> = {
  ENOENT: "not_found",
  EACCES: "denied",
  EPERM: "denied",
  EROFS: "denied",
  EISDIR: "invalid",
  ENOTDIR: "invalid",
  EINVAL: "invalid",
  ENXIO: "invalid",
  ELOOP: "invalid",
  ENAMETOOLONG: "invalid",
  ETXTBSY: "conflict",
  ENOSPC: "too_large",
  EDQUOT: "too_large",
  EFBIG: "too_large",
};

/** `refusal` is the code for what Cordon refuses without saying more. An abort stays what its caller made it. */
export function typed(error: unknown, refusal: ErrorCode = "failed", signal?: AbortSignal): unknown {
  if (signal?.aborted) return signal.reason;
  if (error instanceof SandboxError) return error;
  if (!(error instanceof CordonError)) return new SandboxError("failed", errorMessage(error), { cause: error });
  const { code, place, remedy } = error;
  const field = place && fieldOf(place);
  const kind = code && Object.hasOwn(ERROR_STATUS, code) ? (code as ErrorCode) : place ? "invalid" : refusal;
  const message = place?.startsWith("--") && field ? error.message.replace(place, field) : error.message;
  return new SandboxError(kind, message, { field, remedy, cause: error });
}

function fieldOf(place: string): string {
  if (place.startsWith("capabilities.")) return `policy.${place}`;
  // The message has the file and the line.
  return FIELD_OF_FLAG[place] ?? (/^(\/|--)/.test(place) ? "policy" : place);
}

/** For what the sandbox's kernel said to a file call. */
export function typedForFile(error: unknown, signal?: AbortSignal): unknown {
  const kind = error instanceof CordonError ? OF_FILES[errorCode(error) ?? ""] : undefined;
  if (!kind || signal?.aborted) return typed(error, "failed", signal);
  const reason = errorMessage(error);
  if (kind !== "denied") return new SandboxError(kind, reason, { field: "path", cause: error });
  return new DeniedError({ effect: "deny", layer: "sandbox", rule: "files", reason });
}

export async function* typedStream<T>(items: AsyncIterable<T>, type: (error: unknown) => unknown): AsyncGenerator<T> {
  try {
    yield* items;
  } catch (error) {
    throw type(error);
  }
}

/** `refusal` is the code for what Cordon refuses without saying more. */
export async function attempt<T>({ signal }: Acting, refusal: ErrorCode, work: () => T | Promise<T>): Promise<T> {
  try {
    signal?.throwIfAborted();
    return await work();
  } catch (error) {
    throw typed(error, refusal, signal);
  }
}
