import type { JsonObject } from "../../../core/json.ts";
import type { Headers, HttpResponse, OutgoingRequest } from "../../http/message.ts";
import type { Credential, Upstream } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";
import { responseObject } from "./json.ts";
import type { Site } from "./site.ts";

export const OWN_HEADERS: Headers = { "user-agent": "cordon", accept: "application/vnd.github+json" };
export const OWN_REQUEST_MS = 30_000;

export interface ApiOptions {
  repo: string;
  site: Site;
  upstream: Upstream;
  credential: Credential;
  authorization(secret: string): string;
}

export interface ApiRequest extends Omit<OutgoingRequest, "body"> {
  json?: JsonObject;
}

/** The server's API, with the credential. A body is always written anew from what was parsed. */
export class Api {
  readonly repo: string;
  readonly site: Site;
  private readonly options: ApiOptions;

  constructor(options: ApiOptions) {
    this.repo = options.repo;
    this.site = options.site;
    this.options = options;
  }

  send({ json, ...request }: ApiRequest, signal: AbortSignal): Promise<HttpResponse> {
    const { upstream, credential, authorization } = this.options;
    const body = json && Buffer.from(JSON.stringify(json));
    const common = { ...OWN_HEADERS, ...request.headers, ...(json && { "content-type": "application/json" }) };
    return credential.attempt(
      (secret) =>
        upstream.send({ ...request, body, headers: { ...common, authorization: authorization(secret) } }, signal),
      true,
    );
  }

  /** A question of the broker's own, on whose answer a decision rests. */
  async ask(request: Omit<ApiRequest, "headers">, about: string): Promise<JsonObject> {
    const response = await this.send({ ...request, headers: {} }, AbortSignal.timeout(OWN_REQUEST_MS));
    const answer = await responseObject(response);
    if (response.status === 200) return answer;
    throw new Refusal("", `The server answered ${response.status} when it was asked about ${about}.`);
  }
}
