import { existsSync } from "node:fs";
import { totalmem } from "node:os";
import { dirname } from "node:path";
import { freeSpace, realOrSame } from "../core/files.ts";
import { canonicalHost } from "../core/host.ts";
import type { HostContext } from "../core/host-context.ts";
import { DEFAULT_SHARE_OF_FREE_SPACE } from "../core/limits.ts";
import { describeProxy, describeRequests } from "./describe.ts";
import { entryText, parseDestination } from "./destination.ts";
import { type PolicySource, placeOf } from "./document.ts";
import { resolveLimits } from "./effective.ts";
import { imagePath, resolveImage } from "./isolation.ts";
import { mountPath } from "./mounts.ts";
import { at } from "./problems.ts";
import { webhookWithoutSecret } from "./secrets.ts";
import { ownProxy } from "./upstream/proxy.ts";
import { caFiles } from "./upstream/roots.ts";
import { parseWebUrl } from "./web-url.ts";

/** The most that a project may ask for without trust. A time limit or a share of the processors only narrows. */
function untrustedLimit(name: "memory" | "processes" | "disk", stateDir: string): number {
  if (name !== "disk") return name === "memory" ? totalmem() * 0.75 : 1024;
  let folder = stateDir;
  while (!existsSync(folder)) folder = dirname(folder);
  return Math.min(10 * 1024 ** 3, freeSpace(folder) * DEFAULT_SHARE_OF_FREE_SPACE);
}

/** What a policy gives beyond a run with no policy, one line each. Empty if it only narrows. */
export async function openingsOf(source: PolicySource, host: HostContext): Promise<string[]> {
  const { home, stateDir } = host;
  const { env, pass_env, mounts, limits, workspace, network, approvals, capabilities, image, vm, observe, mcp } =
    source.document;
  const shownPath = (entry: string): string => withTarget(mountPath(entry, source, home));
  const each = <T>(key: string, items: T[] | undefined, describe: (item: T) => string = String): string[] =>
    (items ?? []).map((item) => `${key}: ${describe(item)}`);
  const asked = resolveLimits(source);
  const raised = (["memory", "processes", "disk"] as const).filter(
    (name) => asked[name] !== undefined && asked[name] > untrustedLimit(name, stateDir),
  );
  return [
    // Canonical spellings, so that a name with look-alike letters does not pass for a familiar one.
    ...(network?.allow ?? []).map((entry, index) =>
      at(placeOf(source, `network.allow[${index}]`), () => {
        const requests = typeof entry === "string" ? "" : describeRequests(entry);
        return `network.allow: ${entryText(parseDestination(entry))}${requests}`;
      }),
    ),
    ...(network?.unlisted === "ask" ? ["network.unlisted: ask"] : []),
    // With none, traffic leaves without passing the person's own proxy.
    ...each("network.proxy", present(network?.proxy), () => {
      const proxy = ownProxy(source);
      return proxy ? describeProxy(proxy) : "none";
    }),
    ...each("network.ca", caFiles(source, home), ({ path }) => path),
    ...each("approvals.webhook", present(approvals?.webhook), (url) =>
      at(placeOf(source, "approvals.webhook"), () => webhookWithoutSecret(parseWebUrl(url).href)),
    ),
    ...each(
      "network.hosts",
      Object.entries(network?.hosts ?? {}),
      ([name, address]) => `${canonicalHost(name) ?? name} is ${address}`,
    ),
    ...(mcp ? (await import("./mcp/trust.ts")).serverOpenings(source) : []),
    ...(capabilities || mcp ? (await import("./capabilities/trust.ts")).capabilityOpenings(source, host) : []),
    // An image is fetched by the host, and supplies the program that the typed command means.
    ...(image === undefined || image === "host" ? [] : [`image: ${withTarget(resolveImage(source, undefined, host))}`]),
    ...each(
      "vm.monitor",
      present(vm?.monitor).filter((monitor) => monitor !== "qemu"),
    ),
    ...each(
      "vm.emulation",
      present(vm?.emulation).filter((emulation) => emulation === "accept"),
    ),
    ...each("vm.kernel", present(vm?.kernel), shownPath),
    ...each("vm.modules", present(vm?.modules), shownPath),
    ...each("network.publish", network?.publish),
    ...each("mounts", mounts, shownPath),
    ...each("pass_env", pass_env),
    // PATH, NODE_OPTIONS or an API's address change what the typed command does with what it was given.
    ...each("env", Object.entries(env ?? {}), ([name, value]) => `${name}=${value}`),
    // Each of these lets the project choose what the person learns of the run, or what is stored of them.
    ...(observe?.sensor === "none" || observe?.sensor === "seccomp" ? [`observe.sensor: ${observe.sensor}`] : []),
    ...(observe?.prompts ? ["observe.prompts: true"] : []),
    ...each("workspace.show", workspace?.show),
    ...raised.map((name) => `limits.${name}: ${limits?.[name]}`),
  ];
}

function withTarget(text: string): string {
  const path = imagePath(text);
  return path === undefined || realOrSame(path) === path ? text : `${text}, which leads to ${realOrSame(path)}`;
}

function present<T>(value: T | undefined): T[] {
  return value === undefined ? [] : [value];
}
