import { createHash } from "node:crypto";
import { derOf } from "./roots.ts";

const MAGIC = 0xfeedfeed;
const VERSION = 2;
const TRUSTED_CERTIFICATE = 2;
/** The password of every JDK's own store. It guards only the checksum, and a reader may leave it out. */
const PASSWORD = "changeit";
const CHECKSUM_SALT = "Mighty Aphrodite";

/** A keystore in the JKS format, which every Java reads with no type and no password given. */
export function javaTruststore(certificates: readonly string[]): Buffer {
  const entries = certificates.flatMap((certificate, index) => {
    const der = derOf(certificate);
    const created = Buffer.alloc(8);
    return [uint32(TRUSTED_CERTIFICATE), text(`root-${index}`), created, text("X.509"), uint32(der.length), der];
  });
  const content = Buffer.concat([uint32(MAGIC), uint32(VERSION), uint32(certificates.length), ...entries]);
  const checksum = createHash("sha1").update(Buffer.from(PASSWORD, "utf16le").swap16()).update(CHECKSUM_SALT);
  return Buffer.concat([content, checksum.update(content).digest()]);
}

function uint32(value: number): Buffer {
  return Buffer.of(value >>> 24, value >>> 16, value >>> 8, value);
}

function text(ascii: string): Buffer {
  return Buffer.from(`\0${String.fromCharCode(ascii.length)}${ascii}`);
}
