import { join } from "node:path";
import { errorMessage } from "../core/errors.ts";
import { realOrSame } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import type { PolicySource } from "./document.ts";
import { effectivePolicy } from "./effective.ts";
import { imagePath, resolveImage } from "./isolation.ts";
import { mountPath } from "./mounts.ts";
import { openingsOf } from "./openings.ts";
import { refusal } from "./problems.ts";
import { findProjectPolicy, readProjectFile } from "./read-file.ts";
import { openSource } from "./source.ts";
import { readState, slotOf, writeState } from "./state-files.ts";
import { caFiles, certificatesInFile } from "./upstream/roots.ts";

const TRUST_FORMAT = 1;

/** `trust/<slot>.json`: the one policy that a person accepted for a project. */
interface TrustRecord {
  version: number;
  project: string;
  /** Base64. */
  content: string;
  /** Where its mounts led: a link can be pointed elsewhere without a change to the policy. */
  mounts: string[];
  /** The certificates in its `network.ca` files, which can change without it too. */
  ca: string;
  /** Where its image, kernel and credentials led, and the digests of the project's files that its commands name. */
  others: string[];
}

export interface TrustedPolicy {
  path: string;
  openings: string[];
}

/** Stops unless the project's policy only narrows, or the person has trusted exactly this content here. */
export async function requireTrust(source: PolicySource, projectRoot: string, host: HostContext): Promise<void> {
  const stored = storedTrust(projectRoot, host);
  const current = await trustRecord(source, projectRoot, host);
  const filesOf = ({ mounts, ca = "", others = [] }: Partial<TrustRecord>): string =>
    JSON.stringify([mounts, ca, others]);
  const hasSameFiles = stored && filesOf(stored) === filesOf(current);
  if (hasSameFiles && stored.content === current.content) return;
  const openings = await openingsOf(source, host);
  if (openings.length === 0) return;
  const state = stored ? "has changed since you trusted it" : "is not trusted yet";
  // A line break in an entry must not pass for a line of Cordon's own.
  const lines = openings.map((opening) => `  ${opening.replaceAll("\n", "\\n")}`);
  throw refusal(
    [`${source.path} ${state}, and it would open:`, ...lines].join("\n"),
    "If you agree, run: cordon trust\nTo use another policy, give --policy FILE.",
  );
}

/** Accepts the project's policy as it is now, if it is valid. */
export async function trustProject(projectRoot: string, host: HostContext): Promise<TrustedPolicy> {
  const path = findProjectPolicy(projectRoot);
  if (!path) throw refusal(`There is no cordon.yaml in ${projectRoot}.`, "Write one with: cordon init");
  return trustContent(path, readProjectFile(path), projectRoot, host);
}

export async function trustContent(
  path: string,
  content: Buffer,
  projectRoot: string,
  host: HostContext,
): Promise<TrustedPolicy> {
  const source = await openSource(path, content, host.stateDir);
  await effectivePolicy(source, {}, projectRoot, host);
  // Refuses to replace what a newer Cordon stored.
  storedTrust(projectRoot, host);
  const record = await trustRecord(source, projectRoot, host);
  try {
    writeState(trustFile(projectRoot, host), record);
  } catch (error) {
    throw refusal(`Cannot record the trust: ${errorMessage(error)}`, "Set CORDON_HOME to a folder that you can write.");
  }
  return { path, openings: await openingsOf(source, host) };
}

async function trustRecord(source: PolicySource, project: string, host: HostContext): Promise<TrustRecord> {
  const mounts = (source.document.mounts ?? []).map((entry) => realOrSame(mountPath(entry, source, host.home)));
  const ca = caFiles(source, host.home)
    .map(({ path }) => certificatesInFile(path))
    .join("");
  const { capabilities, mcp, vm } = source.document;
  const paths = [imagePath(resolveImage(source, undefined, host)), vm?.kernel, vm?.modules];
  const others = [
    ...paths.flatMap((entry) => (entry === undefined ? [] : realOrSame(mountPath(entry, source, host.home)))),
    ...(capabilities || mcp ? (await import("./capabilities/trust.ts")).credentialFacts(source, project, host) : []),
  ];
  return { version: TRUST_FORMAT, project, content: source.content.toString("base64"), mounts, ca, others };
}

function storedTrust(projectRoot: string, host: HostContext): Partial<TrustRecord> | undefined {
  const file = trustFile(projectRoot, host);
  const stored = readState<TrustRecord>(file);
  if ((stored?.version ?? 0) > TRUST_FORMAT) {
    throw refusal(`${file} was stored by a newer Cordon (format ${stored?.version}).`, "Upgrade Cordon, or remove it.");
  }
  return stored?.project === projectRoot ? stored : undefined;
}

function trustFile(projectRoot: string, host: HostContext): string {
  return join(host.stateDir, "trust", `${slotOf(Buffer.from(projectRoot)).toString(16)}.json`);
}
