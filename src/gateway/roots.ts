import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { HostContext } from "../core/host-context.ts";

/** Where Debian, Fedora, SUSE and Alpine keep their roots. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const LARGEST_BUNDLE = 8 << 20;
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

export function systemRoots(): string[] {
  for (const path of SYSTEM_BUNDLES) {
    const found = certificatesInFile(path);
    if (found.length > 0) return found;
  }
  return [];
}

/** The roots that the person's environment adds to the system's. */
export function hostRoots(host: HostContext): string[] {
  const paths = new Set([host.env.NODE_EXTRA_CA_CERTS, host.env.SSL_CERT_FILE]);
  return [...paths].flatMap((path) => (path ? certificatesInFile(resolve(host.cwd, path)) : []));
}

/** Each certificate of these PEM texts, once. A private key beside them is left behind. */
export function certificatesIn(texts: readonly string[]): string[] {
  return [...new Set(texts.flatMap((text) => text.match(CERTIFICATE) ?? []))];
}

export function derOf(certificate: string): Buffer {
  return Buffer.from(certificate.split("-----")[2] ?? "", "base64");
}

/** A file that cannot be read adds no trust, as in Node and OpenSSL. */
function certificatesInFile(path: string): string[] {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size <= LARGEST_BUNDLE ? certificatesIn([readFileSync(path, "latin1")]) : [];
  } catch {
    return [];
  }
}
