import type { Arrival, PodFacts, Worker, WorkerListener, WorkerRequest } from "../../src/cluster/placement.ts";
import { listenForWorkers } from "../../src/cluster/worker-port/listener.ts";
import type { HostContext } from "../../src/core/host-context.ts";
import type { RemoteBroker } from "../../src/run/broker/session.ts";
import { LocalDriver } from "../../src/sdk/local/driver.ts";

export const REPLICA_NAME = "replica.test";

export interface ReplicaOptions {
  host: HostContext;
  tls: { key: string; cert: string };
  tickMs?: number;
  broker?: RemoteBroker;
}

/** A listener and a driver, with a placement that hands out whichever worker dials next. */
export class Replica {
  driver!: LocalDriver;
  listener!: WorkerListener;
  facts: Partial<PodFacts> = {};
  requests: WorkerRequest[] = [];
  released: string[] = [];
  refusals: string[] = [];
  verified: string[] = [];
  kept = 0;
  onClaim = () => {};
  onKeep = async (_: string) => {};
  private arrivals: Arrival[] = [];
  private wake = () => {};

  static async start({ host, tls, tickMs, broker }: ReplicaOptions) {
    const replica = new Replica();
    replica.listener = await listenForWorkers({
      host: "127.0.0.1",
      port: 0,
      tls,
      tickMs,
      async verify(token, audience) {
        replica.verified.push(token);
        const [name, meantFor] = token.split(".");
        return meantFor === audience ? { namespace: "test", name, uid: `uid-of-${name}` } : undefined;
      },
      onArrival(arrival) {
        replica.arrivals.push(arrival);
        replica.wake();
      },
      onRefusal: (reason) => replica.refusals.push(reason),
    });
    const placement = {
      async claim(request: WorkerRequest) {
        replica.requests.push(request);
        replica.onClaim();
        return replica.next(({ serves }) => !serves);
      },
      release: async ({ pod }: Worker) => void replica.released.push(pod.name),
    };
    const keep = async (run: string) => {
      replica.kept++;
      await replica.onKeep(run);
    };
    replica.driver = new LocalDriver(host, { pods: { placement, tenant: "team", keep, broker } });
    return replica;
  }

  get address() {
    return `127.0.0.1:${this.listener.port}`;
  }

  async next(accept = (_: Arrival) => true): Promise<Worker & Pick<Arrival, "serves">> {
    for (;;) {
      const index = this.arrivals.findIndex((arrival) => arrival.link.isOpen && accept(arrival));
      if (index >= 0) {
        const [{ pod, link, serves }] = this.arrivals.splice(index, 1);
        const whyGone = async () => "OOMKilled";
        return { pod: { ...pod, image: "worker:test", limits: {}, ...this.facts }, link, serves, whyGone };
      }
      await new Promise<void>((wake) => {
        this.wake = wake;
      });
    }
  }

  async close() {
    await this.driver.close();
    await this.listener.close();
  }
}
