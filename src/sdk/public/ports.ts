import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { invalid } from "../errors.ts";
import { joinStreams } from "../join-streams.ts";

export function checkPorts(ports: unknown): void {
  if (!Array.isArray(ports)) throw invalid("ports", "Expected a list.");
  const wrong = ports.findIndex((port) => !Number.isInteger(port) || port < 1 || port > 65_535);
  if (wrong >= 0) throw invalid(`ports[${wrong}]`, "Expected a number from 1 to 65535.");
}

/** Listeners on this process's loopback, each of which leads to a port inside. They keep no process alive. */
export class Ports {
  private readonly dial: (port: number) => Promise<Duplex>;
  private readonly servers = new Map<number, Server>();
  private readonly sockets = new Set<Socket>();

  constructor(dial: (port: number) => Promise<Duplex>) {
    this.dial = dial;
  }

  get routes(): { port: number; url: string }[] {
    return [...this.servers].flatMap(([port, server]) => {
      const address = server.address() as AddressInfo | null;
      return address ? [{ port, url: `http://127.0.0.1:${address.port}` }] : [];
    });
  }

  /** Afterwards, these are open and no others. */
  async set(ports: number[]): Promise<void> {
    for (const [port, server] of this.servers) {
      if (!ports.includes(port) && this.servers.delete(port)) server.close();
    }
    await Promise.all(ports.map((port) => this.open(port)));
  }

  close(): void {
    for (const server of this.servers.values()) server.close();
    this.servers.clear();
    for (const socket of this.sockets) socket.destroy();
  }

  private async open(port: number): Promise<void> {
    if (this.servers.has(port)) return;
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.forward(socket, port));
    this.servers.set(port, server);
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
  }

  private forward(socket: Socket, port: number): void {
    this.sockets.add(socket);
    socket.unref();
    socket.on("error", () => {}).on("close", () => this.sockets.delete(socket));
    this.dial(port).then(
      (inside) => {
        (inside as Partial<Socket>).unref?.();
        if (socket.destroyed) inside.destroy();
        else joinStreams(socket, inside);
      },
      () => socket.resetAndDestroy(),
    );
  }
}
