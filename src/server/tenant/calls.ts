import { readSnapshot } from "../../run/snapshots.ts";
import { RunStore } from "../../run/store.ts";
import type { Acting, Driver, SandboxInfo, SandboxSpec } from "../../sdk/driver.ts";
import { noSuchAsk, SandboxError } from "../../sdk/errors.ts";
import { admitSpec, admitUpdate } from "./admission.ts";
import type { Tenant } from "./tenant.ts";

/** Each call of a driver as a tenant's `user` gets it, whatever their roles. */
export function callsFor(tenant: Tenant, user: string): Driver {
  const { driver, settings, duties, live } = tenant;
  const as = <T extends Acting>(options: T | undefined): T => ({ ...options, user }) as T;
  const projectOf = (info: { project?: string }): string | undefined =>
    [...settings.offered.projects].find(([, { path }]) => path === info.project)?.[0];
  const shown = (info: SandboxInfo): SandboxInfo => ({ ...info, project: projectOf(info) ?? info.project });

  const idOf = async (reference: string): Promise<string> => {
    const found = await tenant.find(reference);
    if (found.isHere) return found.id;
    throw found.info.status === "running"
      ? new SandboxError("unavailable", `Sandbox ${reference} runs on another server.`, { remedy: "Ask that one." })
      : new SandboxError(
          "conflict",
          `Sandbox ${reference} was interrupted, and its files are on another server's disk.`,
        );
  };
  /** Keeps the sandbox from going idle meanwhile. */
  const using = async <T>(reference: string, work: (id: string) => Promise<T>): Promise<T> => {
    const id = await idOf(reference);
    return work(id).finally(live.get(id)?.activity.begin());
  };
  /** For whatever has a say in what the sandbox does. */
  const driving = <T>(reference: string, work: (id: string) => Promise<T>): Promise<T> =>
    using(reference, async (id) => {
      const runners = live.get(id)?.runners;
      if (!runners?.has(user)) await duties.drive(id, user);
      runners?.add(user);
      return work(id);
    });
  const ending = async <T>(reference: string, work: (id: string) => Promise<T>): Promise<T> => {
    const id = await idOf(reference);
    const done = live.get(id)?.done;
    const result = await tenant.changing(id, () => work(id));
    await done;
    return result;
  };
  const writingHome = <T>(reference: string, work: (id: string) => Promise<T>): Promise<T> =>
    using(reference, async (id) => {
      const info = await driver.get(id);
      if (info.project !== undefined && !settings.offered.projects.get(projectOf(info) ?? "")?.canApply) {
        const remedy = "Take the diff, or ask the operator to set apply: true for the project.";
        throw new SandboxError("denied", "The operator does not let callers write into this project.", { remedy });
      }
      return tenant.changing(id, () => work(id));
    });
  /** A run or a snapshot can outlive the offer of its project. */
  const refuseWithdrawn = ({ from, source }: SandboxSpec): void => {
    const runs = new RunStore(settings.host.stateDir);
    const earlier =
      source?.type === "snapshot" ? readSnapshot(settings.host, source.snapshotId)?.run : from && runs.read(from);
    if (!earlier || earlier.own || projectOf(earlier) !== undefined) return;
    throw new SandboxError("denied", "The operator no longer offers the project that this would go on from.");
  };

  return {
    async create(given, acting) {
      const spec = admitSpec(given, settings);
      if (spec.from !== undefined) spec.from = await idOf(spec.from);
      refuseWithdrawn(spec);
      return shown(await tenant.create(spec, as(acting)));
    },
    async get(reference, acting) {
      const found = await tenant.find(reference);
      return shown(found.isHere ? await driver.get(found.id, as(acting)) : found.info);
    },
    list: async (options) => (await (tenant.shelf?.list(options?.removed) ?? driver.list(as(options)))).map(shown),
    update: (reference, update, acting) =>
      driving(reference, (id) => driver.update(id, admitUpdate(update, settings), as(acting))),
    stop: async (reference, acting) => shown(await ending(reference, (id) => driver.stop(id, as(acting)))),
    remove: (reference, acting) => ending(reference, (id) => driver.remove(id, as(acting))),

    startCommand: (reference, spec, acting) => driving(reference, (id) => tenant.startCommand(id, spec, as(acting))),
    getCommand: async (reference, command, options) => driver.getCommand(await idOf(reference), command, as(options)),
    async *output(reference, command, acting) {
      yield* driver.output(await idOf(reference), command, as(acting));
    },
    writeStdin: (reference, command, data, options) =>
      driving(reference, (id) => driver.writeStdin(id, command, data, as(options))),
    kill: (reference, command, signal, acting) =>
      driving(reference, (id) => driver.kill(id, command, signal, as(acting))),

    writeFile: (reference, path, content, options) =>
      driving(reference, (id) => driver.writeFile(id, path, content, as(options))),
    readFile: (reference, path, acting) => using(reference, (id) => driver.readFile(id, path, as(acting))),
    mkDir: (reference, path, acting) => driving(reference, (id) => driver.mkDir(id, path, as(acting))),
    dial: (reference, port, acting) => driving(reference, (id) => driver.dial(id, port, as(acting))),

    snapshot: (reference, acting) => using(reference, (id) => tenant.snapshot(id, as(acting))),
    snapshots: (acting) => driver.snapshots(as(acting)),
    removeSnapshot: (snapshot, acting) => driver.removeSnapshot(snapshot, as(acting)),

    async *events(reference, query) {
      yield* driver.events(await idOf(reference), as(query));
    },
    approvals: async (reference, acting) =>
      driver.approvals(reference === undefined ? undefined : await idOf(reference), as(acting)),
    async answer(approval, answer, acting) {
      const ask = (await driver.approvals(undefined, as(acting))).find(({ id }) => id === approval);
      if (!ask) throw noSuchAsk(approval);
      // Saying no to one's own action opens nothing.
      if (answer.answer !== "deny") await duties.approve(await driver.get(ask.sandboxId), user);
      await driver.answer(approval, answer, as(acting));
      tenant.services.metrics.add("cordon_approvals_total", { tenant: settings.name, answer: answer.answer });
    },
    beginTool: (reference, request, acting) => driving(reference, (id) => driver.beginTool(id, request, as(acting))),
    endTool: (reference, call, outcome, acting) =>
      driving(reference, (id) => driver.endTool(id, call, outcome, as(acting))),

    grants: async (reference, acting) => driver.grants(await idOf(reference), as(acting)),
    delegate: (reference, request, acting) => driving(reference, (id) => driver.delegate(id, request, as(acting))),
    revoke: async (reference, grant, acting) => driver.revoke(await idOf(reference), grant, as(acting)),

    changes: async (reference, options) => driver.changes(await idOf(reference), as(options)),
    async *diff(reference, options) {
      yield* driver.diff(await idOf(reference), as(options));
    },
    apply: (reference, options) => writingHome(reference, (id) => driver.apply(id, as(options))),
    undo: (reference, acting) => writingHome(reference, (id) => driver.undo(id, as(acting))),
    report: async (reference, acting) => driver.report(await idOf(reference), as(acting)),
    receipt: async (reference, acting) => driver.receipt(await idOf(reference), as(acting)),
  };
}
