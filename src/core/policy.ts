import type { BrokeredDestination, Capability } from "./capability.ts";
import type { Action } from "./decision.ts";
import type { Limits } from "./limits.ts";
import type { McpServer } from "./mcp.ts";

/** One destination of an allow or deny list. */
export interface HostRule {
  /** A canonical host, or `*.` and a canonical name for everything below that name. */
  host: string;
  ports: number[] | "any";
  /** Where it came from, as decisions name it: `network.allow[2]`, `--allow npm`. */
  rule: string;
  /** Set for a registry configured outside the project, whose name may lead to a loopback or private address. */
  mayBePrivate?: boolean;
  /** With either of these, the entry covers only such HTTP requests, and TLS is opened to see them. */
  methods?: string[];
  /** Patterns as `http-path.ts` reads them. */
  paths?: string[];
}

export interface PublishedPort {
  hostPort: number;
  port: number;
}

export interface UpstreamProxy {
  /** `http://` or `https://`. Any password in it stays out of the record and the sandbox. */
  url: string;
  /** Hosts, or `*.` patterns, that are dialled directly. */
  except: string[];
  /** `network.proxy` if the run's policy names it; else a variable, a tool's setting or the administrator's file. */
  setting?: string;
}

export interface CaOrigin {
  /** `network.ca` if the run's policy names it; else a variable, a tool's setting or the administrator's file. */
  setting: string;
  path?: string;
  /** SHA-256 of each certificate. Only a policy's own files are parsed, so only they have these. */
  fingerprints?: string[];
}

export interface NetworkPolicy {
  /** Presets are already expanded. `localhost` stands for the host's loopback. */
  allow: HostRule[];
  deny: HostRule[];
  /** Canonical name to fixed address. */
  hosts: Record<string, string>;
  publish: PublishedPort[];
  /** The names of the presets in `allow`. */
  presets: string[];
  unlisted: "deny" | "ask";
  /** More roots for upstream TLS, in PEM. */
  ca: string[];
  /** Where each of `ca` came from, in the same order. */
  caOrigins?: CaOrigin[];
  proxy?: UpstreamProxy;
  /** The most bytes that may be sent out. */
  maxSent: { perHost?: number; perRun?: number };
  /** The administrator's allow list, if there is one. What the run allows must be on it too. */
  ceiling?: HostRule[];
  /** The run is a tenant's, so no approval opens the host's loopback to it. */
  isRemote?: boolean;
  /** The destinations of the run's capabilities. The broker names them when it starts, so no policy file has them. */
  brokered?: BrokeredDestination[];
  /** Where `allow` is written, if it is an MCP server's and not the run's. */
  allowKey?: string;
}

/** The patterns that the person gave. The workspace layer adds its defaults. */
export interface WorkspacePolicy {
  readOnly: boolean;
  hide: string[];
  show: string[];
  protect: string[];
  /** Readable, but opening one sets `run.tainted`. Missing if there are none. */
  sensitive?: string[];
}

/** A rule of the action policy. It can only narrow. */
export interface Rule {
  name: string;
  on: Action["on"];
  /** A CEL condition; left out, the rule covers every such action. */
  when?: string;
  effect: "deny" | "ask";
  reason?: string;
  /** Where it is written, as `file:line`. */
  origin?: string;
}

export interface ApprovalPolicy {
  /** Milliseconds. No answer means no. */
  timeout: number;
  /** A URL that each ask is announced to. */
  webhook?: string;
}

/** What is watched, and what follows from it. Each key that is left out has its default. */
export interface ObservePolicy {
  /** `auto`: eBPF where it can be loaded, else seccomp. */
  sensor?: "auto" | "ebpf" | "seccomp" | "none";
  /** Whether the record keeps the text of prompts, replies and tool results. */
  prompts?: boolean;
  /** More destinations whose model traffic is decoded, besides those of `model` capabilities and the vendors' own. */
  models?: { host: string; port: number }[];
  /** What a high finding does to a live run, besides reaching the webhook. */
  onHighFinding?: "report" | "revoke" | "stop";
}

/** How a microVM is run. Paths are absolute. */
export interface VmPolicy {
  monitor: "qemu" | "firecracker";
  /** Whether software emulation may stand in for KVM. */
  emulation: "accept" | "refuse";
  /** The guest's kernel and the folder of its modules. Left out: the distribution's package. */
  kernel?: string;
  modules?: string;
}

/** What an agent does by itself. It is recorded with the policy, so that findings need no preset. */
export interface Housekeeping {
  /** The names that its own processes go by. */
  programs: string[];
  /** Secret files that those look for: below HOME after `~/`, and otherwise by their name. */
  reads: string[];
  /** Where it tries to connect unasked. */
  hosts: string[];
  /** What it asks of its model's server unasked, and the broker refuses: `GET /path`. */
  requests: string[];
}

/** The agent's preset that a run has. What it opens is among the policy's own entries. */
export interface AgentPolicy {
  name: string;
  /** The preset's file. */
  source: string;
  /** The names of the capabilities through which it calls its models. */
  models: string[];
  /** The entries of the policy's `passEnv` that the preset added. */
  passEnv: string[];
  housekeeping: Housekeeping;
}

/** The effective policy: file, profile and flags merged, validated and canonical. */
export interface Policy {
  version: 1;
  profile: "text" | "coding" | "production";
  isolation: "container" | "vm";
  /** Only with `isolation: vm`. */
  vm?: VmPolicy;
  /** `host`, a registry's reference, or the absolute path of an OCI layout or a saved archive. */
  image: string;
  env: Record<string, string>;
  passEnv: string[];
  /** Absolute paths, shown read-only. */
  mounts: string[];
  limits: Limits;
  workspace: WorkspacePolicy;
  network: NetworkPolicy;
  /** Those of the file, then those that presets made. Missing if there are none. */
  capabilities?: Capability[];
  /** Missing if there are none. */
  mcp?: McpServer[];
  rules: Rule[];
  approvals: ApprovalPolicy;
  observe?: ObservePolicy;
  agent?: AgentPolicy;
}

export function judgesPrograms({ rules }: Pick<Policy, "rules">): boolean {
  return rules.some(({ on }) => on === "exec");
}

/** What a tool needs inside to work as it does outside. It never holds a credential. */
export interface ToolSettings {
  env: Record<string, string>;
  /** Files to create in the private HOME, by relative path. */
  homeFiles: Record<string, string | Buffer>;
}
