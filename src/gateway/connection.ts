import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Decision } from "../core/decision.ts";
import { errorCode, errorMessage } from "../core/errors.ts";
import type { NetworkPolicy } from "../core/policy.ts";
import type { Admission } from "./admission.ts";
import { type Destination, LOCALHOST } from "./decide.ts";
import { dial } from "./dial.ts";
import type { Journal } from "./journal.ts";
import type { GatewayLimits } from "./limits.ts";
import { tellDenied, tellTlsDenied, tellUnreachable } from "./refusal.ts";
import { Relay } from "./relay.ts";
import { screenClient } from "./server-name.ts";
import { reset, whenClosed } from "./streams.ts";
import { type Outgoing, windDown } from "./wind-down.ts";

export interface ConnectionServices {
  policy: NetworkPolicy;
  admission: Admission;
  journal: Journal;
  limits: GatewayLimits;
}

/** One connection of the workload, from the allow list's decision to its last event. */
export class Connection implements Outgoing {
  /** Never rejects. */
  readonly done: Promise<void>;
  private readonly stream: Duplex;
  private readonly destination: Destination;
  private readonly services: ConnectionServices;
  private readonly cutOff = new AbortController();
  private relay: Relay | undefined;
  private isTurnedAway = false;
  private isClosing = false;
  private isCutShort = false;

  constructor(stream: Duplex, destination: Destination, decision: Decision, services: ConnectionServices) {
    this.stream = stream;
    this.destination = destination;
    this.services = services;
    // Fills the stream's buffer, by which `isSending` knows of bytes that wait for the dial.
    stream.read(0);
    const serving = decision.effect === "allow" ? this.admit(decision) : this.refuse(decision);
    this.done = serving.catch(() => this.cut());
  }

  get bytesSent(): number {
    return this.relay?.bytesSent ?? 0;
  }

  isSending(): boolean {
    if (this.isTurnedAway) return false;
    return this.relay ? this.relay.isSending() : !this.stream.destroyed && this.stream.readableLength > 0;
  }

  /** Lets what the workload has sent leave, for a short time, and ends the connection. */
  close(): Promise<void> {
    this.isClosing = true;
    this.relay?.discardInward();
    return windDown(this);
  }

  cut(): void {
    this.isCutShort ||= this.isSending();
    this.cutOff.abort();
    this.relay?.cut();
    reset(this.stream);
  }

  private async admit(decision: Decision): Promise<void> {
    const { policy, admission, journal, limits } = this.services;
    const admitted = await admission.check(policy, this.destination, this.cutOff.signal);
    if (admitted.kind === "refused") return this.refuse(admitted.decision, admitted.address);

    const address = admitted.kind === "checked" ? admitted.addresses[0] : undefined;
    const unrecorded = await journal.allowed({ type: "net.connect", ...this.destination, address, decision });
    if (unrecorded) return this.refuse(unrecorded);
    if (admitted.kind === "unresolved") return this.fail(decision, admitted.error);

    void whenClosed(this.stream).then(() => this.cutOff.abort());
    return dial(admitted.addresses, this.destination.port, limits.dialTime, this.cutOff.signal).then(
      (server) => this.carry(server),
      (error: unknown) => this.fail(decision, errorCode(error) ?? errorMessage(error)),
    );
  }

  /** The server may speak at once. The client's bytes leave only when its opening has passed. */
  private async carry(server: Socket): Promise<void> {
    const { journal, limits } = this.services;
    const { host } = this.destination;
    const address = server.remoteAddress;
    const relay = new Relay(this.stream, server);
    this.relay = relay;
    if (this.isClosing) relay.discardInward();

    const screened = host === LOCALHOST ? undefined : await screenClient(this.stream, host, limits.helloTime);
    if (screened?.refusal) {
      relay.detach();
      await this.recordRefusal(screened.refusal, address);
      await tellTlsDenied(this.stream, limits.refusalTime);
    } else {
      relay.openOutward(screened?.bytes);
    }
    await relay.done;

    const { bytesSent, bytesReceived } = relay;
    const cutShort = this.isCutShort ? "the run ended before all was sent" : undefined;
    const error = screened?.refusal ? "the TLS hello was refused" : (relay.error ?? cutShort);
    await journal.ended({ type: "net.close", ...this.destination, address, bytesSent, bytesReceived, error });
  }

  private async refuse(decision: Decision, address?: string): Promise<void> {
    await this.recordRefusal(decision, address);
    await tellDenied(this.stream, decision, this.services.limits.refusalTime);
  }

  private recordRefusal(decision: Decision, address: string | undefined): Promise<void> {
    this.isTurnedAway = true;
    return this.services.journal.refused({ type: "net.connect", ...this.destination, address, decision });
  }

  private async fail(decision: Decision, error: string): Promise<void> {
    const { journal, limits } = this.services;
    const { host, port } = this.destination;
    this.isTurnedAway = true;
    await journal.ended({ type: "net.close", host, port, bytesSent: 0, bytesReceived: 0, error });
    const reason = `${host}:${port} is allowed, but could not be reached: ${error}.`;
    await tellUnreachable(this.stream, decision.rule, reason, limits.refusalTime);
  }
}
