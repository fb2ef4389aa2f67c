import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { toBackground } from "../../core/background.ts";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { ReadStamps } from "../../core/tree.ts";
import { InitClient } from "../protocol/init-client.ts";
import { findLauncher } from "./compile.ts";
import { explainFailure } from "./failures.ts";

/** A launcher that waits for its plan, and then is that sandbox's init. */
export interface Launcher {
  init: InitClient;
  /** Only until it has its plan. */
  readStamps: ReadStamps;
  /** Resolves once every process of the sandbox has ended. */
  stop(): Promise<void>;
  /** Until `stop`, it no longer keeps this process from exiting. */
  unref(): void;
}

/** `isOneOfMany` trades half of the eBPF sensor's ring for more frequent reads of it. */
export async function startLauncher(host: HostContext, isOneOfMany: boolean = false): Promise<Launcher> {
  const path = await findLauncher(host);
  // A session of its own keeps the terminal's signals from reaching it.
  const child = spawn(path, isOneOfMany ? ["one-of-many"] : [], {
    stdio: ["ignore", "ignore", "ignore", "pipe"],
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
  const socket = child.stdio[3] as Socket;
  const init = new InitClient(socket, (errno, step) => explainFailure(errno, step, path));
  return {
    init,
    readStamps: (root, paths) => init.readStamps(root, paths),
    async stop(): Promise<void> {
      child.ref();
      init.close();
      await ended;
    },
    unref(): void {
      for (const handle of [child, socket]) handle.unref();
    },
  };
}
