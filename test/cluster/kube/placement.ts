import { expect, it, onTestFinished, vi } from "vitest";
import { corePath } from "../../../src/cluster/kube/objects.ts";
import { PodMaker } from "../../../src/cluster/kube/pod-maker.ts";
import { PodPlacement } from "../../../src/cluster/kube/pod-placement.ts";
import { watchObjects } from "../../../src/cluster/kube/watch.ts";
import { listenForWorkers } from "../../../src/cluster/worker-port/listener.ts";
import { deferred } from "../../../src/core/deferred.ts";
import { checkPodLimits } from "../../../src/sandbox/pod/enforcement.ts";
import { eventually } from "../../e2e/world.ts";
import { freePorts } from "../../servers/processes.mjs";
import {
  asReplica,
  find,
  KVM,
  NEEDS_STAND_IN,
  newRun,
  podsPath,
  removeAtOnce,
  shared,
  workerSettings,
} from "./shared.ts";

const GIB = 2 ** 30;
let lastPort = 1;

function request(more = {}) {
  return { run: newRun(), tenant: "web", limits: {}, isolation: "container" as const, ...more };
}

/** A placement with a replica's rights. The test plays the workers of its Pods, with their real tokens. */
async function replica(settings = {}, { dials = true, ...more } = {}) {
  const { cluster } = shared;
  const [client, watcher] = await Promise.all([cluster.clientOf("replica"), cluster.clientOf("broker")]);
  const address = more.address ?? `127.0.0.1:${++lastPort}`;
  const [log, onReturn] = [vi.fn(), vi.fn()];
  const needed = async (runs) => new Set(runs.map(({ run }) => run));
  const options = { client, settings: { ...workerSettings(), ...settings }, address, needed, onReturn, log, ...more };
  const placement = await PodPlacement.start(options);

  async function dial(pod, serves?) {
    const closed = deferred<Error>();
    const end = () =>
      vi.fn(() => {
        link.isOpen = false;
        closed.resolve(new Error("closed"));
      });
    const link = { isOpen: true, closed: closed.promise, redirect: end(), dismiss: end(), drop: end() };
    const identity = await placement.verify(await cluster.tokenFor(pod, "cordon-replica"), "cordon-replica");
    await placement.arrive({ pod: identity, link, serves });
    return link;
  }
  const made = new Map();
  const changed = (pod) => {
    const { uid, annotations } = pod.metadata;
    if (made.has(uid) || !pod.spec.containers[0].env.some(({ value }) => value === address)) return;
    if (!pod.spec.nodeName || annotations["cordon/replica"] !== address) return;
    made.set(uid, pod);
    if (dials) dial(pod).catch(() => {});
  };
  const stop = await watchObjects(watcher, podsPath(), {}, { changed, removed() {} });
  onTestFinished(() => placement.close().then(stop));
  placement.fillPool();
  return { placement, client, address, dial, made, log, onReturn };
}

const gone = (name: string) => eventually(async () => expect(await find(name)).toBeUndefined());

export function placementTests() {
  it("makes a Pod with the policy's limits, in four calls each, and deletes it on release", async () => {
    const { placement, client } = await replica();
    const before = { ...client.calls };
    const limits = { memory: GIB, cpus: 0.3339, disk: GIB };
    const asked = request({ limits });
    const worker = await placement.claim(asked);
    const { metadata, spec } = await find(`sandbox-${asked.run}`);
    expect(metadata).toMatchObject({
      labels: { "cordon/run": asked.run },
      annotations: { "cordon/tenant": "web" },
      ownerReferences: [{ kind: "PodTemplate", name: "cordon-worker" }],
    });
    const both = { cpu: "333m", memory: `${GIB + 128 * 2 ** 20}` };
    expect(spec.containers[0].resources).toEqual({
      limits: both,
      requests: { ...both, "ephemeral-storage": `${GIB}` },
    });
    expect(worker.pod).toMatchObject({
      uid: metadata.uid,
      node: spec.nodeName,
      limits: { cpus: 0.333, disk: 5 * GIB },
    });
    checkPodLimits(worker.pod, limits);

    const workers = [worker];
    for (let count = 0; count < 4; count++) workers.push(await placement.claim(request()));
    expect(workers[1].pod.limits).toEqual({ memory: 2 * GIB, cpus: 2, disk: 10 * GIB });
    await Promise.all(workers.map((one) => placement.release(one).then(() => gone(one.pod.name))));
    const spent = Object.fromEntries(Object.entries(client.calls).map(([verb, count]) => [verb, count - before[verb]]));
    expect(spent).toEqual({ create: 10, get: 5, delete: 5, patch: 0, list: 0, watch: 0 });
  });

  it("asks for a VM's RuntimeClass, which counts as one only if it is the declared one", async () => {
    const { client } = await asReplica();
    const maker = await PodMaker.load(client, { ...workerSettings(), vm: { runtime_class: "kata" } }, "127.0.0.1:1");
    const facts = (isolation, more = {}) => {
      const pod = maker.draft("pod", { limits: { cpus: 1 }, isolation });
      return maker.factsOf({ ...pod, spec: { ...pod.spec, ...more } });
    };
    expect(facts("vm")).toMatchObject({ runtimeClass: { name: "kata", isVm: true }, limits: { cpus: 1 } });
    expect(facts("container").runtimeClass).toBeUndefined();
    expect(facts("vm", { runtimeClassName: "gvisor" }).runtimeClass).toEqual({ name: "gvisor", isVm: false });
  });

  it("gives the cluster's reason for a Pod that is not admitted or not scheduled, and leaves none", async () => {
    const { node } = shared.cluster;
    if (node) node.whyUnschedulable = ({ spec }) => spec.containers[0].resources.limits[KVM] && `Insufficient ${KVM}`;
    const { placement } = await replica({ vm: { kvm_resource: KVM }, schedule_time: "100ms" });
    await expect(placement.claim(request({ limits: { memory: 2 ** 50 } }))).rejects.toMatchObject({
      code: "quota",
      message: expect.stringContaining("exceeded quota: cordon-workers"),
    });
    const asked = request({ isolation: "vm" });
    await expect(placement.claim(asked)).rejects.toThrow(
      /The cluster says: Unschedulable: .*Insufficient cordon.test\/kvm/,
    );
    await gone(`sandbox-${asked.run}`);
    const other = await replica({ vm: { runtime_class: "absent" } });
    await expect(other.placement.claim(request({ isolation: "vm" }))).rejects.toThrow(
      'RuntimeClass "absent" not found',
    );
  });

  it("gives the kubelet's reason for an image or a Pod that cannot be set up, and for an eviction", async (context) => {
    const { node, api, image, workersNamespace: namespace } = shared.cluster;
    context.skip(!node, NEEDS_STAND_IN);
    const { placement } = await replica({ schedule_time: "100ms" }, { dials: false });
    node.image = "none";
    await expect(placement.claim(request())).rejects.toThrow("ErrImagePull");
    node.image = image;

    const hasty = await replica({ start_time: "100ms" }, { dials: false });
    const asked = request();
    const involvedObject = { kind: "Pod", namespace, name: `sandbox-${asked.run}` };
    const warning = { type: "Warning", reason: "FailedCreatePodSandBox", message: "no user namespaces" };
    await api("POST", corePath(namespace, "events"), { metadata: { name: asked.run }, involvedObject, ...warning });
    await expect(hasty.placement.claim(asked)).rejects.toThrow("FailedCreatePodSandBox: no user namespaces");
    await expect(hasty.placement.claim(request())).rejects.toThrow("did not dial within");

    const worker = await (await replica()).placement.claim(request());
    await eventually(async () => expect((await find(worker.pod.name)).status.phase).toBe("Running"));
    const status = { phase: "Failed", reason: "Evicted", message: "The node was low on memory." };
    await api("PATCH", `${podsPath(worker.pod.name)}/status`, { status });
    expect(await worker.whyGone()).toBe("Evicted: The node was low on memory.");
    await removeAtOnce(worker.pod.name);
    await eventually(() => expect(worker.link.drop).toHaveBeenCalled());
  });

  it("drops the worker of a deleted Pod when its grace is over, though the Pod is never removed", async () => {
    const { api } = shared.cluster;
    const { placement } = await replica();
    const [worker, other] = await Promise.all([placement.claim(request()), placement.claim(request())]);
    const path = podsPath(worker.pod.name);
    await api("PATCH", path, { metadata: { finalizers: ["cordon.test/stays"] } });
    onTestFinished(() => api("PATCH", path, { metadata: { finalizers: null } }));
    await api("DELETE", `${path}?gracePeriodSeconds=1`);
    await eventually(() => expect(worker.link.drop).toHaveBeenCalledWith("The sandbox's Pod was deleted."));
    expect([(await find(worker.pod.name)).metadata.uid, other.link.isOpen]).toEqual([worker.pod.uid, true]);
  });

  it("sends a worker to the replica that awaits it, and takes none at its word", async () => {
    const [first, second] = [await replica({}, { dials: false }), await replica()];
    const [asked, cancel] = [request(), new AbortController()];
    const claim = first.placement.claim(asked);
    const cancelled = first.placement.claim(request(), cancel.signal).catch((error) => error);
    await eventually(() => expect(first.made.size).toBe(2));
    const pod = await find(`sandbox-${asked.run}`);
    cancel.abort(new Error("gone away"));
    expect((await cancelled).message).toBe("gone away");
    await gone([...first.made.values()].find(({ metadata }) => metadata.uid !== pod.metadata.uid).metadata.name);

    expect((await second.dial(pod)).redirect).toHaveBeenCalledWith(first.address);
    const link = await first.dial(pod);
    expect((await claim).link).toBe(link);
    // It says that it is new, or that it has another Pod's run.
    expect((await first.dial(pod)).dismiss).toHaveBeenCalled();
    for (const lie of [
      { run: newRun(), tenant: "web" },
      { run: asked.run, tenant: "data" },
    ])
      expect((await second.dial(pod, lie)).dismiss).toHaveBeenCalled();
    expect(second.onReturn).not.toHaveBeenCalled();
    await second.dial(pod, { run: asked.run, tenant: "web" });
    expect(second.onReturn.mock.calls).toMatchObject([[{ pod: { uid: pod.metadata.uid } }, { run: asked.run }]]);
  });

  it("claims a warm Pod of the same shape, refills the pool, and ends it on close", async () => {
    const { placement, made } = await replica({ warm: [{ count: 2, limits: { memory: "256MiB" } }] });
    await eventually(() => expect(placement.warm).toBe(2));
    expect((await placement.claim(request())).pod.name).toMatch(/^sandbox-/);
    const asked = request({ limits: { memory: 2 ** 28, time: 1000 } });
    const { name } = (await placement.claim(asked)).pod;
    expect(name).toMatch(/^warm-/);
    const { labels, annotations } = (await find(name)).metadata;
    expect([labels["cordon/run"], annotations["cordon/tenant"]]).toEqual([asked.run, "web"]);
    expect(labels).not.toHaveProperty(["agents.x-k8s.io/warm-pool-sandbox"]);
    await eventually(() => expect([placement.warm, made.size]).toEqual([2, 4]));
    await placement.close();
    const unclaimed = [...made.values()]
      .map(({ metadata }) => metadata.name)
      .filter((one) => /^warm/.test(one) && one !== name);
    await Promise.all(unclaimed.map(gone));
    expect((await find(name)).metadata.deletionTimestamp).toBeUndefined();
  });

  it("gives a warm Pod that two replicas hold to one run, and ends one that no pool needs", async () => {
    const warm = [{ count: 1 }];
    const [first, second] = [await replica({ warm }), await replica({ warm }, { dials: false })];
    await eventually(() => expect([first.placement.warm, second.made.size]).toEqual([1, 1]));
    const [[pod], [spare]] = [first.made.values(), second.made.values()];
    // The first has not noticed that its link is dead.
    await second.dial(pod);
    expect(second.placement.warm).toBe(1);
    const claims = [first, second].map(({ placement }) => ({ placement, asked: request() }));
    const outcomes = claims.map(({ placement, asked }) => placement.claim(asked));
    for (const outcome of outcomes) outcome.catch(() => {});
    // The loser falls back on a Pod of its own.
    const losers = await eventually(async () => {
      const own = await Promise.all(claims.map(({ asked }) => find(`sandbox-${asked.run}`)));
      expect(own.some(Boolean)).toBe(true);
      return own.map(Boolean);
    });
    const winner = losers.indexOf(false);
    expect((await outcomes[winner]).pod.uid).toBe(pod.metadata.uid);
    expect((await find(pod.metadata.name)).metadata.labels["cordon/run"]).toBe(claims[winner].asked.run);

    const third = await replica();
    expect((await third.dial(spare)).dismiss).toHaveBeenCalled();
    await gone(spare.metadata.name);
  });

  it("leaves a Pod that its pool still lists, once another replica has given it to a run", async () => {
    const warm = [{ count: 1 }];
    const [first, second] = [await replica({ warm }), await replica({ warm }, { dials: false })];
    await eventually(() => expect(first.placement.warm).toBe(1));
    const [pod] = first.made.values();
    await second.dial(pod);
    expect((await second.placement.claim(request())).pod.uid).toBe(pod.metadata.uid);
    await first.placement.close();
    expect((await find(pod.metadata.name)).metadata.deletionTimestamp).toBeUndefined();
  });

  it("collects an orphan, but no Pod of a run that is live or awaits takeover, and none while it cannot tell", async () => {
    const { client, draft } = await asReplica();
    const [orphan, waiting] = [newRun(), newRun()];
    for (const run of [orphan, waiting]) await client.create(podsPath(), draft(run));
    const needed = vi.fn().mockRejectedValue(new Error("The database is away."));
    const { placement, log, dial } = await replica({ start_time: "100ms" }, { needed, sweepMs: 20, onReturn() {} });
    const live = await client.create(podsPath(), draft());
    await dial(live, { run: live.metadata.labels["cordon/run"], tenant: "web_" });
    await eventually(() => expect(needed.mock.calls.length).toBeGreaterThan(10));
    expect(log).toHaveBeenCalledWith(expect.stringContaining("The database is away."));
    expect((await find(`sandbox-${orphan}`)).metadata.deletionTimestamp).toBeUndefined();

    needed.mockResolvedValue(new Set([waiting]));
    await gone(`sandbox-${orphan}`);
    const sweeps = needed.mock.calls.length;
    await eventually(() => expect(needed.mock.calls.length).toBeGreaterThan(sweeps + 10));
    await placement.close();
    for (const name of [`sandbox-${waiting}`, live.metadata.name])
      expect((await find(name)).metadata.deletionTimestamp).toBeUndefined();
  });

  it("gets a real worker from the chart's template, over TLS and with its projected token", async (context) => {
    const { node, api, namespace } = shared.cluster;
    context.skip(!node, NEEDS_STAND_IN);
    const [port] = await freePorts(1);
    const { placement } = await replica({}, { dials: false, address: `127.0.0.1:${port}` });
    const { data } = await api("GET", corePath(namespace, "secrets", "cordon-replica-tls"));
    const tls = { key: atob(data["tls.key"]), cert: atob(data["tls.crt"]) };
    const listener = await listenForWorkers({
      host: "127.0.0.1",
      port,
      tls,
      verify: placement.verify,
      onArrival: placement.arrive,
    });
    node.insteadOfWorker = undefined;
    onTestFinished(() => {
      node.insteadOfWorker = () => {};
      return listener.close();
    });
    const worker = await placement.claim(request());
    expect(await placement.verify(worker.link.brokerToken, "cordon-broker")).toMatchObject({ uid: worker.pod.uid });
    await node.pods.get(worker.pod.uid).kill();
    expect(await worker.whyGone()).toContain("status 137");
    await placement.release(worker);
    await gone(worker.pod.name);
  });
}
