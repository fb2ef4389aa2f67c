import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { join } from "node:path";
import { CordonError } from "../../core/errors.ts";
import { PACKAGE_ROOT } from "../../core/package-root.ts";
import { type Handlers, Link } from "./link.ts";
import type { BrokerCalls, SupervisorCalls } from "./messages.ts";

/** A broker's process, as its supervisor sees it. It can serve any number of runs. */
export class BrokerProcess {
  readonly link: Link<SupervisorCalls, BrokerCalls>;
  /** The runs that it may ask about. */
  readonly runs = new Map<string, Handlers<SupervisorCalls>>();
  private readonly child: ChildProcess;
  private readonly transport: Socket;

  constructor() {
    // These only say where the code and its caches are.
    const { CORDON_DIST, CORDON_HOME, XDG_STATE_HOME, HOME } = process.env;
    // A session of its own keeps the terminal's signals away. Its stderr could quote a credential, so it has none.
    const child = spawn(process.execPath, [join(PACKAGE_ROOT, "bin/broker.js")], {
      stdio: ["ignore", "ignore", "ignore", "pipe"],
      env: { CORDON_DIST, CORDON_HOME, XDG_STATE_HOME, HOME },
      cwd: "/",
      detached: true,
    });
    this.child = child;
    this.transport = child.stdio[3] as Socket;
    child.on("error", () => this.stop());
    const of = (run: string): Handlers<SupervisorCalls> => {
      const handlers = this.runs.get(run);
      if (!handlers) throw new CordonError("The run has ended.");
      return handlers;
    };
    this.link = new Link<SupervisorCalls, BrokerCalls>(this.transport, {
      side: "supervisor",
      lost: () =>
        new CordonError("The broker has stopped.", {
          remedy: "Go on in a new run: cordon run --continue",
          code: "unavailable",
        }),
      handlers: {
        judge: (call, action) => of(call.run).judge(call, action),
        record: (call, event, isDurable) => of(call.run).record(call, event, isDurable),
        identity: (call, host) => of(call.run).identity(call, host),
      },
    });
  }

  get isAlive(): boolean {
    return !this.transport.destroyed;
  }

  keepParentAlive(does: boolean): void {
    for (const handle of [this.child, this.transport]) handle[does ? "ref" : "unref"]();
  }

  stop(): void {
    this.transport.destroy();
    // One that hangs would not notice, and would live on with the credentials.
    this.child.kill("SIGKILL");
  }
}
