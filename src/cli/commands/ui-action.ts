import { parseAddress } from "../../core/address.ts";
import type { HostContext } from "../../core/host-context.ts";
import { selectRun } from "../../run/select.ts";
import { LocalDriver } from "../../sdk/local/driver.ts";
import { serveOwnConsole } from "../../server/console-own.ts";
import { print, say } from "../output.ts";

export async function serveUi(host: HostContext, reference: string | undefined, listen: string = "0"): Promise<void> {
  const place = reference === undefined ? "" : `/${selectRun(host, reference).run.id}`;
  const { url, token, close } = await serveOwnConsole(new LocalDriver(host), host.user, parseAddress(listen));
  const stopped = new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, resolve);
  });
  say("Open this link. Whoever has it can approve and apply as you, until you press Ctrl-C.");
  print(`${url}/#/runs${place}?token=${token}`);
  await stopped;
  await close();
}
