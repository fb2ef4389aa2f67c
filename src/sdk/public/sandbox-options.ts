import type { SandboxInfo, SandboxUpdate } from "../driver.ts";
import { invalid } from "../errors.ts";
import type { ApprovalHandler } from "./approver.ts";
import type { Capabilities, Policy } from "./catalogue.ts";
import type { ConnectionOptions } from "./connect.ts";
import type { Abortable } from "./options.ts";
import type { PageOptions } from "./page.ts";
import { checkPorts } from "./ports.ts";
import type { NetworkPolicy, SpecOptions } from "./spec.ts";

/** What belongs to this process's handle on a sandbox, and not to the sandbox. */
export interface HandleOptions extends Abortable {
  /** Ports inside, for `domain`. */
  ports?: number[];
  onApproval?: ApprovalHandler;
}

export type CreateOptions = SpecOptions & HandleOptions & ConnectionOptions;

export type ForkOptions = Omit<SpecOptions, "project" | "source" | "from"> & HandleOptions;

export type GetOptions = ({ name: string } | { sandboxId: string }) & HandleOptions & ConnectionOptions;

export interface ListOptions extends PageOptions, Abortable, ConnectionOptions {
  /** Only those with all of these. */
  tags?: Record<string, string>;
  namePrefix?: string;
  status?: SandboxInfo["status"];
  /** Also those of which only the record is left: deleted ones, and those that fetched a source. */
  removed?: boolean;
}

export interface UpdateOptions extends Omit<SandboxUpdate, "policy" | "grant"> {
  /** Each of `network`, `rules` and `approvals` that is given replaces the sandbox's. No other key can change. */
  policy?: Policy;
  grant?: Capabilities;
  networkPolicy?: NetworkPolicy;
  /** Replaces those that `domain` knows. */
  ports?: number[];
}

export const HANDLE_KEYS = ["ports", "onApproval", "signal"];

export const DIFF_KEYS = ["paths", "ignored", "all", "signal"];

export function checkHandleOptions({ ports = [], onApproval = () => {} }: HandleOptions): void {
  checkPorts(ports);
  if (typeof onApproval !== "function") throw invalid("onApproval", "Expected a function.");
}
