import { expect, test } from "vitest";
import { all, begin, refusalOf, sh } from "../../serve/support.ts";
import { curl, sandboxIn, soon, typesOf, type World, workerOf } from "./world.ts";

export function faults(world: World) {
  const reaching = (more = {}) => ({ policy: { network: { allow: [`api.test:${world.port}`] }, ...more } });
  const api = (path: string, flags?: string) => curl(`http://api.test:${world.port}${path}`, flags);
  const ledger = (path: string) => curl(`http://localhost:${world.port}/ledger${path}`);
  const ticking = () => `for n in $(seq 3000); do ${api("/tick/$n")}; sleep 0.05; done`;
  const connections = async (driver, id) => (await typesOf(driver, id)).filter((type) => type === "net.connect").length;
  const hears = (path: string) => soon(() => expect(world.heard).toContain(path));
  const sql = (text: string) => world.cluster.postgres.sql(text);

  /** Lost its replica and its worker at once. Other tests run while its time passes. */
  let orphan: { id: string; acknowledged: object[] } | undefined;

  /** A receipt is given only for a record whose chain and signatures hold. */
  async function expectWhole(driver, id: string, acknowledged: object[]) {
    await driver.stop(id);
    expect((await all(driver.events(id))).slice(0, acknowledged.length)).toEqual(acknowledged);
    expect((await driver.receipt(id)).signatures).toHaveLength(1);
  }

  test("a killed replica's run goes on at the other, with its files, policy and grants", async () => {
    const [{ id, owner, other, ownerPod }, lost, done] = await Promise.all([
      sandboxIn(world, reaching({ capabilities: { ledger: { uses: 2 } } })),
      world.replicas.driver(world.replicas.doors[0]).create({}),
      sandboxIn(world, { ...reaching(), source: { type: "tarball", url: `http://api.test:${world.port}/files.tar` } }),
    ]);
    await sh(owner, done.id, "echo more >> first.txt");
    await owner.stop(done.id);
    world.heard.length = 0;
    expect(await sh(other, id, ledger("/1"))).toBe("200");
    const command = await begin(other, id, `echo once >> log; ${api("/once")}; sleep 600; echo late >> log`);
    await hears("/once");
    await owner.update(id, { policy: { network: { allow: [] }, capabilities: { ledger: { uses: 2 } } } });
    const waiting = refusalOf(other.getCommand(id, command.id, { wait: true }));
    const [acknowledged, ofLost] = [await all(other.events(id)), await all(other.events(lost.id))];
    const followed = all(other.events(id, { follow: true }));
    orphan = { id: lost.id, acknowledged: ofLost };
    const doomed = await workerOf(world, lost.id);

    const restart = await ownerPod.kill();
    await doomed.signal("SIGKILL");
    expect(await waiting).toMatchObject({ code: "unavailable", message: expect.stringContaining("went away") });
    expect((await other.get(id)).status).toBe("running");
    expect(await sh(other, id, "cat log; grep -las 'slee[p]' /proc/*/cmdline")).toBe("once\n");
    expect(await sh(other, id, api("/closed"))).not.toBe("200");
    expect([await sh(other, id, ledger("/2")), await sh(other, id, ledger("/3"))]).toEqual(["200", "403"]);
    expect(world.heard).toEqual(["/ledger/1", "/once", "/ledger/2"]);
    await expectWhole(other, id, acknowledged);
    const events = await followed;
    expect(events.map(({ seq }) => seq)).toEqual(events.map((_, at) => at + 1));
    expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(["run.resume", "run.end"]));

    const fork = await other.create({ from: done.id });
    expect(await sh(other, fork.id, "cat first.txt")).toBe("first\nmore\n");
    expect(await other.changes(done.id)).toMatchObject([{ path: "first.txt", status: "modified" }]);
    await other.stop(fork.id);

    restart();
    await world.cluster.ready();
  });

  test("a replica that has lost its hold writes nothing, and lets nothing out", async () => {
    const { id, owner, other } = await sandboxIn(world, reaching());
    await begin(owner, id, ticking());
    await hears("/tick/2");
    const worker = await workerOf(world, id);
    const lines = `select count(*) from cordon_live_files where run = '${id}'`;
    // As another replica's takeover does, but with the worker still here.
    await sql(`update cordon_holds set token = gen_random_uuid() where run = '${id}'`);
    const stored = await sql(lines);
    await soon(() => expect(worker.log).not.toBe(""));
    expect(await sql(lines)).toBe(stored);

    await sql(`update cordon_holds set token = null, replica = null, left_at = now() where run = '${id}'`);
    expect(await sh(other, id, api("/again"))).toBe("200");
    // The last decision that was stored may never have had its effect.
    expect([0, 1]).toContain((await connections(other, id)) - world.heard.length);
  });

  test("with the broker killed, a capability opens nothing and a grant is refused, until it is back", async () => {
    const { id, other } = await sandboxIn(world, { policy: { capabilities: { ledger: { uses: 2 } } } });
    expect(await sh(other, id, ledger("/1"))).toBe("200");
    const restart = await world.cluster.node.live("broker")[0].kill();
    expect(await sh(other, id, ledger("/away"))).not.toBe("200");
    const refused = await refusalOf(other.delegate(id, { from: "ledger" }));
    expect(refused).toMatchObject({ code: "unavailable", message: expect.stringContaining("broker") });
    restart();
    await soon(() => other.grants(id).then((grants) => expect(grants).toMatchObject([{ state: "active" }])));
    await soon(async () => expect(await sh(other, id, ledger("/2"))).toBe("200"));
    expect([await sh(other, id, ledger("/3")), world.heard]).toEqual(["403", ["/ledger/1", "/ledger/2"]]);
  });

  test("with its worker killed, a run ends with the cause, and its record is whole", async () => {
    const { id, other } = await sandboxIn(world, reaching());
    const command = await begin(other, id, `${api("/once")}; sleep 600`);
    await hears("/once");
    const acknowledged = await all(other.events(id));
    const waiting = other.getCommand(id, command.id, { wait: true }).catch((error) => error);
    await (await workerOf(world, id)).signal("SIGKILL");
    expect(await waiting).not.toMatchObject({ exitCode: 0 });
    const events = await all(other.events(id, { follow: true }));
    expect(events.at(-1)).toMatchObject({ type: "run.end", reason: "failed", error: expect.stringContaining("Pod") });
    await soon(async () => expect((await refusalOf(begin(other, id, "true"))).code).toBe("not_running"));
    await expectWhole(other, id, acknowledged);
    expect(world.heard).toEqual(["/once"]);
  });

  test("with the API server killed, runs go on, and a new one is refused or waits for it", async () => {
    const { id, owner, other } = await sandboxIn(world, reaching());
    await world.cluster.apiServer.kill();
    const starting = owner
      .create({ name: "meanwhile", policy: { limits: { memory: "1GiB" } } })
      .catch((error) => error);
    expect([await sh(other, id, api("/meanwhile")), (await other.stop(id)).status]).toEqual(["200", "stopped"]);
    await world.cluster.apiServer.start();
    const outcome = await starting;
    if (outcome instanceof Error) expect(outcome.code).toBe("unavailable");
    else await other.stop(outcome.id);
    const named = (await other.list()).filter(({ name }) => name === "meanwhile");
    expect([named.length, world.heard]).toEqual([outcome instanceof Error ? 0 : 1, ["/meanwhile"]]);
  });

  test("a run whose worker never returns is interrupted, and its Pod is deleted", async ({ skip }) => {
    skip(!orphan, "It needs the test of a killed replica.");
    const [{ id, acknowledged }, driver] = [orphan, world.replicas.driver(world.replicas.doors[0])];
    await soon(async () => expect((await driver.get(id)).status).toBe("interrupted"));
    const events = await all(driver.events(id));
    expect(events.slice(0, acknowledged.length)).toEqual(acknowledged);
    expect(events.at(-1)).toMatchObject({ type: "run.end", error: expect.stringContaining("did not come back") });
    expect((await refusalOf(driver.receipt(id))).message).toContain("nobody saw it end");
    await soon(async () => expect(await workerOf(world, id)).toBeUndefined());
  });

  test("with the database killed, nothing new leaves a sandbox, open connections are cut, and the run goes on afterwards", async () => {
    const { id, owner, other } = await sandboxIn(world, reaching());
    await begin(
      owner,
      id,
      `echo once >> log; while echo piece; do sleep 0.1; done | ${api("/upload", "-T - -H Expect:")}`,
    );
    await begin(owner, id, ticking());
    await Promise.all([hears("piece"), hears("/tick/2")]);
    const acknowledged = await all(other.events(id));

    await world.cluster.postgres.kill();
    expect(await refusalOf(begin(other, id, "echo refused >> log"))).toMatchObject({ code: "unavailable" });
    await hears("closed");
    await world.cluster.postgres.start();
    await soon(async () => expect(await typesOf(other, id)).toContain("run.resume"));
    expect(await sh(other, id, "cat log")).toBe("once\n");
    const ticks = world.heard.filter((path) => path.startsWith("/tick"));
    // One more for the upload, and perhaps one that was stored as the database went.
    expect([1, 2]).toContain((await connections(other, id)) - ticks.length);
    expect(new Set(ticks).size).toBe(ticks.length);
    await expectWhole(other, id, acknowledged);
    await world.cluster.ready();
  });

  test("a replica whose Pod is deleted hands its runs over, and does not end them", async () => {
    const { id, owner, other, ownerPod } = await sandboxIn(world, { timeout: 600_000 });
    const command = await begin(owner, id, "echo once >> log; echo begun; sleep 600");
    for await (const _ of other.output(id, command.id)) break;
    await owner.update(id, { extendTimeout: 60_000 });
    const [{ expiresAt }, acknowledged] = [await other.get(id), await all(other.events(id))];
    const waiting = refusalOf(other.getCommand(id, command.id, { wait: true }));
    await world.cluster.api("DELETE", `/api/v1/namespaces/${world.cluster.namespace}/pods/${ownerPod.name}`);
    expect(await waiting).toMatchObject({ code: "unavailable", message: expect.stringContaining("another replica") });
    expect([await sh(other, id, "cat log"), (await other.get(id)).expiresAt]).toEqual(["once\n", expiresAt]);
    await soon(() => expect(ownerPod.process).toBeUndefined());
    await expectWhole(other, id, acknowledged);
  });
}
