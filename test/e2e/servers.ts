import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo, Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export async function listen(server: Server, address = "127.0.0.1") {
  await new Promise<void>((done) => server.listen(0, address, done));
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** A self-signed certificate for a name, which is its own CA. */
export function certificateFor(name: string) {
  const folder = mkdtempSync(join(tmpdir(), "cordon-certificate-"));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -days 2";
  spawnSync("openssl", [...request.split(" "), "-subj", `/CN=${name}`, "-addext", `subjectAltName=DNS:${name}`], {
    cwd: folder,
  });
  const [key, cert] = ["key", "cert"].map((file) => readFileSync(join(folder, file), "utf8"));
  rmSync(folder, { recursive: true });
  return { key, cert };
}

/** A server on loopback that keeps a list of what reached it. */
export async function webServer(options: { tls?: { key: string; cert: string }; answer?: RequestListener } = {}) {
  const requests: string[] = [];
  const listener: RequestListener = (request, response) => {
    requests.push(`${request.method} ${request.url}`);
    if (options.answer) options.answer(request, response);
    else response.end("hello");
  };
  const server = options.tls ? createTlsServer(options.tls, listener) : createServer(listener);
  onTestFinished(() => server.closeAllConnections());
  return { port: await listen(server), requests };
}
