import { createPrivateKey, type KeyObject, sign } from "node:crypto";
import type { GithubApp, GithubSpec } from "../../../core/capabilities/github.ts";
import { CordonError } from "../../../core/errors.ts";
import type { JsonObject } from "../../../core/json.ts";
import { discardResponse, type HttpResponse } from "../../http/message.ts";
import type { Credential, ProviderContext, Upstream } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";
import { allows } from "../git/bounds.ts";
import { OWN_HEADERS, OWN_REQUEST_MS } from "./api.ts";
import { objectIn, responseObject } from "./json.ts";
import { isSameName, siteOf } from "./site.ts";

/** A token is replaced this long before its end, so that it outlasts a slow push. */
const MARGIN_MS = 10 * 60_000;
/** The workload may be able to provoke a 401, and must not get to have tokens made as often. */
const SHORTEST_KEPT_MS = 60_000;
const ALSO_READ = ["pull_requests", "issues", "checks", "statuses", "actions"];
const WRITTEN_BY: Record<string, string[]> = {
  contents: ["push", "delete", "tags"],
  pull_requests: ["pull-request", "comment"],
  issues: ["issues", "comment"],
};

/** What `can` needs. Asking for more than an installation has fails, so reading takes only what is `installed`. */
export function permissionsFor(spec: Pick<GithubSpec, "can">, installed: JsonObject): Record<string, string> {
  const permissions: Record<string, string> = { metadata: "read" };
  if (allows(spec, "read") || allows(spec, "pull-request")) permissions.contents = "read";
  if (allows(spec, "read")) for (const name of ALSO_READ) if (installed[name]) permissions[name] = "read";
  for (const [name, words] of Object.entries(WRITTEN_BY)) {
    if (words.some((word) => allows(spec, word))) permissions[name] = "write";
  }
  return permissions;
}

/** Installation tokens of a GitHub App, each for one repository. The first is made at the first use. */
export class AppToken implements Credential {
  private readonly spec: GithubSpec;
  private readonly app: GithubApp;
  private readonly context: ProviderContext;
  private readonly upstream: Upstream;
  private readonly pem: Credential;
  private current: { token: string; madeAt: number; renewAt: number } | undefined;
  private making: Promise<string> | undefined;

  constructor(spec: GithubSpec, app: GithubApp, context: ProviderContext, upstream: Upstream) {
    this.spec = spec;
    this.app = app;
    this.context = context;
    this.upstream = upstream;
    this.pem = context.credential(app.key);
  }

  async readKey(): Promise<KeyObject> {
    // A variable often holds a key with its line ends written as \n.
    const pem = (await this.pem.get()).replaceAll("\\n", "\n");
    try {
      const key = createPrivateKey(pem);
      if (key.asymmetricKeyType === "rsa") return key;
    } catch {
      // OpenSSL's own message says nothing that helps.
    }
    const source = JSON.stringify(this.app.key);
    throw new CordonError(`The App key of the capability ${this.context.name}, ${source}, is not an RSA private key.`, {
      remedy: "Use the .pem file from the App's settings page.",
    });
  }

  async get(): Promise<string> {
    if (this.current && Date.now() < this.current.renewAt) return this.current.token;
    this.making ??= this.make().finally(() => {
      this.making = undefined;
    });
    return this.making;
  }

  invalidate(): void {
    const { current } = this;
    if (current) current.renewAt = Math.min(current.renewAt, current.madeAt + SHORTEST_KEPT_MS);
  }

  async attempt(send: (secret: string) => Promise<HttpResponse>, canRepeat: boolean): Promise<HttpResponse> {
    const token = await this.get();
    const response = await send(token);
    if (response.status !== 401) return response;
    if (this.current?.token === token) this.invalidate();
    const isKept = this.current?.token === token && Date.now() < this.current.renewAt;
    if (!canRepeat || isKept) return response;
    await discardResponse(response);
    return send(await this.get());
  }

  private async make(): Promise<string> {
    const { repo } = this.spec;
    const [owner = "", name] = repo.split("/");
    const jwt = await this.signedJwt();
    const { account, permissions } = await this.call(jwt, "");
    // A token is asked for by the repository's bare name, which another account may have too.
    if (!isSameName(objectIn(account).login, owner)) {
      throw new Refusal(
        "credential",
        `The App's installation ${this.app.installation} is not on the account ${owner}.`,
      );
    }
    const wanted = { repositories: [name], permissions: permissionsFor(this.spec, objectIn(permissions)) };
    const { token, expires_at } = await this.call(jwt, "/access_tokens", wanted);
    const life = Date.parse(String(expires_at)) - Date.now();
    if (typeof token !== "string" || !/^[!-~]+$/.test(token) || Number.isNaN(life)) {
      throw new Refusal("credential", "The server's answer to the App has no token.");
    }
    this.context.keepSecret(token);
    const madeAt = Date.now();
    this.current = { token, madeAt, renewAt: madeAt + life - Math.min(MARGIN_MS, life / 2) };
    return token;
  }

  private async signedJwt(): Promise<string> {
    // GitHub takes ten minutes at most, and its clock may differ from this one.
    const iat = Math.floor(Date.now() / 1000) - 60;
    const signed = [
      { alg: "RS256", typ: "JWT" },
      { iat, exp: iat + 540, iss: String(this.app.id) },
    ]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const jwt = `${signed}.${sign("sha256", Buffer.from(signed), await this.readKey()).toString("base64url")}`;
    this.context.keepSecret(jwt);
    return jwt;
  }

  private async call(jwt: string, route: string, json?: JsonObject): Promise<JsonObject> {
    const request = {
      method: json ? "POST" : "GET",
      path: `${siteOf(this.spec).restPath}/app/installations/${this.app.installation}${route}`,
      headers: { ...OWN_HEADERS, authorization: `Bearer ${jwt}`, "content-type": "application/json" },
      body: json && Buffer.from(JSON.stringify(json)),
    };
    const response = await this.upstream.send(request, AbortSignal.timeout(OWN_REQUEST_MS));
    const answer = await responseObject(response);
    if (response.status < 300) return answer;
    throw new Refusal(
      "credential",
      `The server answered ${response.status} when the App asked for a token for ${this.spec.repo}.`,
      "Check the App's id, installation and key, and that it has this repository and the permissions that can needs.",
    );
  }
}
