import { sha256 } from "../../../core/sha256.ts";
import {
  discardResponse,
  type Headers,
  type HttpResponse,
  readResponse,
  type StreamedBody,
  withBody,
} from "../../http/message.ts";
import type { Upstream } from "../../provider.ts";
import type { Renewing } from "../renewing.ts";
import { canonicalQuery, type Parameters } from "./query.ts";
import { type Keys, type Scope, signedHeaders } from "./sigv4.ts";

export type Payload = { body?: Buffer; hash?: undefined } | { body: StreamedBody; hash: string };

export interface AwsRequest {
  method: string;
  path: string;
  parameters: Parameters;
  headers: Headers;
  payload: Payload;
  keepsEncoding?: boolean;
}

/** Signs a request, and sends it. */
export type Client = (request: AwsRequest, signal: AbortSignal) => Promise<HttpResponse>;

const MOST_ERROR_BYTES = 1 << 20;
const STALE_KEYS =
  /ExpiredToken|Invalid(Token|AccessKeyId|ClientTokenId|Signature)|UnrecognizedClient|SignatureDoesNotMatch/;
/** S3 explains a bad signature by echoing the request, session token included, in hex, which scrubbing would miss. */
const ECHOES = /<(CanonicalRequest(?:Bytes)?|StringToSign(?:Bytes)?|SignatureProvided|Token-0)>[^<]*<\/\1>/g;

export function createClient(upstream: Upstream, keyring: Renewing<Keys>, scope: Scope): Client {
  async function send(request: AwsRequest, keys: Keys, signal: AbortSignal): Promise<HttpResponse> {
    const { method, path, payload, keepsEncoding } = request;
    const query = canonicalQuery(request.parameters);
    const payloadHash = payload.hash === undefined ? sha256(payload.body ?? Buffer.alloc(0)) : payload.hash;
    const own = scope.service === "s3" ? { ...request.headers, "x-amz-content-sha256": payloadHash } : request.headers;
    const signable = { method, authority: upstream.authority, path, query, headers: own, payloadHash };
    const headers = signedHeaders(signable, keys, scope, new Date());
    const response = await upstream.send({ method, path, query, headers, body: payload.body, keepsEncoding }, signal);
    // DynamoDB's checksum is of the body as it travelled, which may have been compressed.
    delete response.headers["x-amz-crc32"];
    return response.status < 400 || method === "HEAD" ? response : withoutEchoes(response, keys);
  }

  return async (request, signal) => {
    const keys = await keyring.get();
    const response = await send(request, keys, signal);
    if (!STALE_KEYS.test(errorTypeOf(response))) return response;
    keyring.invalidate();
    const fresh = await keyring.get().catch(() => keys);
    const isSame = fresh.secret === keys.secret && fresh.session === keys.session;
    if (isSame || request.payload.hash !== undefined) return response;
    await discardResponse(response);
    return send(request, fresh, signal);
  };
}

/** The rest of an error can quote the request, so it says nothing about the keys. */
function errorTypeOf({ headers, body }: HttpResponse): string {
  const inBody = Buffer.isBuffer(body) ? /(?:<Code>|"__type"\s*:\s*")([^<"]+)/.exec(body.toString())?.[1] : undefined;
  return String(headers["x-amzn-errortype"] ?? inBody ?? "");
}

/** The key's id is taken out of errors only: stored objects, such as CloudTrail's logs, rightly hold it. */
async function withoutEchoes(response: HttpResponse, keys: Keys): Promise<HttpResponse> {
  const text = (await readResponse(response, MOST_ERROR_BYTES)).toString("latin1");
  return withBody(response, Buffer.from(text.replace(ECHOES, "").replaceAll(keys.id, "REDACTED"), "latin1"));
}
