import { join } from "node:path";
import { CordonError } from "../core/errors.ts";
import { withLock } from "../core/lock.ts";
import { busyFolder } from "./marks.ts";
import { type RunInfo, type RunStore, runState } from "./store.ts";

const NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;

export function checkName(store: RunStore, name: string): void {
  if (!NAME.test(name)) {
    throw new CordonError(`"${name}" cannot be a run's name.`, {
      remedy: "Use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit.",
      place: "--name",
    });
  }
  if (store.list().some((run) => run.name === name && runState(run) === "running")) {
    throw new CordonError(`A run named ${name} is still running.`, {
      remedy: `Choose another name, or end it with: cordon stop ${name}`,
      place: "--name",
      code: "conflict",
    });
  }
}

/** Of runs that start at once under one name, one gets it. */
export async function createRun(store: RunStore, fields: Omit<RunInfo, "version" | "id">): Promise<RunInfo> {
  const { name } = fields;
  if (name === undefined) return store.create(fields);
  return withLock(join(busyFolder(store.stateDir), "names.lock"), async () => {
    checkName(store, name);
    return store.create(fields);
  });
}
