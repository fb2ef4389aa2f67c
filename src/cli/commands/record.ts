import { Option } from "commander";
import type { Register } from "../command.ts";
import { RUN_OR_LATEST } from "../command.ts";
import type { ExportFlags } from "./record-export.ts";
import type { LogOptions } from "./record-read.ts";
import type { VerifyCommandOptions } from "./record-verify.ts";

export const registerRecordCommands: Register = (program, host) => {
  program
    .command("log")
    .description("list a run's events")
    .argument("[run]", RUN_OR_LATEST)
    .option("--type <type>", "only events of this type, or of this family, such as net")
    .option("-f, --follow", "keep listing until the run ends")
    .option("--json", "print one JSON event a line")
    .action(async (run: string | undefined, options: LogOptions) => {
      await (await import("./record-read.ts")).log(host, run, options);
    });

  program
    .command("why")
    .description("explain what a run was denied or not shown, and how to allow it")
    .argument("[run]", RUN_OR_LATEST)
    .option("--json", "print JSON")
    .action(async (run: string | undefined, options: { json?: boolean }) => {
      await (await import("./record-read.ts")).why(host, run, options);
    });

  program
    .command("verify")
    .description("check that a record or a receipt is whole, unchanged and signed")
    .argument("[run|file]", `a receipt, a copy of a record, or ${RUN_OR_LATEST}`)
    .option("--key <file>", "the public key that must have signed it")
    .option("--head <hash>", "a head that the record must contain, as a run's summary prints it")
    .option("--patch <file>", "with a receipt: the patch that it must name")
    .option("--record <run|file>", "with a receipt: the record that must contain its head")
    .option("--json", "print JSON")
    .action(async (target: string | undefined, options: VerifyCommandOptions) => {
      await (await import("./record-verify.ts")).verify(host, target, options);
    });

  program
    .command("receipt")
    .description("print a signed statement of a run's patch, policy, isolation and record")
    .argument("[run]", RUN_OR_LATEST)
    .option("--json", "changes nothing: a receipt is JSON")
    .action(async (run: string | undefined) => {
      await (await import("./record-receipt.ts")).printReceipt(host, run);
    });

  program
    .command("export")
    .description("send a run to an OpenTelemetry receiver, or to a file, as a trace")
    .argument("[run]", RUN_OR_LATEST)
    .option("--otlp <url>", "the receiver's OTLP/HTTP address (default: $OTEL_EXPORTER_OTLP_ENDPOINT)")
    .addOption(new Option("-o, --output <file>", "write OTLP JSON lines to this file instead").conflicts("otlp"))
    .option("-f, --follow", "keep exporting until the run ends")
    .option("--content", "include command lines, tool arguments and any recorded prompts")
    .option("--json", "print the outcome as JSON")
    .action(async (run: string | undefined, flags: ExportFlags) => {
      await (await import("./record-export.ts")).exportRun(host, run, flags);
    });
};
