import { type ChildProcess, spawn } from "node:child_process";
import type { Duplex } from "node:stream";
import { toBackground } from "../../core/background.ts";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { findLauncher } from "../container/compile.ts";
import { explainFailure } from "../container/failures.ts";
import { type Identity, sandboxIdentity } from "../container/identity.ts";
import { planFields } from "../container/layout.ts";
import type { Step } from "../container/root-plan.ts";
import { createScratch } from "../container/scratch.ts";
import { InitClient, type InitOptions } from "../protocol/init-client.ts";

/** A jail's descriptors are the standard streams, the control channel, and then those that it is passed. */
export const FIRST_PASSED = 4;

export interface JailOptions {
  host: HostContext;
  /** Made if it is missing. A `private` step makes a writable folder below it. */
  folder: string;
  cgroups: string[];
  steps: Step[];
  /** Open descriptors, or `pipe` for a new socket. */
  passed?: (number | "pipe")[];
  listeners?: InitOptions;
}

/** The launcher, as an unprivileged user in empty namespaces. native/jail is the other end. */
export interface Jail {
  init: InitClient;
  child: ChildProcess;
  identity: Identity;
  /** Resolves to the folders that could not be shown. */
  built: Promise<string[]>;
  ended: Promise<unknown>;
}

export async function startJail({ host, folder, cgroups, steps, passed = [], listeners }: JailOptions): Promise<Jail> {
  const path = await findLauncher(host);
  const identity = sandboxIdentity(host.user);
  createScratch(folder, identity);
  const child = spawn(path, ["jail", `${passed.length}`], {
    stdio: ["ignore", "pipe", "pipe", "pipe", ...passed],
    env: {},
    cwd: "/",
    detached: true,
  });
  if (child.pid === undefined) {
    const cause = await new Promise<Error>((resolve) => child.once("error", resolve));
    throw new CordonError(`Cannot start the launcher: ${cause.message}`, {
      remedy: "Install or build Cordon again.",
      cause,
    });
  }
  toBackground(child, host);
  const ended = new Promise((resolve) => child.on("exit", resolve));
  const init = new InitClient(child.stdio[3] as Duplex, (errno, step) => explainFailure(errno, step, path), listeners);
  const built = init.prepare(planFields(identity, folder, cgroups, steps));
  built.catch(() => {});
  return { init, child, identity, built, ended };
}
