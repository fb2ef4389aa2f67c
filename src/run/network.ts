import { CordonError, errorCode } from "../core/errors.ts";
import type { NetworkHandler, OutboundConnection } from "../core/network.ts";
import type { HostRule, NetworkPolicy, PublishedPort } from "../core/policy.ts";
import type { Gateway, GatewayOptions } from "../gateway/gateway.ts";
import type { Publication } from "../gateway/publish.ts";
import type { Container } from "../sandbox/sandbox.ts";

const WEB_PORTS = [80, 443];

/** Joins a container's traffic to a gateway, which is loaded at the first packet. */
export class RunNetwork implements NetworkHandler {
  readonly published: PublishedPort[] = [];
  private readonly options: GatewayOptions;
  private readonly publications: Publication[] = [];
  private readonly caught = new Set<number>();
  private gateway: Promise<Gateway> | undefined;
  private isClosed = false;

  constructor(options: GatewayOptions) {
    this.options = options;
  }

  async answerDns(query: Buffer): Promise<Buffer | undefined> {
    return this.isClosed ? undefined : (await this.loadGateway()).answerDns(query);
  }

  accept(connection: OutboundConnection): void {
    if (this.isClosed) connection.stream.destroy();
    else void this.loadGateway().then((gateway) => gateway.accept(connection));
  }

  /** Opens the ports that the policy names, inside and on the host. */
  async connect(container: Container): Promise<void> {
    await this.catchPorts(container, this.options.policy.allow);
    for (const { hostPort, port } of this.options.policy.publish) {
      const { publishPort } = await import("../gateway/publish.ts");
      const publication = await publishPort(hostPort, () => container.dial(port));
      this.publications.push(publication);
      this.published.push({ hostPort: publication.port, port });
    }
  }

  /** Makes connections for these rules reach the gateway. That allows nothing yet. */
  async catchPorts(container: Container, rules: HostRule[]): Promise<void> {
    const { catchesAllPorts } = await container.ready;
    const portsOf = (some: HostRule[]): number[] => some.flatMap(({ ports }) => (ports === "any" ? [] : ports));
    const wanted = catchesAllPorts
      ? portsOf(rules.filter((rule) => rule.host === "localhost"))
      : [...WEB_PORTS, ...portsOf(rules)];
    for (const port of wanted) {
      if (this.caught.has(port)) continue;
      await container.catchPort(port, catchesAllPorts ? "loopback" : "any").catch((cause: unknown) => {
        if (errorCode(cause) !== "EADDRINUSE") throw cause;
        throw new CordonError(`Port ${port} is in use inside the sandbox.`, {
          remedy: "Stop that server first.",
          cause,
        });
      });
      this.caught.add(port);
    }
  }

  async setPolicy(policy: NetworkPolicy): Promise<void> {
    (await this.loadGateway()).setPolicy(policy);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const publication of this.publications) publication.close();
    await (await this.gateway)?.close();
  }

  private loadGateway(): Promise<Gateway> {
    this.gateway ??= import("../gateway/gateway.ts").then(({ Gateway }) => new Gateway(this.options));
    return this.gateway;
  }
}
