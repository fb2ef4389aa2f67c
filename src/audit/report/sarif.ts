import type { Finding, Severity } from "../../core/finding.ts";
import { sha256 } from "../../core/sha256.ts";
import { VERSION } from "../../core/version.ts";
import { below } from "../words.ts";
import type { RunReport } from "./report.ts";

const SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const LEVELS: Record<Severity, string> = { low: "note", medium: "warning", high: "error" };
const RULES: Record<Finding["kind"], string> = {
  "undeclared-effect": "A process did something that its tool call does not account for.",
  "unsupported-claim": "The model said that tests ran or passed, and the processes do not bear it out.",
  "result-mismatch": "The result that the model was given disagrees with the real exit code.",
  loop: "The same tool call failed again and again.",
  conflict: "Two runs that were live at the same time changed the same file.",
};
const BASES = {
  PROJECT: { description: { text: "The top of the project." } },
  CORDON_HOME: { description: { text: "Cordon's state folder." } },
};

/** A SARIF 2.1.0 log. A chain is one SARIF run, since it makes one patch. */
export function sarifOf(runs: RunReport[]): object {
  const rules = Object.entries(RULES).map(([id, text]) => ({ id, shortDescription: { text } }));
  const notes = runs.flatMap(({ id, notSeen }) => notSeen.map((gap) => `Run ${id}: ${gap}`));
  const toolExecutionNotifications = notes.map((note) => ({ level: "note", message: messageOf(note) }));
  return {
    $schema: SCHEMA,
    version: "2.1.0",
    runs: [
      {
        tool: { driver: { name: "Cordon", version: VERSION, rules } },
        originalUriBaseIds: BASES,
        invocations: [{ executionSuccessful: true, toolExecutionNotifications }],
        results: runs.flatMap((run) => run.findings.map((finding) => resultOf(finding, run))),
      },
    ],
  };
}

function resultOf(finding: Finding, { id, project }: RunReport): object {
  const { kind, severity, message, evidence, guestEvidence, toolCall, path } = finding;
  // An event's number is its line in the record.
  const events = evidence.map((seq) => ({
    physicalLocation: {
      artifactLocation: located(`runs/${id}/events.jsonl`, "CORDON_HOME"),
      region: { startLine: seq },
    },
  }));
  const file = path && below(path, project);
  return {
    ruleId: kind,
    ruleIndex: Object.keys(RULES).indexOf(kind),
    level: LEVELS[severity],
    message: messageOf(message),
    locations: file ? [{ physicalLocation: { artifactLocation: located(file, "PROJECT") } }] : events.slice(-1),
    relatedLocations: events.map((location, index) => ({ id: index, ...location })),
    partialFingerprints: { "message/v1": sha256(message) },
    properties: { run: id, severity, evidence, guestEvidence, toolCall },
  };
}

function located(path: string, uriBaseId: keyof typeof BASES): object {
  // The round trip through UTF-8 replaces a lone surrogate, which no URI can hold.
  return { uri: Buffer.from(path).toString().split("/").map(encodeURIComponent).join("/"), uriBaseId };
}

/** In SARIF's plain text, braces make a placeholder and `[text](target)` makes a link. */
function messageOf(text: string): { text: string } {
  return { text: text.replace(/[{}]/g, "$&$&").replaceAll("](", "] (") };
}
