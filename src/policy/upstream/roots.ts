import type { CaOrigin } from "../../core/policy.ts";
import type { PolicySource } from "../document.ts";
import { mountPath } from "../mounts.ts";
import { LARGEST_TOOL_FILE, type OwnFiles } from "../own-files.ts";
import { readToolFile } from "../read-file.ts";

/** Where Debian and its relatives keep their roots. */
export const SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt";
const BEGIN = "-----BEGIN CERTIFICATE-----";
const END = "-----END CERTIFICATE-----";

export interface Roots extends CaOrigin {
  pem: string;
}

/** The files that a policy's `network.ca` names. */
export function caFiles(source: PolicySource, home: string): { key: string; path: string }[] {
  const given = source.document.network?.ca ?? [];
  return [given].flat().map((entry, index) => ({
    key: typeof given === "string" ? "network.ca" : `network.ca[${index}]`,
    path: mountPath(entry, source, home),
  }));
}

/** A PEM file can hold a private key beside its certificates. Only those are taken, and none is parsed. */
export function certificatesIn(pem: string = ""): string[] {
  const found: string[] = [];
  for (const piece of pem.split(BEGIN).slice(1)) {
    const end = piece.indexOf("-");
    if (piece.startsWith(END, end)) found.push(`${BEGIN}${piece.slice(0, end)}${END}\n`);
  }
  return found;
}

export function certificatesInFile(path: string): string {
  return certificatesIn(readToolFile(path, LARGEST_TOOL_FILE)).join("");
}

/** The roots in the file that one of the person's settings names. Tools go on without a missing one. */
export function rootsOfSetting(setting: string, file: string | undefined, files: OwnFiles): Roots[] {
  const pem = certificatesIn(files.read(file)).join("");
  return file && pem ? [{ setting, path: files.path(file), pem }] : [];
}
