import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, sign, verify } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { CordonError, errorCode, errorMessage } from "../core/errors.ts";
import { draftOf } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import type { Signer } from "./line.ts";

const KEY_PREFIX = "ed25519:";
const RAW_KEY = /^[\w-]{42}[AEIMQUYcgkosw048]$/;
/** Every plain PKCS#8 Ed25519 key is the same 16 bytes and then its seed (RFC 8410). */
const PLAIN_PRIVATE_KEY =
  /^-----BEGIN PRIVATE KEY-----\n(MC4CAQAwBQYDK2VwBCIEI[A-P][\w+/]{42})\n-----END PRIVATE KEY-----\n?$/;
const SEED_OFFSET = 16;

/** The key that `CORDON_SIGNING_KEY` names, else the state folder's, which is made on first use. */
export function hostSigner(host: HostContext): Signer {
  const named = namedKeyFile(host);
  const file = named ?? ownKeyFile(host);
  if (!named && !existsSync(file)) createKey(file);
  return readSigner(file);
}

export function ownKeyFile(host: HostContext): string {
  return join(host.stateDir, "signing-key.pem");
}

/** Every key that this person signs with. It makes none. */
export function localSigners(host: HostContext): Signer[] {
  const own = ownKeyFile(host);
  return [namedKeyFile(host) ?? [], existsSync(own) ? own : []].flat().map(readSigner);
}

/** One line that `verify --key FILE` accepts as a file's content. */
export function publicKey(host: HostContext): string {
  return keyText(hostSigner(host).key);
}

export function keyText(key: string): string {
  return KEY_PREFIX + key;
}

/** The reverse of `keyText`. */
export function keyWithin(text: string): string {
  return text.slice(KEY_PREFIX.length);
}

/** Reads a public key as `publicKey` spells it, or either half of a key in PEM. */
export function readPublicKey(file: string): string {
  try {
    const bytes = readFileSync(file);
    const text = bytes.toString(bytes[0] === 0xff ? "utf16le" : "utf8").trim();
    const spelled = /\bed25519:([\w-]+)/.exec(text)?.[1];
    return spelled && RAW_KEY.test(spelled) ? spelled : rawKey(createPublicKey(text));
  } catch (cause) {
    throw keyError(file, cause, `Save the "${KEY_PREFIX}" line that cordon doctor prints on the signing machine.`);
  }
}

export function isSignedBy(key: string, message: Buffer, signature: Buffer): boolean {
  if (!RAW_KEY.test(key)) return false;
  return verify(
    null,
    message,
    createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x: key }, format: "jwk" }),
    signature,
  );
}

function namedKeyFile(host: HostContext): string | undefined {
  return host.env.CORDON_SIGNING_KEY ? resolve(host.cwd, host.env.CORDON_SIGNING_KEY) : undefined;
}

function readSigner(file: string): Signer {
  try {
    const privateKey = parsePrivateKey(readFileSync(file, "utf8"));
    return { key: rawKey(createPublicKey(privateKey)), sign: (message) => sign(null, message, privateKey) };
  } catch (cause) {
    throw keyError(file, cause, "Make a key with: openssl genpkey -algorithm ed25519 -out FILE");
  }
}

function parsePrivateKey(pem: string): KeyObject {
  const plain = PLAIN_PRIVATE_KEY.exec(pem)?.[1];
  if (plain) {
    // Setting up OpenSSL's PEM decoders takes longer than all the rest of a short record.
    const d = Buffer.from(plain, "base64").subarray(SEED_OFFSET).toString("base64url");
    try {
      return createPrivateKey({ key: { kty: "OKP", crv: "Ed25519", d, x: "" }, format: "jwk" });
    } catch {
      // A Node that wants the public half too takes the slow way.
    }
  }
  // With a passphrase given, OpenSSL does not ask for one on the terminal.
  return createPrivateKey({ key: pem, passphrase: "" });
}

function rawKey(key: KeyObject): string {
  const raw = key.asymmetricKeyType === "ed25519" ? key.export({ format: "jwk" }).x : undefined;
  if (!raw) throw new Error("not an Ed25519 key");
  return raw;
}

/** Of two runs that start at once, the first to link its complete file wins, and both use that key. */
function createKey(file: string): void {
  const draft = draftOf(file);
  const { privateKey } = generateKeyPairSync("ed25519", {
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
    publicKeyEncoding: { type: "spki", format: "pem" },
  });
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(draft, privateKey, { mode: 0o600, flush: true });
    linkSync(draft, file);
  } catch (cause) {
    if (errorCode(cause) === "EEXIST" && existsSync(file)) return;
    throw new CordonError(`Cannot create the signing key ${file}: ${errorMessage(cause)}`, {
      remedy: "Set CORDON_HOME to a folder that you own, on a disk with free space.",
      cause,
    });
  } finally {
    if (existsSync(draft)) rmSync(draft);
  }
}

function keyError(file: string, cause: unknown, remedy: string): CordonError {
  const isUnreadable = /^E[A-Z]+$/.test(errorCode(cause) ?? "");
  const problem = isUnreadable ? errorMessage(cause) : "it is not an unencrypted Ed25519 key.";
  return new CordonError(`Cannot use the key ${file}: ${problem}`, { remedy, cause });
}
