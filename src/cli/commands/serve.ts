import type { Register } from "../command.ts";
import type { ServeFlags } from "./serve-action.ts";
import type { TokenFlags } from "./serve-tokens.ts";

const CONFIG = ["--config <file>", "the server's configuration (default: $CORDON_SERVER_CONFIG, or none)"] as const;

export const registerServeCommands: Register = (program, host) => {
  program
    .command("serve")
    .description("offer sandboxes over REST, with the console")
    .option(...CONFIG)
    .option("--listen <host:port>", "default: 127.0.0.1:7410; port 0 takes any free one")
    .option("--plain-http", "let an address other than the loopback go without TLS")
    .option("--self-approval", "let whoever runs a sandbox approve its actions")
    .option("--check", "check the configuration, print what it means, and exit")
    .option("--schema", "print the configuration's JSON Schema, and exit")
    .action(async (flags: ServeFlags) => (await import("./serve-action.ts")).serve(host, flags));

  const actions = (): Promise<typeof import("./serve-tokens.ts")> => import("./serve-tokens.ts");
  const token = program.command("token").description("create, list and revoke a server's tokens");
  token
    .command("create")
    .description("print a new token, once")
    .argument("<user>", "whom it stands for, as records name them")
    .option("--tenant <name>", "needed where there are several")
    .option("--role <role>", "run (default), approve, audit or metrics; repeat it for more", collectRoles)
    .option("--expires <time>", "such as 12h, or never (default: 90d)")
    .option(...CONFIG)
    .option("--json", "print JSON")
    .action(async (user: string, flags: TokenFlags) => (await actions()).createToken(host, user, flags));
  token
    .command("list")
    .alias("ls")
    .description("list the tokens, without their text")
    .option(...CONFIG)
    .option("--json", "print JSON")
    .action(async (flags: TokenFlags) => (await actions()).listTokens(host, flags));
  token
    .command("revoke")
    .description("end a token at once, with its open streams")
    .argument("<id>")
    .option(...CONFIG)
    .action(async (id: string, flags: TokenFlags) => (await actions()).revokeToken(host, id, flags));
};

function collectRoles(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...value.split(",")];
}
