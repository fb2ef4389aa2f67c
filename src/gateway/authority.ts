import { createHash, generateKeyPairSync, type KeyObject, randomBytes, sign } from "node:crypto";
import { isIPv4 } from "node:net";
import { bitString, integer, objectId, octetString, sequence, TRUE, tagged, time } from "./der.ts";

// RFC 5280, section 4. Strict verifiers want the key identifiers and key usages that others do without.

const DAY_MS = 86_400_000;
const LIFETIME_DAYS = 365;
const ECDSA_WITH_SHA256 = "1.2.840.10045.4.3.2";
const COMMON_NAME = "2.5.4.3";
const ORGANISATION = "2.5.4.10";
const SUBJECT_KEY_ID = "2.5.29.14";
const KEY_USAGE = "2.5.29.15";
const ALTERNATIVE_NAMES = "2.5.29.17";
const BASIC_CONSTRAINTS = "2.5.29.19";
const AUTHORITY_KEY_ID = "2.5.29.35";
const EXTENDED_KEY_USAGE = "2.5.29.37";
const SERVER_AUTHENTICATION = "1.3.6.1.5.5.7.3.1";

/** A server's key and certificate, in PEM. */
export interface Identity {
  key: string;
  cert: string;
}

/** One run's certificate authority. Its key exists only in this process's memory. */
export interface Authority {
  readonly certificatePem: string;
  /** For a canonical host. */
  issue(host: string): Identity;
}

interface Party {
  name: Buffer;
  privateKey: KeyObject;
  publicKey: Buffer;
  keyId: Buffer;
}

export function createAuthority(): Authority {
  const root = createParty(COMMON_NAME, `Cordon run ${randomBytes(6).toString("hex")}`);
  let server: (Party & { pem: string }) | undefined;
  return {
    certificatePem: certify(root, root, [
      extension(BASIC_CONSTRAINTS, sequence(TRUE, integer(Buffer.of(0))), TRUE),
      extension(KEY_USAGE, bitString(Buffer.of(0x06), 1), TRUE), // keyCertSign, cRLSign
    ]),
    issue(host: string): Identity {
      if (!server) {
        const party = createParty(ORGANISATION, "Cordon gateway");
        server = { ...party, pem: party.privateKey.export({ type: "sec1", format: "pem" }).toString() };
      }
      const names = host === "localhost" ? [host, "127.0.0.1"] : [host];
      const cert = certify(server, root, [
        extension(BASIC_CONSTRAINTS, sequence(), TRUE),
        extension(KEY_USAGE, bitString(Buffer.of(0x80), 7), TRUE), // digitalSignature
        extension(EXTENDED_KEY_USAGE, sequence(objectId(SERVER_AUTHENTICATION))),
        extension(ALTERNATIVE_NAMES, sequence(...names.map(alternativeName))),
      ]);
      return { key: server.pem, cert };
    },
  };
}

function createParty(attribute: string, text: string): Party {
  const pair = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const publicKey = pair.publicKey.export({ type: "spki", format: "der" });
  return {
    name: sequence(tagged(0x31, sequence(objectId(attribute), tagged(0x0c, Buffer.from(text))))),
    privateKey: pair.privateKey,
    publicKey,
    keyId: createHash("sha256").update(publicKey).digest().subarray(0, 20),
  };
}

function certify(subject: Party, issuer: Party, extensions: Buffer[]): string {
  const algorithm = sequence(objectId(ECDSA_WITH_SHA256));
  const keyIds = [
    extension(SUBJECT_KEY_ID, octetString(subject.keyId)),
    extension(AUTHORITY_KEY_ID, sequence(tagged(0x80, issuer.keyId))),
  ];
  const signed = sequence(
    tagged(0xa0, integer(Buffer.of(2))), // version 3
    integer(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    algorithm,
    issuer.name,
    sequence(time(Date.now() - DAY_MS), time(Date.now() + LIFETIME_DAYS * DAY_MS)),
    subject.name,
    subject.publicKey,
    tagged(0xa3, sequence(...extensions, ...keyIds)),
  );
  const der = sequence(signed, algorithm, bitString(sign("sha256", signed, issuer.privateKey)));
  const lines = der.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}

function extension(id: string, value: Buffer, critical: Buffer = Buffer.alloc(0)): Buffer {
  return sequence(objectId(id), critical, octetString(value));
}

function alternativeName(host: string): Buffer {
  return isIPv4(host) ? tagged(0x87, Buffer.from(host.split(".").map(Number))) : tagged(0x82, Buffer.from(host));
}
