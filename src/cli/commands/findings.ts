import { Option } from "commander";
import { SEVERITIES } from "../../core/finding.ts";
import type { Register } from "../command.ts";
import { RUN_OR_LATEST, RUN_REFERENCE } from "../command.ts";
import type { ReportOptions } from "./findings-report.ts";

export const registerFindingCommands: Register = (program, host) => {
  program
    .command("report")
    .description("show what a run did, and where its words and deeds part")
    .argument("[run]", RUN_OR_LATEST)
    .addOption(new Option("--format <format>", "how to print it").choices(["text", "markdown", "sarif", "json"]))
    .addOption(new Option("--json", "print JSON").conflicts("format"))
    .addOption(new Option("--fail-on <severity>", "exit 1 if a finding is this grave or graver").choices(SEVERITIES))
    .option("--full", "list every tool call, process and file that the report holds")
    .action(async (run: string | undefined, options: ReportOptions) => {
      await (await import("./findings-report.ts")).report(host, run, options);
    });

  program
    .command("blame")
    .description("show which process, under which tool call, wrote a file")
    .argument("<run>", RUN_REFERENCE)
    .argument("<path>", "a file or a folder")
    .option("--json", "print JSON")
    .action(async (run: string, path: string, options: { json?: boolean }) => {
      await (await import("./findings-blame.ts")).blame(host, run, path, options);
    });
};
