import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { HostRule } from "../../core/policy.ts";
import { resolveAllowEntry, resolveDenyEntry } from "../allow.ts";
import { refuseIfDenied } from "../coverage.ts";
import { type DestinationEntry, entryText, parseDestination } from "../destination.ts";
import type { Finding } from "./findings.ts";
import type { Settings } from "./settings.ts";

export interface ImportedDomains {
  allow: DestinationEntry[];
  deny: DestinationEntry[];
  findings: Finding[];
}

export function importDomains({ network }: Settings, projectRoot: string, host: HostContext): ImportedDomains {
  const findings: Finding[] = [];
  const denied: HostRule[] = [];
  const carry = (
    key: "allowedDomains" | "deniedDomains",
    effect: Finding["effect"],
    check: (entry: DestinationEntry, setting: string) => void,
  ): DestinationEntry[] =>
    network[key].flatMap((text, index) => {
      const setting = `network.${key}[${index}]`;
      try {
        // As a map, a word such as npm stays a host and does not become a preset.
        const entry = parseDestination(text);
        check(entry, setting);
        return [entry.host.includes(".") ? entryText(entry) : entry];
      } catch (error) {
        if (!(error instanceof CordonError)) throw error;
        findings.push({ setting, effect, reason: `Left out. ${error.message} ${error.remedy}` });
        return [];
      }
    });

  const deny = carry("deniedDomains", "wider", (entry, setting) => denied.push(...resolveDenyEntry(entry, setting)));
  if (network.deniedDomains.includes("*")) {
    const reason = "deniedDomains has *, so nothing is allowed.";
    return { allow: [], deny, findings: [{ setting: "network.allowedDomains", effect: "none", reason }] };
  }
  const allow = carry("allowedDomains", "narrower", (entry, setting) =>
    refuseIfDenied(resolveAllowEntry(entry, setting, projectRoot, host).rules, denied),
  );
  if (allow.length > 0) {
    const reason =
      "A name without a port is open on 80 and 443 only, and only at a public address. Add HOST:PORT and network.hosts as needed.";
    findings.push({ setting: "network.allowedDomains", effect: "narrower", reason });
  }
  return { allow, deny, findings };
}
