import { X509Certificate } from "node:crypto";
import { type PolicySource, placeOf } from "../document.ts";
import { LARGEST_TOOL_FILE } from "../own-files.ts";
import { at, refusal } from "../problems.ts";
import { readToolFile } from "../read-file.ts";
import { caFiles, certificatesIn, type Roots } from "./roots.ts";

/** The roots that a policy names. Unlike a tool's, a faulty file stops the run. */
export function ownRoots(source: PolicySource, home: string): Roots[] {
  return caFiles(source, home).map(({ key, path }) =>
    at(placeOf(source, key), () => {
      const certificates = readCertificates(path);
      const fingerprints = certificates.map((pem) => fingerprintOf(pem, path));
      return { setting: "network.ca", path, fingerprints, pem: certificates.join("") };
    }),
  );
}

function readCertificates(path: string): string[] {
  const text = readToolFile(path, LARGEST_TOOL_FILE);
  if (text === undefined) {
    throw refusal(
      `${path} is missing, or not a readable file of up to 4 MiB.`,
      "A path is relative to the policy file, or starts with / or ~/.",
    );
  }
  const certificates = certificatesIn(text);
  if (certificates.length !== text.split("BEGIN CERTIFICATE-").length - 1) {
    throw refusal(`A certificate in ${path} is cut off.`, "Export it again.");
  }
  if (certificates.length > 0) return certificates;
  throw refusal(
    `${path} holds no PEM certificate.`,
    "Save it as UTF-8 text. Convert a binary one with: openssl x509 -inform der",
  );
}

function fingerprintOf(pem: string, path: string): string {
  try {
    return `sha256:${new X509Certificate(pem).fingerprint256.replaceAll(":", "").toLowerCase()}`;
  } catch {
    throw refusal(`A certificate in ${path} is damaged.`, "Export it again.");
  }
}
