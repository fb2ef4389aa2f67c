// What a replica and a worker say beyond the init protocol. docs/architecture/protocols.md describes it.
import type { Enforcement, Limits } from "../../core/limits.ts";
import type { VmPolicy } from "../../core/policy.ts";
import type { Stage } from "../../core/tree.ts";
import type { LayoutOptions } from "../container/layout.ts";

/** Named in the TLS handshake. A replica takes over workers of its predecessor, so a change needs a new number. */
export const WORKER_PROTOCOL = "cordon-worker/1";
/** The worker's own requests to init keep below this. */
export const FIRST_REPLICA_ID = 2 ** 30 + 1;
export const LONGEST_TOKEN = 8 * 1024;
export const TOKEN = /^[\w.~+/=-]+$/;
/** In a `fail` frame, this errno says that the text is a whole message. */
export const WORKERS_OWN_FAILURE = 0;
export const LONGEST_FAILURE = 1024;
/** The name of the tree that holds an image's files. */
export const IMAGE_TREE = "image";

/** What a worker is to build. Each stage's files are in the tree of its name. */
export interface Order extends Pick<LayoutOptions, "mounts" | "links" | "ownFiles" | "apart"> {
  user: string;
  home: string;
  /** The variables that say how to show text. */
  presentation: Record<string, string>;
  homeFiles: LayoutOptions["tools"]["homeFiles"];
  stages: Pick<Stage, "name" | "path">[];
  /** Without `volume`, its files are in `IMAGE_TREE`. */
  image?: { env: Record<string, string>; volume?: string };
  limits: Limits;
  /** Set if the worker is to start a VM. */
  vm?: VmPolicy;
}

/** What it says that it has built. */
export interface Built {
  enforced: Pick<Enforcement, "vm" | "hostUid" | "limits">;
  env: Record<string, string>;
  /** The PATH of Cordon's own tools. */
  toolPath: string;
  generation: string;
  apart: [name: string, mounts: string[]][];
  rlimits: [number, number];
  notes: string[];
}
