import { createRemoteJWKSet, decodeJwt, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { isProtectedUrl } from "../../core/address.ts";
import { errorMessage } from "../../core/errors.ts";
import { wildcardMatches } from "../../core/glob.ts";
import type { Log } from "../../core/log.ts";
import { SandboxError } from "../../sdk/errors.ts";
import type { ClaimMapping, IssuerSettings } from "../config/settings.ts";
import { type Principal, USER_NAME } from "./roles.ts";

/** None with a shared secret: an issuer's keys are public. */
const ALGORITHMS = [
  "RS256",
  "RS384",
  "RS512",
  "PS256",
  "PS384",
  "PS512",
  "ES256",
  "ES384",
  "ES512",
  "EdDSA",
  "Ed25519",
];
const CLOCK_TOLERANCE_S = 30;
const FETCH_MS = 5000;
/** Anyone can send a token with an unknown key, and must not get to have the issuer asked as often. */
const BETWEEN_FETCHES_MS = 1000;
const KEYS_KEPT_MS = 5 * 60_000;

/** Takes the signed word of the operator's issuers in place of a stored token. */
export class Issuers {
  private readonly issuers: { settings: IssuerSettings; keys: JWTVerifyGetKey }[];

  constructor(issuers: IssuerSettings[], log: Log) {
    this.issuers = issuers.map((settings) => ({ settings, keys: keysOf(settings, log) }));
  }

  /** Undefined unless `text` claims to be from one of them. `until` is in milliseconds. */
  async verify(text: string): Promise<{ principal: Principal; until: number } | undefined> {
    const claimed = claimedIssuer(text);
    const { settings, keys } = this.issuers.find((one) => one.settings.issuer === claimed) ?? {};
    if (!settings || !keys) return undefined;
    const { name, issuer, audience, userClaim, mappings } = settings;
    const checks = { issuer, audience, algorithms: ALGORITHMS, requiredClaims: ["exp"] };
    const { payload } = await jwtVerify(text, keys, { ...checks, clockTolerance: CLOCK_TOLERANCE_S }).catch(
      (error: unknown) => {
        throw error instanceof SandboxError ? error : refused(faultOf(error));
      },
    );
    const user = payload[userClaim];
    if (typeof user !== "string" || !USER_NAME.test(user)) throw refused(`its "${userClaim}" claim is not a name`);
    const mapping = mappings.find((one) => matchesClaims(one.claims, payload));
    if (!mapping) {
      throw new SandboxError("denied", "The token is valid, but its claims lead to no tenant.", {
        field: "Authorization",
        remedy: "Ask the operator to map them.",
      });
    }
    const until = ((payload.exp as number) + CLOCK_TOLERANCE_S) * 1000;
    return { principal: { user: `${name}:${user}`, tenant: mapping.tenant, roles: mapping.roles }, until };
  }
}

/** Each claim must match one of its patterns. Of a claim that is a list, one item is enough. */
function matchesClaims(wanted: ClaimMapping["claims"], payload: JWTPayload): boolean {
  return Object.entries(wanted).every(([claim, patterns]) =>
    (Object.hasOwn(payload, claim) ? [payload[claim]].flat() : [])
      .filter((value) => ["string", "number", "boolean"].includes(typeof value))
      .some((value) => patterns.some((pattern) => wildcardMatches(pattern, String(value)))),
  );
}

function keysOf(settings: IssuerSettings, log: Log): JWTVerifyGetKey {
  let keys: Promise<JWTVerifyGetKey> | undefined;
  let failedAt = Number.NEGATIVE_INFINITY;
  const unavailable = (): SandboxError =>
    new SandboxError("unavailable", "The keys of the token's issuer cannot be fetched.", { remedy: "Try again." });
  return async (header, token) => {
    if (!keys && Date.now() - failedAt < BETWEEN_FETCHES_MS) throw unavailable();
    keys ??= discover(settings.issuer).catch((error: unknown) => {
      [keys, failedAt] = [undefined, Date.now()];
      throw error;
    });
    try {
      return await (await keys)(header, token);
    } catch (error) {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      log(`oidc.${settings.name}: ${errorMessage((error as Error).cause ?? error)}`);
      throw unavailable();
    }
  };
}

async function discover(issuer: string): Promise<JWTVerifyGetKey> {
  const url = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
  const response = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(FETCH_MS) });
  if (!response.ok) throw new Error(`${url} gave status ${response.status}.`);
  const { issuer: named, jwks_uri: keys } = (await response.json()) as Record<string, unknown>;
  if (named !== issuer) throw new Error(`${url} names another issuer.`);
  if (typeof keys !== "string" || !isProtectedUrl(keys)) throw new Error(`${url} has no https URL as jwks_uri.`);
  return createRemoteJWKSet(new URL(keys), {
    timeoutDuration: FETCH_MS,
    cooldownDuration: BETWEEN_FETCHES_MS,
    cacheMaxAge: KEYS_KEPT_MS,
  });
}

function claimedIssuer(text: string): unknown {
  try {
    return decodeJwt(text).iss;
  } catch {
    return undefined;
  }
}

function faultOf(error: unknown): string {
  if (error instanceof errors.JWTExpired) return "it has expired";
  if (error instanceof errors.JWTClaimValidationFailed) return `its "${error.claim}" claim does not hold`;
  return "its issuer has not signed it";
}

function refused(fault: string): SandboxError {
  return new SandboxError("unauthenticated", `The token is refused: ${fault}.`, { field: "Authorization" });
}
