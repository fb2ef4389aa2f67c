import { once } from "node:events";
import { connect as connectPlainly } from "node:net";
import { connect } from "node:tls";
import fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { parseGreeting } from "../../src/cluster/worker-port/greeting.ts";
import { WORKER_PROTOCOL } from "../../src/sandbox/pod/messages.ts";
import { encodeFields, type Field, FieldReader, Frame, FrameSplitter } from "../../src/sandbox/protocol/frames.ts";
import { textOf } from "../driver/support.ts";
import { certificateFor } from "../e2e/servers.ts";
import { eventually } from "../e2e/world.ts";
import { frame } from "../sandbox/vm-stand-in.ts";
import { REPLICA_NAME, type Replica } from "./replica.ts";
import { Cluster, eventsOf, isRunning, sh, tls } from "./support.ts";

const TICK_MS = 100;

function dial(replica: Replica, first?: Buffer) {
  const { port } = replica.listener;
  const socket = connect({
    host: "127.0.0.1",
    port,
    servername: REPLICA_NAME,
    ca: tls.cert,
    ALPNProtocols: [WORKER_PROTOCOL],
  });
  onTestFinished(() => void socket.destroy());
  const closed = new Promise((resolve) => socket.on("error", () => {}).on("close", resolve));
  if (first) socket.write(first);
  return Object.assign(socket.resume(), { ended: closed });
}

const greeting = (token = "liar.cordon-replica") => frame(Frame.greeting, 0, [token, "b", "", ""]);
const BUILT = {
  enforced: { hostUid: 1, limits: {} },
  env: {},
  toolPath: "",
  generation: "",
  apart: [],
  rlimits: [0, 0],
  notes: [],
};

/** A worker that builds nothing, and says what the test wants. */
function scripted(replica: Replica, built: object = BUILT) {
  const socket = dial(replica, greeting());
  const splitter = new FrameSplitter(2 ** 26);
  const answers: Record<number, Field[]> = {
    [Frame.pulse]: [""],
    [Frame.assign]: [],
    [Frame.build]: [JSON.stringify(built)],
    [Frame.container]: [1],
    [Frame.sensor]: [2, 0, ""],
  };
  socket.on("data", (chunk: Buffer) => {
    for (const { type, id, payload } of splitter.push(chunk)) {
      if (answers[type]) socket.write(frame(Frame.ok, id, answers[type]));
      if (type === Frame.tree) trees.set(new FieldReader(payload).number(), id);
      if (type === Frame.end && trees.has(id)) socket.write(frame(Frame.exit, trees.get(id) as number, [0, 0]));
    }
  });
  const trees = new Map<number, number>();
  return socket;
}

async function endOf({ driver }: Replica, id: string) {
  await driver.whenEnded(id);
  const [end] = await eventsOf(driver, id, "run.end");
  expect(end.reason).toBe("failed");
  return end.error;
}

it("a worker that dies, stalls or is deleted ends its run with the reason and a complete record", async () => {
  const cluster = new Cluster({ "a.txt": "one\n" });
  const replica = await cluster.replica("state", 3 * TICK_MS);
  const { driver } = replica;
  const sleep = `sleep 700.${process.pid}`;
  const start = async (signal: NodeJS.Signals) => {
    const { id } = await driver.create({ project: "." });
    const worker = cluster.workers.at(-1) as (typeof cluster.workers)[0];
    await sh(driver, id, "echo two >a.txt");
    const command = await driver.startCommand(id, { cmd: "sh", args: ["-c", `exec ${sleep}`] });
    const waiting = driver.getCommand(id, command.id, { wait: true }).catch((error) => error.message);
    worker.child.kill(signal);
    return { id, worker, waiting };
  };
  const [stalled, killed, deleted] = [await start("SIGSTOP"), await start("SIGKILL"), await start("SIGTERM")];

  expect(await killed.waiting).toBe("The worker in Pod pod-1 has gone.");
  expect(await endOf(replica, killed.id)).toContain("The cluster says: OOMKilled");
  await expect(driver.changes(killed.id)).rejects.toThrow(/lost with its worker/);
  expect(await endOf(replica, deleted.id)).toContain("Pod pod-2 is being deleted");
  expect(await textOf(driver.diff(deleted.id))).toContain("+two\n");
  expect((await deleted.worker.done).code).toBe(0);
  expect(await stalled.waiting).toContain("did not answer in time");
  expect(await endOf(replica, stalled.id)).toContain("did not answer in time");
  stalled.worker.child.kill("SIGCONT");
  await eventually(() => expect(isRunning(`^${sleep}`)).toBe(false));
  expect((await cluster.verify(killed.id)).code).toBe(0);
  await eventually(() => expect(replica.released.sort()).toEqual(["pod-0", "pod-1", "pod-2"]));
});

it("a worker's account of its sandbox cannot claim what the cluster did not give", async () => {
  const replica = await new Cluster().replica();
  const create = (built: object) => {
    replica.onClaim = () => void scripted(replica, { ...BUILT, ...built });
    return replica.driver.create({});
  };
  const vm = { monitor: "qemu", accelerator: "kvm", kernel: "6", memory: 1, cpus: 1, jail: {} };
  for (const lie of [
    { enforced: { hostUid: 1, limits: {}, vm } },
    { enforced: { hostUid: 1, limits: { processes: { value: 1, by: "pod" } } } },
    { generation: "/../x" },
    { env: { "A=B": "" } },
    { notes: ["x".repeat(300_000)] },
  ])
    await expect(create(lie)).rejects.toThrow(/broke the protocol/);
  const limits = { memory: { value: 1, by: "cgroup v2" } };
  const made = await create({
    enforced: { hostUid: 1, limits, isolation: "vm", pod: { name: "x" } },
    notes: ["\x1b[2J"],
  });
  const [{ enforced }] = await eventsOf(replica.driver, made.id, "run.start");
  expect([enforced.isolation, enforced.pod.name, enforced.limits, made.notes]).toEqual([
    "container",
    "liar",
    {},
    ["\\x1b[2J"],
  ]);
  await replica.listener.close();
});

it("a worker that floods or breaks the protocol loses its own run, and no other", async () => {
  const cluster = new Cluster();
  const replica = await cluster.replica();
  const { driver } = replica;
  const bystander = await driver.create({});
  const connection = frame(Frame.connection, 2, [2 ** 30 + 9, "198.18.0.2", 443]);
  const tooLarge = Buffer.from([0, 0, 0, 127, Frame.data, 2, 0, 0, 0]);
  const breaches: [Buffer[], RegExp][] = [
    [[tooLarge], /A frame is too large/],
    [[frame(Frame.build, 2, ["{}"])], /only a replica may/],
    [[frame(Frame.fileRequest, 0, ["/etc/passwd"])], /only a replica may/],
    [[frame(Frame.fail, 0, [0, "\x1b[2J"])], /failed: \\x1b\[2J$/],
    [[connection, ...Array(150_000).fill(frame(Frame.credit, 99, [1])), tooLarge], /A frame is too large/],
  ];
  for (const [frames, error] of breaches) {
    let socket!: ReturnType<typeof scripted>;
    replica.onClaim = () => {
      socket = scripted(replica);
    };
    const { id } = await driver.create({});
    socket.write(Buffer.concat(frames));
    expect(await sh(driver, bystander.id, "echo alive")).toBe("alive");
    expect(await endOf(replica, id)).toMatch(error);
  }
});

it("a dialler gets one small frame and one question to the cluster, and not for long", async () => {
  const replica = await new Cluster().replica();
  const otherProtocol = connect({
    host: "127.0.0.1",
    port: replica.listener.port,
    servername: REPLICA_NAME,
    ca: tls.cert,
  });
  const plain = connectPlainly(replica.listener.port, "127.0.0.1");
  otherProtocol.resume().write(greeting());
  plain
    .on("error", () => {})
    .resume()
    .write("GET / HTTP/1.1\r\n\r\n");
  await Promise.all([
    once(otherProtocol, "close"),
    new Promise((resolve) => plain.on("close", resolve)),
    dial(replica, Buffer.from([0, 0, 1, 0, Frame.greeting, 0, 0, 0, 0])).ended,
    dial(replica, frame(Frame.build, 1)).ended,
    dial(replica, greeting("two words")).ended,
  ]);
  expect(replica.verified).toEqual([]);
  dial(replica, greeting());
  expect((await replica.next()).pod.name).toBe("liar");
  for (let tries = 0; tries < 50; tries++) await dial(replica, greeting("liar.cordon-broker")).ended;
  expect(replica.refusals.at(-1)).toContain("not a worker's");
  // The count starts anew every ten seconds, which can happen once on a slow machine.
  expect(replica.verified.length).toBeLessThanOrEqual(41);

  const hasty = await new Cluster().replica("state", TICK_MS);
  await dial(hasty).ended;
  expect(hasty.verified).toEqual([]);
});

it("a worker sends its tokens only to a replica that it has verified, and sends a new one as it comes", async () => {
  const cluster = new Cluster();
  const replica = await cluster.replica("state", 3 * TICK_MS);
  const env = { CORDON_REPLICA: replica.address, CORDON_WORKER_PATIENCE: "1ms", NODE_TLS_REJECT_UNAUTHORIZED: "0" };
  const refused = await Promise.all([
    cluster.worker(env, { "secrets/ca.crt": certificateFor(REPLICA_NAME).cert }).done,
    cluster.worker({ ...env, CORDON_REPLICA_NAME: "other.test" }).done,
  ]);
  expect(refused.map(({ code, stderr }) => [code, /certificate|altnames/.test(stderr)])).toEqual([
    [125, true],
    [125, true],
  ]);
  expect(replica.verified).toEqual([]);

  const worker = cluster.worker({ CORDON_REPLICA: replica.address });
  const { link } = await replica.next();
  expect(link.brokerToken).toBe("pod-2.cordon-broker");
  const rotated = new Promise((resolve) => link.onBrokerToken(resolve));
  worker.world.write({ "secrets/broker": "fresh.cordon-broker" });
  expect(await rotated).toBe("fresh.cordon-broker");
  link.dismiss("The pool is too large.");
  expect(await worker.done).toMatchObject({ code: 0, stderr: expect.stringContaining("The pool is too large.") });
});

it("a greeting is refused, or holds only what can be a token, a run and a tenant", () => {
  const field = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("", "a.b", "0123456789ab", "../x", ".."));
  const payload = fc.oneof(
    fc.array(field, { maxLength: 5 }).map(encodeFields),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  );
  const read = (bytes: Buffer) => {
    try {
      return parseGreeting(bytes);
    } catch {
      return undefined;
    }
  };
  expect(read(encodeFields(["a.b", "c", "0123456789ab", "team"]))?.serves).toEqual({
    run: "0123456789ab",
    tenant: "team",
  });
  fc.assert(
    fc.property(payload, (bytes) => {
      const { token = "a", serves } = read(bytes) ?? {};
      expect(token).toMatch(/^[!-~]+$/);
      expect(`${serves?.run}/${serves?.tenant}`).toMatch(/^\w+\/[^./][^/]*$/);
    }),
    { numRuns: 2000 },
  );
});
