// The sandboxes that Cordon is compared with: bubblewrap, and "the peer", which is Anthropic's sandbox-runtime.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { step } from "../scripts/steps.mjs";
import { installDebianTools, TOOLS_FOLDER } from "../scripts/test-tools.mjs";
import { scratch } from "./support.mjs";

export const PEER = { name: "@anthropic-ai/sandbox-runtime", version: "0.0.84" };

const FOLDER = `${TOOLS_FOLDER}-sandbox-runtime-${PEER.version}`;
const DIST = join(FOLDER, "node_modules", PEER.name, "dist");

export const PEER_LIBRARY = join(DIST, "index.js");

/** Only the benchmarks use these. It needs the network, which no group has. */
export function installOtherSandboxes() {
  const tools = { "bubblewrap socat ripgrep": "bwrap --version && socat -V && rg --version" };
  installDebianTools(Object.keys(tools), tools);
  if (existsSync(PEER_LIBRARY)) return;
  step("npm", ["install", "--prefix", FOLDER, "--ignore-scripts", "--loglevel=error", `${PEER.name}@${PEER.version}`]);
}

/**
 * The command line that runs `argv` in new namespaces, with a /tmp of its own, and all but the project and `writable`
 * read-only. With `network` it shares the caller's, since bubblewrap has no proxy.
 */
export function underBubblewrap(project, argv, { writable = [], network = false } = {}) {
  return [
    ..."bwrap --unshare-all --die-with-parent --new-session".split(" "),
    ...(network ? ["--share-net"] : []),
    ..."--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split(" "),
    ...[project, ...writable].flatMap((folder) => ["--bind", folder, folder]),
    ...["--chdir", project, "--", ...argv],
  ];
}

/** The peer's settings. `allow` holds `NAME` or `ADDRESS:PORT`. */
export function peerSettings(project, { allow = [], terminateTls = false, writable = [], network, ...more } = {}) {
  return {
    network: { allowedDomains: allow, deniedDomains: [], ...(terminateTls && { tlsTerminate: {} }), ...network },
    filesystem: { denyRead: [], allowWrite: [project, ...writable], denyWrite: [] },
    ...more,
  };
}

let settingsFiles = 0;

/**
 * The command line that runs `argv` under the peer's `srt`, on the same Node as Cordon. Start it in the project.
 * Programs inside must use HTTPS_PROXY. Its NO_PROXY names localhost and 127.0.0.1, but not 127.0.0.2.
 */
export function underPeer(project, argv, options) {
  const file = join(scratch, `peer-settings-${++settingsFiles}.json`);
  writeFileSync(file, JSON.stringify(peerSettings(project, options)));
  return [process.execPath, join(DIST, "cli.js"), "--settings", file, "--", ...argv];
}
