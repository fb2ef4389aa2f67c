import { basename, dirname, join, normalize } from "node:path";
import { isWithin } from "../../../core/files.ts";
import type { RootPlan } from "./root-plan.ts";

/** The file is YAML up to pnpm 9, and JSON later. */
const STORE_LINE = /^\s*"?storeDir"?: *["']?(\/[^"'\0\n]{1,1024}\/v(\d+))["']?,?\r?$/m;
const MAX_MODULES_BYTES = 8 << 20;
const FIRST_STORE_WITH_OWN_PREFIX = 11;

/**
 * pnpm refuses to add a package unless its store has the path that `node_modules` was installed from, and picks
 * another path when HOME and the project are different mounts, as they are inside. An empty store at the old
 * path is enough, so the host's store stays out of sight.
 */
export function addPnpmStore(plan: RootPlan): void {
  const { probe, places } = plan;
  const modules = probe.resolve(join(places.project, "node_modules/.modules.yaml"))?.real;
  if (!modules || !places.inProject(modules)) return;
  const [, versioned, version] = STORE_LINE.exec(probe.read(modules, MAX_MODULES_BYTES).toString()) ?? [];
  if (!versioned || normalize(versioned) !== versioned) return;
  const store = dirname(versioned);
  const isWritable = [plan.host.home, places.project, "/tmp", "/var/tmp"].some((folder) => isWithin(store, folder));
  if (!isWritable) {
    // pnpm's choice for a project on another disk than HOME. Elsewhere a hostile project could plant the link.
    if (basename(store) !== ".pnpm-store" || !isWithin(places.project, dirname(store))) return;
    plan.addLinks([{ path: store, target: "/var/tmp" }]);
  }
  plan.env[`${Number(version) < FIRST_STORE_WITH_OWN_PREFIX ? "npm" : "pnpm"}_config_store_dir`] = store;
}
