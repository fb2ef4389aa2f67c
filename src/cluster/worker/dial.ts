import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { checkServerIdentity, connect, type TLSSocket } from "node:tls";
import { parseAddress } from "../../core/address.ts";
import { CordonError, errorCode } from "../../core/errors.ts";
import { WORKER_PROTOCOL } from "../../sandbox/pod/messages.ts";
import type { WorkerFlags } from "./settings.ts";

/** A dead replica's address answers nothing at all. */
const CONNECTING_MS = 3000;

/** Read at each use, since the kubelet replaces these files. */
export function readMounted(path: string): string {
  try {
    return readFileSync(path, "utf8").trim();
  } catch (cause) {
    throw new CordonError(`Cannot read ${path} (${errorCode(cause)}).`, {
      remedy: "Mount it in the Pod, or name another file: see cordon worker --help",
      cause,
    });
  }
}

/** Resolves once the replica's certificate has been verified, so no token goes to anyone else. */
export function dial(address: string, { ca, serverName }: WorkerFlags): Promise<TLSSocket> {
  const { host, port } = parseAddress(address);
  const name = serverName ?? host;
  const socket = connect({
    host,
    port,
    servername: isIP(name) ? undefined : name,
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    // No variable may turn the check off.
    rejectUnauthorized: true,
    // An empty one would mean the public roots.
    ca: [readMounted(ca)],
    minVersion: "TLSv1.3",
    ALPNProtocols: [WORKER_PROTOCOL],
  }).setNoDelay();
  const deadline = setTimeout(() => socket.destroy(new Error("It does not answer.")), CONNECTING_MS);
  return new Promise<TLSSocket>((resolve, reject) => {
    socket.on("error", reject).once("secureConnect", () => {
      if (socket.alpnProtocol === WORKER_PROTOCOL) resolve(socket);
      else socket.destroy(new Error(`It does not speak ${WORKER_PROTOCOL}.`));
    });
  }).finally(() => clearTimeout(deadline));
}
