import type { Log } from "../../core/log.ts";
import type { Settings } from "../config/settings.ts";
import { FileStore } from "./files.ts";
import type { Store } from "./store.ts";

/** Brings the store to the current format first. */
export async function openStore({ database, folder }: Settings, log: Log): Promise<Store> {
  if (database === undefined) return FileStore.open(folder);
  return (await import("./postgres/index.ts")).PostgresStore.open(database, log);
}
