import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { errorMessage } from "../../core/errors.ts";
import { PodLink } from "../../sandbox/pod/link.ts";
import { WORKER_PROTOCOL } from "../../sandbox/pod/messages.ts";
import { TICK_MS } from "../../sandbox/vm/warden.ts";
import { type Arrival, REPLICA_AUDIENCE, type WorkerListener, type WorkerListenerOptions } from "../placement.ts";
import { Door } from "./door.ts";
import { readGreeting } from "./greeting.ts";

const TICKS_TO_GREET = 5;
const TICKS_TO_VERIFY = 15;
const TICKS_TO_FORGIVE = 10;

/** The port that workers dial. Only a Pod whose token the cluster vouches for gets further than one small frame. */
export async function listenForWorkers(options: WorkerListenerOptions): Promise<WorkerListener> {
  const { verify, onArrival, onRefusal, tickMs = TICK_MS } = options;
  const door = new Door();
  const sockets = new Set<TLSSocket>();
  const links = new Map<string, Arrival["link"]>();
  let secureContext = contextOf(options.tls);

  const identify = async (socket: TLSSocket, address: string): Promise<Arrival> => {
    let deadline = setTimeout(() => socket.destroy(), TICKS_TO_GREET * tickMs);
    // A probe only connects, and that is no fault.
    let [isProbe, isAtFault] = [true, true];
    socket.once("secure", () => {
      isProbe = false;
    });
    try {
      const { token, brokerToken, serves } = await readGreeting(socket);
      if (socket.alpnProtocol !== WORKER_PROTOCOL) throw new Error(`It does not speak ${WORKER_PROTOCOL}.`);
      clearTimeout(deadline);
      const late = new Promise<never>((_, reject) => {
        deadline = setTimeout(() => reject(new Error("The cluster did not answer.")), TICKS_TO_VERIFY * tickMs);
      });
      isAtFault = false;
      const pod = await Promise.race([verify(token, REPLICA_AUDIENCE), late]);
      isAtFault = !pod || door.isOut(pod.uid);
      if (!pod || isAtFault) throw new Error(pod ? `Pod ${pod.name} dials too often.` : "Its token is not a worker's.");
      door.strike(pod.uid);
      if (socket.destroyed) throw new Error("It hung up.");
      return { pod, serves, link: new PodLink(socket.resume(), pod.name, brokerToken, tickMs) };
    } catch (error) {
      if (isProbe && socket.bytesRead === 0 && !socket.errored) throw error;
      if (isAtFault) door.strike(address);
      onRefusal?.(`${address}: ${errorMessage(socket.errored ?? error)}`);
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  };

  const admit = async (arrival: Arrival): Promise<void> => {
    const { pod, link } = arrival;
    links.get(pod.uid)?.drop(`The worker in Pod ${pod.name} lost its link, which ended its processes.`);
    links.set(pod.uid, link);
    void link.closed.then(() => links.get(pod.uid) === link && links.delete(pod.uid));
    await onArrival(arrival);
  };

  const server = createServer({ noDelay: true }, (raw: Socket) => {
    const address = raw.on("error", () => {}).remoteAddress ?? "";
    const leave = door.enter(address);
    if (!leave) return void raw.destroy();
    const socket = new TLSSocket(raw, { isServer: true, secureContext, ALPNProtocols: [WORKER_PROTOCOL] });
    sockets.add(socket);
    socket.on("error", () => socket.destroy()).once("close", () => sockets.delete(socket));
    identify(socket, address)
      .finally(leave)
      .then(admit)
      .catch(() => socket.destroy());
  });
  await once(server.listen(options.port, options.host), "listening");
  // Such as running out of descriptors, which passes.
  server.on("error", (error) => onRefusal?.(error.message));
  const forgiving = setInterval(() => door.forgive(), TICKS_TO_FORGIVE * tickMs).unref();
  return {
    port: (server.address() as AddressInfo).port,
    setCertificate(tls: WorkerListenerOptions["tls"]): void {
      secureContext = contextOf(tls);
    },
    async close(): Promise<void> {
      clearInterval(forgiving);
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

function contextOf({ key, cert }: WorkerListenerOptions["tls"]): SecureContext {
  return createSecureContext({ key, cert, minVersion: "TLSv1.3" });
}
