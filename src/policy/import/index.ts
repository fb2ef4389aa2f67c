import { resolve } from "node:path";
import { stringify } from "yaml";
import type { HostContext } from "../../core/host-context.ts";
import { printable } from "../../core/text.ts";
import { readNamedFile } from "../read-file.ts";
import type { PolicyDocument } from "../schema.ts";
import { importDomains } from "./domains.ts";
import { describeFinding, type Finding } from "./findings.ts";
import { importPaths } from "./paths.ts";
import { otherSettings, readSettings } from "./settings.ts";

const ORDER: Finding["effect"][] = ["wider", "narrower", "none"];

export interface ImportedPolicy {
  policy: PolicyDocument;
  /** The wider ones come first. */
  findings: Finding[];
}

/** Translates a settings file of @anthropic-ai/sandbox-runtime. */
export function importSettings(file: string, projectRoot: string, host: HostContext): ImportedPolicy {
  const path = resolve(host.cwd, file);
  const settings = readSettings(readNamedFile(path), path);
  const { allow, deny, ...domains } = importDomains(settings, projectRoot, host);
  const { isReadOnly, hide, protect, ...paths } = importPaths(settings, allow.length > 0, projectRoot, host);
  const findings = [...domains.findings, ...paths.findings, ...otherSettings(settings)];
  return {
    policy: {
      version: 1,
      profile: isReadOnly ? "text" : "coding",
      workspace: { hide, protect },
      network: { allow, deny },
    },
    findings: ORDER.flatMap((effect) => findings.filter((finding) => finding.effect === effect)),
  };
}

/** The lines of a policy file, with the findings as comments. */
export function importedLines({ policy, findings }: ImportedPolicy): string[] {
  // Escaped, so that a line break in a setting cannot end its comment.
  const comments = findings.map((finding) => `# ${printable(describeFinding(finding))}`);
  const yaml = stringify(policy, {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
  });
  return ["# Imported from settings of @anthropic-ai/sandbox-runtime.", ...comments, ...yaml.trimEnd().split("\n")];
}
