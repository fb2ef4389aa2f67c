import type { HostContext } from "../../core/host-context.ts";
import type { PolicyRequest } from "../../policy/request.ts";
import type { TrustedPolicy } from "../../policy/trust.ts";
import type { Register } from "../command.ts";
import { collect } from "../command.ts";
import { print, printJson, say } from "../output.ts";

interface ShowOptions extends Omit<PolicyRequest, "file"> {
  policy?: string;
  json?: boolean;
}

export const registerPolicyCommands: Register = (program, host) => {
  program
    .command("init")
    .description("write a first cordon.yaml for this project, and trust it")
    .action(async (): Promise<void> => {
      const { initProject } = await import("../../policy/init.ts");
      printTrusted("Wrote and trusted", await initProject(await projectRoot(host), host));
    });

  program
    .command("trust")
    .description("accept this project's cordon.yaml as it is now")
    .action(async (): Promise<void> => {
      const { trustProject } = await import("../../policy/trust.ts");
      printTrusted("Trusted", await trustProject(await projectRoot(host), host));
    });

  const policy = program.command("policy").description("inspect or import a policy");
  policy
    .command("show")
    .description("print the policy that a run with the same options would get")
    .option("--policy <file>", "use this file instead of the project's cordon.yaml")
    .option("--profile <name>", "coding, text or production")
    .option("--isolation <kind>", "container or vm")
    .option("--image <ref>", "host, an image in a registry, or the path of a saved one")
    .option("--allow <host[:port]|preset>", "allow a destination", collect)
    .option("--publish <[hostport:]port>", "publish a port on the host's loopback", collect)
    .option("--env <name[=value]>", "pass or set a variable", collect)
    .option("--timeout <duration>", "limit the run's time, such as 10m")
    .option("--agent <name>", "add what this agent's preset does")
    .option("--json", "print JSON")
    .action((options: ShowOptions): Promise<void> => showPolicy(options, host));
  policy
    .command("import")
    .description("print a policy made from a settings file of @anthropic-ai/sandbox-runtime")
    .argument("<file>", "the settings, such as ~/.srt-settings.json")
    .option("--json", "print the policy as JSON")
    .action((file: string, { json }: { json?: boolean }): Promise<void> => importPolicy(file, json === true, host));
  policy
    .command("schema")
    .description("print the policy file's JSON Schema")
    .option("--json", "print JSON, which is the default")
    .action(async (): Promise<void> => {
      const { policyJsonSchema } = await import("../../policy/schema.ts");
      printJson(policyJsonSchema());
    });
};

async function showPolicy({ policy: file, json, ...flags }: ShowOptions, host: HostContext): Promise<void> {
  const { loadPolicy, withoutSecrets } = await import("../../policy/load.ts");
  const { describePolicy } = await import("../../policy/describe.ts");
  const {
    policy,
    source,
    agent,
    upstreamNotes = [],
  } = await loadPolicy({ ...flags, file }, await projectRoot(host), host);
  if (json) printJson(withoutSecrets(policy));
  else
    print(
      ...describePolicy(policy, agent && (await import("../../policy/agents/describe.ts")).agentRows(agent, policy)),
    );
  say(...(json ? [] : [source ? `From ${source}.` : "There is no policy file."]), ...upstreamNotes);
}

async function importPolicy(file: string, json: boolean, host: HostContext): Promise<void> {
  const { importedLines, importSettings } = await import("../../policy/import/index.ts");
  const { describeFinding } = await import("../../policy/import/findings.ts");
  const imported = importSettings(file, await projectRoot(host), host);
  if (json) printJson(imported.policy);
  else print(...importedLines(imported));
  say(...imported.findings.map(describeFinding));
}

function printTrusted(verb: string, { path, openings }: TrustedPolicy): void {
  print(`${verb} ${path}. It opens${openings.length > 0 ? ":" : " nothing."}`, ...openings.map((line) => `  ${line}`));
}

async function projectRoot(host: HostContext): Promise<string> {
  const { findProject } = await import("../../workspace/project.ts");
  return findProject(host).root;
}
