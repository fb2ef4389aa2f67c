import { isAtLeast } from "../../audit/findings/list.ts";
import { markdownLines, textLines } from "../../audit/report/formats.ts";
import type { RunReport } from "../../audit/report/report.ts";
import { sarifOf } from "../../audit/report/sarif.ts";
import type { Severity } from "../../core/finding.ts";
import type { HostContext } from "../../core/host-context.ts";
import { printable } from "../../core/text.ts";
import { reportChain } from "../../run/report.ts";
import { selectRun } from "../../run/select.ts";
import { printInTurn, safeJson } from "../output.ts";
import { eventsOf } from "./record-read.ts";

export interface ReportOptions {
  format?: "text" | "markdown" | "sarif" | "json";
  json?: boolean;
  failOn?: Severity;
  full?: boolean;
}

export async function report(host: HostContext, reference: string | undefined, options: ReportOptions): Promise<void> {
  const runs = await reportChain(host, selectRun(host, reference), eventsOf);
  await printInTurn(formatted(runs, options));
  const { failOn } = options;
  if (failOn && runs.some(({ findings }) => findings.some(({ severity }) => isAtLeast(severity, failOn))))
    process.exitCode ||= 1;
}

function formatted(runs: RunReport[], { format, json, full = false }: ReportOptions): string {
  if (json || format === "json") {
    // A script that reads `findings` must get those of the whole chain.
    const findings = runs.flatMap(({ id, findings }) => findings.map((finding) => ({ run: id, ...finding })));
    return safeJson({ version: 1, ...runs.at(-1), findings, earlier: runs.slice(0, -1) }, 2);
  }
  if (format === "sarif") return safeJson(sarifOf(runs), 2);
  return (format === "markdown" ? markdownLines : textLines)(runs, full).map(printable).join("\n");
}
