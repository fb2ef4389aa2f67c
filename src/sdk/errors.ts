import type { Decision } from "../core/decision.ts";
import { CordonError, type CordonErrorOptions } from "../core/errors.ts";

/** Each kind of failure, with the status that a server gives it. */
export const ERROR_STATUS = {
  invalid: 400,
  unauthenticated: 401,
  denied: 403,
  not_found: 404,
  conflict: 409,
  not_running: 410,
  too_large: 413,
  quota: 429,
  failed: 500,
  unavailable: 503,
} as const;

/** A caller chooses the keys that a field is made of. */
const LONGEST_FIELD = 200;

export type ErrorCode = keyof typeof ERROR_STATUS;

export interface SandboxErrorOptions extends Omit<CordonErrorOptions, "exitCode" | "code" | "place"> {
  /** The part of the request that is at fault, such as `policy.network.allow[0]`. */
  field?: string;
  decision?: Decision;
}

/** What the SDK throws, the same on this machine and through a server. */
export class SandboxError extends CordonError {
  override readonly name: string = "SandboxError";
  override readonly code: ErrorCode;
  readonly field: string | undefined;
  readonly decision: Decision | undefined;

  constructor(code: ErrorCode, message: string, options: SandboxErrorOptions = {}) {
    super(message, options);
    this.code = code;
    this.field = options.field;
    this.decision = options.decision;
  }
}

/** A layer or a person said no. */
export class DeniedError extends SandboxError {
  override readonly name: string = "DeniedError";
  declare readonly decision: Decision;

  constructor(decision: Decision) {
    super("denied", decision.reason, { decision, remedy: decision.remedy });
  }
}

/** A part of a request is at fault. */
export function invalid(field: string, problem: string, remedy?: string): SandboxError {
  const shown = field.slice(0, LONGEST_FIELD);
  return new SandboxError("invalid", `${shown}: ${problem}`, { field: shown, remedy });
}

export function noSuchAsk(id: string): SandboxError {
  return new SandboxError("not_found", `No ask "${id}" is waiting. It may have been answered, withdrawn or timed out.`);
}
