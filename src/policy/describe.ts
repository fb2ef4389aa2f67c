import type { Limits } from "../core/limits.ts";
import type { HostRule, Policy } from "../core/policy.ts";
import { formatDuration, formatSize } from "./units.ts";

const LABEL_WIDTH = 19;

/** A policy for a person to read, one entry on each line. The values of `env` are left out. */
export function describePolicy(policy: Policy): string[] {
  const { workspace, network } = policy;
  const rows: [label: string, values: string[]][] = [
    ["profile", [policy.profile]],
    ["isolation", [policy.isolation]],
    ["image", [policy.image]],
    ["env", Object.keys(policy.env)],
    ["pass_env", policy.passEnv],
    ["mounts", policy.mounts],
    ["limits", [describeLimits(policy.limits) || "the defaults"]],
    ["workspace", [workspace.readOnly ? "read-only" : "changes are staged"]],
    ["workspace.hide", workspace.hide],
    ["workspace.show", workspace.show],
    ["workspace.protect", workspace.protect],
    ["network.allow", network.allow.length > 0 ? network.allow.map(describeRule) : ["nothing"]],
    ["network.deny", network.deny.map(describeRule)],
    ["network.hosts", Object.entries(network.hosts).map(([name, address]) => `${name} is ${address}`)],
    ["network.publish", network.publish.map(({ hostPort, port }) => `${port} as the host's localhost:${hostPort}`)],
  ];
  return rows.flatMap(([label, values]) =>
    values.map((value, index) => (index ? "" : label).padEnd(LABEL_WIDTH) + value),
  );
}

function describeLimits({ time, memory, cpus, processes, disk }: Limits): string {
  return [
    time && `time ${formatDuration(time)}`,
    memory && `memory ${formatSize(memory)}`,
    cpus && `cpus ${cpus}`,
    processes && `processes ${processes}`,
    disk && `disk ${formatSize(disk)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function describeRule({ host, ports, rule }: HostRule): string {
  return `${host}${ports === "any" ? " on any port" : `:${ports.join(",")}`}  (${rule})`;
}
