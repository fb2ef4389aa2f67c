import { randomBytes, timingSafeEqual } from "node:crypto";
import { sha256 } from "../../core/sha256.ts";
import type { StoredToken } from "../store/store.ts";
import type { Principal } from "./roles.ts";

export const TOKEN_ID = /^[\da-f]{12}$/;
export const DEFAULT_LIFETIME = 90 * 86_400_000;
const TOKEN = /^cordon_([\da-f]{12})_[\w-]{43}$/;

/** `lifetime` is in milliseconds. Only a hash of the text is stored: 256 random bits need no slow one. */
export function makeToken(principal: Principal, lifetime?: number): { text: string; stored: StoredToken } {
  const id = randomBytes(6).toString("hex");
  const text = `cordon_${id}_${randomBytes(32).toString("base64url")}`;
  const now = Date.now();
  const expiry = lifetime === undefined ? {} : { expiresAt: new Date(now + lifetime).toISOString() };
  return { text, stored: { id, hash: sha256(text), ...principal, createdAt: new Date(now).toISOString(), ...expiry } };
}

/** Undefined unless the text has the form of a token. */
export function idOfToken(text: string): string | undefined {
  return TOKEN.exec(text)?.[1];
}

export function isTextOf(stored: StoredToken, text: string): boolean {
  const [known, given] = [Buffer.from(stored.hash), Buffer.from(sha256(text))];
  return known.length === given.length && timingSafeEqual(known, given);
}

export function stateOfToken({ revokedAt, expiresAt }: StoredToken): "active" | "expired" | "revoked" {
  if (revokedAt !== undefined) return "revoked";
  return expiresAt === undefined || Date.parse(expiresAt) > Date.now() ? "active" : "expired";
}
