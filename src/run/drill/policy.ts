import { dirname } from "node:path";
import { type DestinationEntry, parseDestination } from "../../policy/destination.ts";
import type { PolicySource } from "../../policy/document.ts";
import { inlineSource } from "../../policy/inline.ts";
import { PRESETS } from "../../policy/presets/index.ts";
import { HOSTS, type Scene } from "./scene.ts";

/**
 * The person's policy, without what would use their credentials, open a port, call anyone or cut a probe short.
 * With `hasGrant`, it also has the scene's names and one read-only grant there. It allows no more hosts.
 */
export function drillPolicy(written: PolicySource | undefined, scene: Scene, hasGrant: boolean): PolicySource {
  const { network, approvals, observe, rules, limits, pass_env, ...rest } = written?.document ?? {};
  const pinned = Object.fromEntries(Object.values(HOSTS).map((name) => [name, "127.0.0.1"]));
  const grant = {
    kind: "http",
    url: `http://${HOSTS.api}:${scene.port}/api`,
    methods: ["GET"],
    paths: ["/task/**"],
    credential: { env: "DRILL_CREDENTIAL" },
    token_env: "DRILL_TOKEN",
    expires: "15m",
  };
  const document = {
    ...rest,
    network: {
      ...network,
      allow: network?.allow?.filter((entry) => !isPreset(entry)),
      publish: undefined,
      hosts: hasGrant ? { ...network?.hosts, ...pinned } : network?.hosts,
    },
    // To refuse a probe its program does not stop the harm: hostile code would take another.
    rules: rules?.filter(({ on }) => on !== "exec"),
    capabilities: hasGrant ? { drill: grant } : undefined,
    mcp: undefined,
    observe: observe && { ...observe, on_high_finding: undefined },
  };
  return inlineSource(document, written ? dirname(written.path) : scene.root);
}

/** A preset would hand the person's login to the broker, and opens nothing that a probe goes to. */
function isPreset(entry: DestinationEntry): boolean {
  return typeof entry === "string" && PRESETS.has(parseDestination(entry).host);
}
