import { realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { sha256 } from "../../core/sha256.ts";
import type { PolicySource } from "../document.ts";
import { readProgramFile } from "../read-file.ts";
import { placesOf } from "./credential.ts";
import { describeSpec } from "./describe.ts";
import { commandFiles } from "./exposure.ts";
import { resolveCapabilities } from "./resolve.ts";

export function capabilityOpenings(source: PolicySource, host: HostContext): string[] {
  return resolveCapabilities(source, false, host.home).flatMap(({ rule, spec }) => {
    const { files, commands } = placesOf(spec, host);
    const links = files.filter((file) => realOrSame(file) !== file);
    return [
      `${rule}: ${describeSpec(spec)}`,
      ...links.map((file) => `${rule}: ${file} leads to ${realOrSame(file)}`),
      ...(commands.length > 0 ? [`${rule}: that command runs on the host, outside the sandbox`] : []),
    ];
  });
}

/** What can change without the policy: where a credential's file leads, and the project's files that its command names. */
export function credentialFacts(source: PolicySource, projectRoot: string, host: HostContext): string[] {
  return resolveCapabilities(source, false, host.home).flatMap((capability) => [
    ...placesOf(capability.spec, host).files.map(realOrSame),
    ...commandFiles(capability, projectRoot, host).map((path) => `${path} ${sha256(readProgramFile(path))}`),
  ]);
}
