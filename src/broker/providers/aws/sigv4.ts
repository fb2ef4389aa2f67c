import { createHmac } from "node:crypto";
import { sha256 } from "../../../core/sha256.ts";
import type { Headers } from "../../http/message.ts";
import type { Expiring } from "../renewing.ts";
import { encodePath } from "./query.ts";

export interface Keys extends Expiring {
  id: string;
  secret: string;
  session?: string;
}

export interface Scope {
  service: string;
  region: string;
}

export interface Signable {
  method: string;
  authority: string;
  /** As it is sent. */
  path: string;
  /** In canonical form. */
  query: string;
  headers: Headers;
  payloadHash: string;
}

const ALGORITHM = "AWS4-HMAC-SHA256";

/** The request's headers, all of them signed, with the date, the session's token and the signature. */
export function signedHeaders(request: Signable, keys: Keys, { service, region }: Scope, now: Date): Headers {
  const time = now.toISOString().replace(/[-:]|\.\d+/g, "");
  const headers: Headers = { ...request.headers, "x-amz-date": time };
  if (keys.session) headers["x-amz-security-token"] = keys.session;

  const signed: Headers = { ...headers, host: request.authority };
  const names = Object.keys(signed).sort();
  const canonical = [
    request.method,
    // Every service but S3 signs a path that is encoded a second time.
    service === "s3" ? request.path : encodePath(request.path),
    request.query,
    ...names.map((name) => `${name}:${signed[name]?.replace(/[ \t]+/g, " ").replace(/^ | $/g, "")}`),
    "",
    names.join(";"),
    request.payloadHash,
  ].join("\n");

  const scope = [time.slice(0, 8), region, service, "aws4_request"];
  const toSign = [ALGORITHM, time, scope.join("/"), sha256(Buffer.from(canonical, "latin1"))].join("\n");
  let digest: Buffer = Buffer.from(`AWS4${keys.secret}`);
  for (const part of [...scope, toSign]) digest = createHmac("sha256", digest).update(part).digest();
  const fields = `Credential=${keys.id}/${scope.join("/")}, SignedHeaders=${names.join(";")}`;
  return { ...headers, authorization: `${ALGORITHM} ${fields}, Signature=${digest.toString("hex")}` };
}
