import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import type { World } from "../e2e/world.ts";

/** Gives the world the registry and CA of whoever runs the tests, with none of their credentials. */
export function useRegistry(world: World) {
  const get = (key: string) => spawnSync("npm", ["config", "get", key], { encoding: "utf8", cwd: "/" }).stdout.trim();
  const caFile = get("cafile") === "null" ? process.env.NODE_EXTRA_CA_CERTS : get("cafile");
  const ca = caFile ? `cafile=${world.home}/ca.crt\n` : "";
  world.write({
    "../.npmrc": `registry=${get("registry")}\naudit=false\nfund=false\nupdate-notifier=false\n${ca}`,
    "../ca.crt": caFile ? readFileSync(caFile, "utf8") : "",
  });
}
