import type { Socket } from "node:net";
import type { SecureContext, TLSSocket } from "node:tls";
import type { Endpoint, TlsSettings } from "../../broker/provider.ts";
import type { Dialer } from "../../broker/upstream.ts";
import { CordonError } from "../../core/errors.ts";
import { insideName } from "../../core/host.ts";
import type { NetworkPolicy } from "../../core/policy.ts";
import { classifyAddress, interfaceAddresses } from "../../gateway/addresses.ts";
import type { Admission } from "../../gateway/admission.ts";
import { decideDestination, proxyFor } from "../../gateway/decide.ts";
import { dial } from "../../gateway/dial.ts";
import { DEFAULT_LIMITS } from "../../gateway/limits.ts";

/** Gives the broker the gateway's care in dialling, in its own process: deny list, ceiling, address classes, proxy. */
export class BrokerDialer implements Dialer {
  private admission: Admission | undefined;
  private readonly checked = new Set<string>();
  private network: NetworkPolicy;
  private roots: SecureContext | undefined;

  constructor(network: NetworkPolicy) {
    this.network = network;
  }

  setNetwork(network: NetworkPolicy): void {
    this.network = network;
    this.roots = undefined;
    this.checked.clear();
  }

  check(endpoint: Endpoint): void {
    const { host, port } = endpoint;
    if (this.checked.has(`${host}:${port}`)) return;
    const { effect, reason, remedy } = decideDestination(this.opening(endpoint), host, port);
    if (effect !== "allow") throw new CordonError(reason, { remedy });
    this.checked.add(`${host}:${port}`);
  }

  async connect(endpoint: Endpoint, isExposed: boolean, signal: AbortSignal): Promise<Socket> {
    this.check(endpoint);
    const destination = { host: insideName(endpoint.host), port: endpoint.port };
    const policy = this.opening(endpoint);
    const proxy = isExposed ? undefined : proxyFor(policy, destination.host);
    // This and TLS are loaded late, since the run's start waits for the broker's.
    const { Admission } = await import("../../gateway/admission.ts");
    this.admission ??= new Admission({});
    const admitted = await this.admission.check(policy, destination, proxy !== undefined, signal);
    if (admitted.kind === "refused") throw new CordonError(admitted.decision.reason);
    if (proxy) {
      const services = { policy: () => policy, limits: DEFAULT_LIMITS, roots: () => this.trusted() };
      return (await import("../../gateway/proxy.ts")).dialThrough(proxy, destination, services, signal);
    }
    if (admitted.kind === "unresolved") throw new Error(admitted.error);
    const addresses = isExposed ? unexposed(admitted.addresses, interfaceAddresses()) : admitted.addresses;
    return dial(addresses, destination.port, DEFAULT_LIMITS.dialTime, signal);
  }

  async secure(socket: Socket, host: string, { ca, cert, key }: TlsSettings, signal: AbortSignal): Promise<TLSSocket> {
    const { createSecureContext } = await import("node:tls");
    const { connectTls, rootList } = await import("../../gateway/server-tls.ts");
    const roots =
      ca || cert ? createSecureContext({ ca: ca ?? rootList(this.network.ca), cert, key }) : await this.trusted();
    return connectTls(socket, { host, roots, protocols: [], time: DEFAULT_LIMITS.dialTime, signal });
  }

  private async trusted(): Promise<SecureContext> {
    const { trustedRoots } = await import("../../gateway/server-tls.ts");
    this.roots ??= trustedRoots(this.network.ca);
    return this.roots;
  }

  /** A capability opens its own server, which may have a private address. */
  private opening({ host, port }: Endpoint): NetworkPolicy {
    const allow = [{ host: insideName(host), ports: [port], rule: "capabilities", mayBePrivate: true }];
    return { ...this.network, allow, brokered: undefined };
  }
}

/** The addresses to which a credential may go without TLS. Throws if there are none. */
export function unexposed(addresses: string[], own: string[]): string[] {
  const internal = addresses.filter((address) => classifyAddress(address, own) !== "public");
  if (internal.length > 0) return internal;
  throw new CordonError("A credential is not sent to a public address without TLS.");
}
