import * as z from "zod";
import type { Credential, Login } from "./credentials.ts";
import { collect } from "./digest.ts";
import { bodyOf, Http, isLoopback, type Request, type Response, SpeaksNoTls } from "./http.ts";
import { MANIFEST_TYPES, parseJson } from "./manifest.ts";
import { ImageProblem, Unreachable } from "./problems.ts";
import { DOCKER_HUB, type Reference } from "./reference.ts";
import type { Connect } from "./types.ts";

const LARGEST_TOKEN_ANSWER = 1 << 20;
const tokenAnswer = z.object({ token: z.string().nullish(), access_token: z.string().nullish() });

/** The schemes of a WWW-Authenticate header, in lower case, each with its parameters. */
export function parseChallenges(header: string): Map<string, Map<string, string>> {
  const challenges = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  for (const [, name = "", inQuotes, bare] of header.matchAll(/([\w-]+)(?: ?= ?(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g)) {
    const value = inQuotes?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) parameters = new Map();
    if (value === undefined) challenges.set(name.toLowerCase(), parameters);
    else parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}

/** Reads from one repository. No error repeats a server's words, which could echo a credential. */
export class Registry {
  private readonly reference: Reference;
  private readonly base: URL;
  private readonly http: Http;
  private readonly findLogin: () => Promise<Login>;
  private login: Promise<Login> | undefined;
  private authorization: string | undefined;
  private hasAnswered = false;

  constructor(reference: Reference, connect: Connect, findLogin: () => Promise<Login>) {
    const { registry, repository } = reference;
    this.reference = reference;
    this.base = new URL(`https://${registry === DOCKER_HUB ? "registry-1.docker.io" : registry}/v2/${repository}/`);
    this.http = new Http(connect, this.base);
    this.findLogin = findLogin;
  }

  async *open(kind: "manifests" | "blobs", name: string): AsyncGenerator<Buffer> {
    const accept = kind === "manifests" ? MANIFEST_TYPES.join(", ") : undefined;
    let response = await this.ask(`${kind}/${name}`, accept);
    // A token can run out in the middle of a pull, so any request may meet a challenge.
    if (response.status === 401 && !response.elsewhere) {
      response.message.destroy();
      this.authorization = await this.answer(response.message.headers["www-authenticate"] ?? "");
      response = await this.ask(`${kind}/${name}`, accept);
    }
    if (response.status !== 200) throw await this.refusal(response, name);
    yield* bodyOf(response);
  }

  private async ask(path: string, accept: string | undefined): Promise<Response> {
    const url = new URL(path, this.base);
    try {
      const response = await this.http.send(url, { accept, authorization: this.authorization });
      this.hasAnswered = true;
      return response;
    } catch (error) {
      // A login that was meant for HTTPS must not follow to whatever listens in plain HTTP.
      const mayBePlain = !this.hasAnswered && isLoopback(url) && url.protocol === "https:";
      // Without a port, a plain registry listens on 80, and nothing on 443.
      if (!mayBePlain || !(error instanceof SpeaksNoTls || (error instanceof Unreachable && !url.port))) throw error;
      this.base.href = `http://${this.reference.registry}${this.base.pathname}`;
      return this.ask(path, accept);
    }
  }

  private async answer(header: string): Promise<string | undefined> {
    this.login ??= this.findLogin();
    const { credential } = await this.login;
    const challenges = parseChallenges(header);
    const bearer = challenges.get("bearer");
    if (bearer) return `Bearer ${await this.fetchToken(bearer, credential)}`;
    return challenges.has("basic") ? basic(credential) : undefined;
  }

  private async fetchToken(challenge: Map<string, string>, credential: Credential | undefined): Promise<string> {
    const [realm = "", service] = [challenge.get("realm"), challenge.get("service")];
    if (!URL.canParse(realm))
      throw new ImageProblem("the registry asks for a token, and does not say where to get one");
    const url = new URL(realm);
    // The scope is Cordon's own, so that a challenge cannot have it ask for more than this pull.
    const query = { ...(service && { service }), scope: `repository:${this.reference.repository}:pull` };
    const request: Request = { authorization: basic(credential) };
    if (credential && "identityToken" in credential) {
      const grant = { grant_type: "refresh_token", refresh_token: credential.identityToken, client_id: "cordon" };
      request.form = new URLSearchParams({ ...query, ...grant });
    } else {
      for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    }
    const response = await this.http.send(url, request);
    if (response.status !== 200) throw await this.refusal(response, "token for it");
    const answer = parseJson(
      await collect(bodyOf(response), LARGEST_TOKEN_ANSWER, "a token"),
      tokenAnswer,
      "registry's token",
    );
    const token = answer.token || answer.access_token || "";
    if (!/^[!-~]+$/.test(token)) throw new ImageProblem(`${url.host} gave no usable token`);
    return token;
  }

  private async refusal({ status, message, elsewhere }: Response, wanted: string): Promise<ImageProblem> {
    message.destroy();
    const { registry } = this.reference;
    const answer = `${elsewhere ?? registry} answers with status ${status}`;
    if (status === 429)
      return new Unreachable(`${answer}, too many requests`, `Wait, or log in: docker login ${registry}`);
    if (status >= 500) return new Unreachable(answer, "Try again later.");
    if (elsewhere) return new ImageProblem(`${answer} after a redirect, which carries no login`);
    if (status === 404) return new ImageProblem(`${registry} has no ${wanted}`, "Check the name and the tag.");
    if (status !== 401 && status !== 403) return new ImageProblem(answer);
    const { credential, origin } = (await this.login) ?? {};
    const how = credential ? `with the login from ${origin}` : `without a login${origin ? `, and ${origin}` : ""}`;
    return new ImageProblem(
      `${registry} refuses it ${how}`,
      `Check the name, since a missing image can look the same, or log in: docker login ${registry}`,
    );
  }
}

function basic(credential: Credential | undefined): string | undefined {
  if (!credential || !("user" in credential)) return undefined;
  return `Basic ${Buffer.from(`${credential.user}:${credential.password}`).toString("base64")}`;
}
