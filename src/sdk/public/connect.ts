import type { Driver } from "../driver.ts";
import { invalid, SandboxError } from "../errors.ts";
import { type Connection, RemoteDriver } from "../remote/index.ts";
import type { Catalogue } from "./catalogue.ts";

/** Without `url` or `CORDON_URL`, sandboxes run on this machine. */
export interface ConnectionOptions extends Partial<Omit<Connection, "agent">> {
  /** On this machine, in place of a server's configuration: what a policy can pick by name. */
  catalogue?: Catalogue;
}

export interface HandleDriver extends Driver {
  /** Until `signal` is aborted, the sandbox's asks wait even where CI is set. On a server they always do. */
  attend?(id: string, signal: AbortSignal): void;
}

export const CONNECTION_KEYS = ["url", "token", "ca", "fetch", "catalogue"] as const;

let local: Promise<typeof import("./this-machine.ts")> | undefined;

export async function driverFor({ url: given, token, ca, fetch, catalogue }: ConnectionOptions): Promise<Driver> {
  const { CORDON_URL, CORDON_TOKEN } = process.env;
  const url = given ?? (CORDON_URL || undefined);
  if (url !== undefined) {
    if (catalogue) throw invalid("catalogue", "A server has its own.", "Leave it out, or name no server.");
    // The token of one server is not sent to another.
    const isItsServer = !CORDON_URL || String(url) === CORDON_URL;
    return new RemoteDriver({ url, token: token ?? (isItsServer ? CORDON_TOKEN : undefined), ca, fetch });
  }
  const [stray] = Object.entries({ token, ca, fetch }).filter(([, value]) => value !== undefined);
  if (stray) throw invalid(stray[0], "It is for a server, and none is named.", "Give url, or set CORDON_URL.");
  requireFitMachine();
  local ??= import("./this-machine.ts");
  return (await local).driverOfThisMachine(catalogue);
}

function requireFitMachine(): void {
  if (process.platform !== "linux") {
    // In the message too, since an uncaught error shows little else.
    const ways = "Use a Linux VM, WSL2 on Windows, or a remote server.";
    const remedy = "For a server: start cordon serve on Linux, and give its url and a token.";
    throw new SandboxError("unavailable", `Sandboxes run only on Linux. ${ways}`, { remedy });
  }
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major < 20 || (major === 20 && minor < 11)) {
    const message = `Cordon needs Node 20.11 or later, and this is ${process.versions.node}.`;
    throw new SandboxError("unavailable", message, { remedy: "Install a current one from https://nodejs.org." });
  }
}
