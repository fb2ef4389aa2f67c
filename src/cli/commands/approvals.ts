import { Option } from "commander";
import type { Register } from "../command.ts";

export const registerApprovalCommands: Register = (program, host) => {
  const actions = (): Promise<typeof import("./approvals-actions.ts")> => import("./approvals-actions.ts");
  program
    .command("approvals")
    .description("list the actions that wait for an answer, in every live run")
    .option("--json", "print JSON")
    .action(async (flags: { json?: boolean }) => (await actions()).listAsks(host, flags.json === true));
  for (const [answer, description] of [
    ["approve", "let a waiting action go on"],
    ["deny", "refuse a waiting action"],
  ] as const) {
    program
      .command(answer)
      .description(description)
      .argument("<id>")
      .addOption(
        new Option("--for <scope>", "this time, or each time until the run ends")
          .choices(["once", "run"])
          .default("once"),
      )
      .action(async (id: string, flags: { for: "once" | "run" }) =>
        (await actions()).answerAsk(host, id, answer, flags.for),
      );
  }
};
