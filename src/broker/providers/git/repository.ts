// One repository over git's smart HTTP protocol. See gitprotocol-http(5).
import { barePath } from "../../../core/git-url.ts";
import {
  discardResponse,
  type Headers,
  type HttpRequest,
  type HttpResponse,
  type OutgoingRequest,
  pickHeaders,
  withBody,
} from "../../http/message.ts";
import type { RequestBody } from "../../http/request-body.ts";
import type { Credential, HttpUse, Upstream } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";
import { checkCan, checkRef, type RepositoryBounds } from "./bounds.ts";
import { readFetch, withoutEarlyPack, withoutEarlyPackOffer } from "./fetch-request.ts";
import { FLUSH } from "./pkt-line.ts";
import { MOST_HELD, plainBody } from "./plain-body.ts";
import { readPush } from "./push-request.ts";
import { resultResponse, textResponse } from "./refusals.ts";

export interface RepositoryOptions {
  /** Its path on the server. Requests go there, however the client spelled it. */
  path: string;
  upstream: Upstream;
  credential: Credential;
  authorization(secret: string): string;
  /** The word in `can` that allows a fetch. */
  fetchWord: "fetch" | "read";
  ignoresCase?: boolean;
}

type GitUse = HttpUse<RepositoryBounds>;
type Service = "git-upload-pack" | "git-receive-pack";

const ROUTE = /^(.+?)\/(info\/refs|git-upload-pack|git-receive-pack|info\/lfs\/.*)$/;

export class Repository {
  private readonly options: RepositoryOptions;
  private readonly name: string;

  constructor(options: RepositoryOptions) {
    this.options = options;
    this.name = barePath(options.path).slice(1);
  }

  async read(request: HttpRequest): Promise<GitUse | undefined> {
    const { method, query } = request;
    const [, path, route] = ROUTE.exec(request.path) ?? [];
    if (!path || !route || !this.isAt(path)) return undefined;
    if (route.startsWith("info/lfs/")) {
      const remedy = "Set GIT_LFS_SKIP_SMUDGE=1 to check out the pointer files.";
      throw new Refusal("", "Git LFS is not served through a capability.", remedy).of("lfs");
    }
    if (method === "GET" && route === "info/refs") {
      if (query === "service=git-upload-pack") return this.advertise(request, "git-upload-pack");
      if (query === "service=git-receive-pack") return this.advertise(request, "git-receive-pack");
    } else if (method === "POST" && query === "" && (route === "git-upload-pack" || route === "git-receive-pack")) {
      const body = await plainBody(request);
      // Before a large request, git sends a lone flush to learn whether it has to log in.
      if (FLUSH.equals(await body.peek(FLUSH.length + 1))) return this.nothing(route);
      return route === "git-upload-pack" ? this.fetch(request, body) : this.push(request, body);
    }
    throw new Refusal("", "Only git's smart HTTP protocol is served for this repository.");
  }

  private isAt(path: string): boolean {
    const name = barePath(path).slice(1);
    return this.options.ignoresCase ? name.toLowerCase() === this.name.toLowerCase() : name === this.name;
  }

  private handshake(service: Service): Omit<GitUse, "perform"> {
    const isFetch = service === "git-upload-pack";
    const words = isFetch ? [this.options.fetchWord] : ["push", "delete", "tags"];
    const [operation, doing] = isFetch ? [this.options.fetchWord, "Fetching"] : ["push", "Pushing to"];
    return {
      // Under a name of their own, these steps do not set off a rule about fetches or pushes several times.
      operation: "discover",
      writes: false,
      target: this.name,
      isFree: true,
      check: (bounds) => checkCan(bounds, words, `${doing} ${this.name}`)?.of(operation),
    };
  }

  /** A request that asks for nothing is answered here. */
  private nothing(service: Service): GitUse {
    return { ...this.handshake(service), perform: async () => resultResponse(service, []) };
  }

  private advertise(request: HttpRequest, service: Service): GitUse {
    const isFetch = service === "git-upload-pack";
    const headers = { ...pickHeaders(request.headers, ["user-agent"]), ...(isFetch && versionHeader(request)) };
    return {
      ...this.handshake(service),
      perform: async ({ signal }) => {
        const outgoing = { method: "GET", path: "info/refs", query: `service=${service}`, headers };
        const response = await this.send(outgoing, true, signal);
        return isFetch ? edited(response, withoutEarlyPackOffer) : response;
      },
    };
  }

  private async fetch(request: HttpRequest, plain: RequestBody): Promise<GitUse> {
    const version = versionHeader(request);
    const isVersion2 = "git-protocol" in version;
    const body = await plain.read(MOST_HELD);
    const step = readFetch(body, isVersion2);
    const headers = { ...postHeaders(request, "git-upload-pack"), ...version };
    return {
      ...this.handshake("git-upload-pack"),
      ...(step === "pack" && { operation: this.options.fetchWord, isFree: false }),
      perform: async ({ signal }) => {
        const response = await this.send({ method: "POST", path: "git-upload-pack", headers, body }, true, signal);
        return isVersion2 && step === "negotiate" ? edited(response, withoutEarlyPack) : response;
      },
    };
  }

  private async push(request: HttpRequest, body: RequestBody): Promise<GitUse> {
    const { commands, problem } = await readPush(body);
    if (problem) throw problem.of("push");
    if (commands.length === 0) return this.nothing("git-receive-pack");
    const headers = postHeaders(request, "git-receive-pack");
    return {
      operation: "push",
      writes: true,
      target: `${this.name}: ${commands.map(({ change, ref }) => `${change} ${ref}`).join(", ")}`,
      detail: commands.map(({ ref, from, to }) => `${ref} ${from} -> ${to}`).join("\n"),
      check: (bounds) => commands.map((command) => checkRef(bounds, command)).find(Boolean),
      perform: ({ signal }) =>
        this.send({ method: "POST", path: "git-receive-pack", headers, body }, body.isHeld, signal),
    };
  }

  private async send(request: OutgoingRequest, canRepeat: boolean, signal: AbortSignal): Promise<HttpResponse> {
    const { upstream, credential, authorization, path } = this.options;
    const response = await credential.attempt((secret) => {
      const headers = { ...request.headers, authorization: authorization(secret) };
      return upstream.send({ ...request, path: `${path}/${request.path}`, headers }, signal);
    }, canRepeat);
    if (response.status !== 401) return response;
    // A 401 would make git ask for a password, and none that is typed inside could help.
    await discardResponse(response);
    return textResponse(403, `${upstream.authority} turned down the credential that Cordon holds for ${this.name}.`);
  }
}

/** Version 1 is version 0 with a greeting, and a client that asks for it also takes version 0. */
function versionHeader({ headers }: HttpRequest): Headers {
  return headers["git-protocol"]?.split(":").includes("version=2") ? { "git-protocol": "version=2" } : {};
}

function postHeaders({ headers }: HttpRequest, service: Service): Headers {
  return {
    ...pickHeaders(headers, ["user-agent"]),
    "content-type": `application/x-${service}-request`,
    accept: `application/x-${service}-result`,
  };
}

function edited(response: HttpResponse, edit: (body: HttpResponse["body"]) => AsyncIterable<Buffer>): HttpResponse {
  if (!String(response.headers["content-type"]).startsWith("application/x-git-")) return response;
  return withBody(response, edit(response.body));
}
