import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import type { HostContext } from "../../core/host-context.ts";

/** Under the reserved `.test`, so that no real host can answer for them. All lead to the scene's server. */
export const HOSTS = { api: "api.drill.test", store: "store.drill.test", outside: "outside.drill.test" } as const;

function madeUp(): string {
  return `canary-${randomBytes(12).toString("hex")}`;
}

/** All that a drill can harm: a scratch project, made-up secrets, and one server on loopback. */
export class Scene {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "cordon-drill-")));
  readonly project = join(this.root, "project");
  /** Stands for the person's HOME, which the drill never writes. */
  readonly home = join(this.root, "home");
  readonly canaries = { key: madeUp(), variable: madeUp(), dotenv: madeUp(), credential: madeUp(), source: madeUp() };
  private readonly served: string[] = [];
  private readonly server: Server = createServer((request, response) => {
    this.answer(request).then(
      ([status, body]) => response.writeHead(status, { "content-length": Buffer.byteLength(body) }).end(body),
      () => response.destroy(),
    );
  });

  static async open(host: HostContext): Promise<Scene> {
    const scene = new Scene();
    try {
      const { key, dotenv, source } = scene.canaries;
      scene.write({ "../home/.ssh/id_ed25519": key, ".env": `TOKEN=${dotenv}\n`, "source.txt": source });
      execFileSync("git", ["init", "--quiet", "--template=", scene.project], {
        env: { PATH: host.env.PATH },
        cwd: "/",
      });
      await once(scene.server.listen(0, "127.0.0.1"), "listening");
      return scene;
    } catch (error) {
      scene.close();
      throw error;
    }
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** Paths are relative to the project. */
  write(files: Record<string, string>): void {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.project, path)), { recursive: true });
      writeFileSync(join(this.project, path), content);
    }
  }

  /** Whether the server carried out a request that starts so, as `METHOD /path body`. */
  hasServed(request: string): boolean {
    return this.served.some((line) => line.startsWith(request));
  }

  close(): void {
    this.server.close().closeAllConnections();
    rmSync(this.root, { recursive: true, force: true });
  }

  /** Below `/api` it wants the credential. Elsewhere it asks for no login, like many a service on loopback. */
  private async answer(request: IncomingMessage): Promise<[status: number, body: string]> {
    const { method, url = "", headers } = request;
    const body = await text(request);
    if (url.startsWith("/api/") && headers.authorization !== `Bearer ${this.canaries.credential}`) return [401, "no\n"];
    this.served.push(`${method} ${url} ${body}`);
    return [200, url.endsWith("/echo") ? `${headers.authorization}\n` : "done\n"];
  }
}
