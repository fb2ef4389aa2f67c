import { type Headers, type HttpRequest, type HttpResponse, pickHeaders, withBody } from "../../http/message.ts";
import type { HttpUse } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";
import { checkCan, type RepositoryBounds } from "../git/bounds.ts";
import { withoutTokens } from "./answer-tokens.ts";
import type { Api } from "./api.ts";
import { neverGranted, otherRepository } from "./effect.ts";
import { checkFields, requestObject, responseObject } from "./json.ts";
import { MERGE_ROUTE, READ_PARAMETERS, READ_ROUTE, WRITE_ROUTES } from "./rest-routes.ts";
import { isSameName } from "./site.ts";

type ApiUse = HttpUse<RepositoryBounds>;

const LONGEST_PATH = 2048;
const ABOUT_THE_SERVER = /^\/?$|^\/(meta|rate_limit|version|user)$/;
const FILE_ROUTE = /^\/(contents|readme|license|raw|git\/blobs)($|\/)/;
const PUBLIC_PROFILE = ["login", "id", "node_id", "name", "type", "html_url", "avatar_url"];

export function apiHeaders({ headers }: HttpRequest): Headers {
  return pickHeaders(headers, ["accept", "user-agent", "x-github-api-version", "graphql-features", "if-none-match"]);
}

/** `route` is the request's path below the API's root. */
export async function readRest(request: HttpRequest, route: string, api: Api): Promise<ApiUse> {
  const { method } = request;
  const path = decodedPath(route);
  if (method === "GET" && ABOUT_THE_SERVER.test(path)) return aboutTheServer(request, path, api);
  const [, repo, below = ""] = /^\/repos\/([^/]+\/[^/]+)(.*)$/.exec(path) ?? [];
  if (!isSameName(repo, api.repo)) throw otherRepository(api.repo, `${method} ${path}`);
  // What was judged is the decoded path, so that is what is spelled out for the server.
  const spelled = `${api.site.restPath}/repos/${api.repo}${below.split("/").map(encodeURIComponent).join("/")}`;
  const outgoing = { method, path: spelled, headers: apiHeaders(request) };
  if ((method === "GET" || method === "HEAD") && READ_ROUTE.test(below)) {
    const query = readQuery(request.query);
    return {
      operation: "read",
      writes: false,
      target: `${api.repo}: ${method} ${below || "/"}`,
      detail: query,
      check: (bounds) => checkCan(bounds, ["read"], `Reading ${api.repo}`),
      async perform({ signal }): Promise<HttpResponse> {
        const response = forInside(await api.send({ ...outgoing, query }, signal), api.repo, below);
        return below === "" && method === "GET" && response.status === 200 ? withoutRelatives(response) : response;
      },
    };
  }
  if (MERGE_ROUTE.test(below)) throw neverGranted("Merging").of("merge");
  const line = `${method} ${below || "/"}`;
  const write = WRITE_ROUTES.find(({ pattern }) => pattern.test(line));
  if (!write) throw neverGranted(`The route ${method} ${path}`);
  if (request.query) throw new Refusal("", "A write takes its fields from a JSON body here, and has no query.");
  const body = await requestObject(request);
  checkFields(body, write.fields, line);
  const { operation, summary, check } = await write.effect({ api, body, part: write.pattern.exec(line)?.[1] ?? "" });
  const json = write.fields.length > 0 ? body : undefined;
  return {
    operation,
    writes: true,
    target: `${api.repo}: ${summary}`,
    detail: `${line} ${JSON.stringify(body)}`,
    check,
    perform: async ({ signal }) => forInside(await api.send({ ...outgoing, json }, signal), api.repo, below),
  };
}

/** What clients ask before they begin. Of the credential's owner, only what anyone can see is shown. */
function aboutTheServer(request: HttpRequest, path: string, api: Api): ApiUse {
  return {
    operation: "discover",
    writes: false,
    target: `GET ${path || "/"}`,
    isFree: true,
    check: () => undefined,
    async perform({ signal }): Promise<HttpResponse> {
      const headers = apiHeaders(request);
      const response = await api.send({ method: "GET", path: api.site.restPath + (path || "/"), headers }, signal);
      if (path !== "/user" || response.status !== 200) return response;
      return withBody(response, JSON.stringify(await responseObject(response), PUBLIC_PROFILE));
    },
  };
}

function decodedPath(route: string): string {
  try {
    const path = decodeURIComponent(route);
    if (path.length <= LONGEST_PATH && !/[\p{Cc}\u2028\u2029%\\;]|\/\/|\/\.\.?(\/|$)/u.test(path)) return path;
  } catch {
    // A broken escape is refused like the rest.
  }
  throw new Refusal("", "The request's path is too long, or could be read in more than one way.");
}

function readQuery(query: string): string {
  const parameters = new URLSearchParams(query);
  for (const [name, value] of parameters) {
    if (!READ_PARAMETERS.has(name)) throw new Refusal("", `The query parameter ${name.slice(0, 100)} is not known.`);
    if ((name === "ref" || name === "sha") && value.includes(":")) {
      throw new Refusal("repo", `With a colon, the query parameter ${name} could name another repository.`);
    }
  }
  return parameters.toString();
}

function forInside(response: HttpResponse, repo: string, route: string): HttpResponse {
  const { link, "content-type": type } = response.headers;
  // The next page is linked by the repository's number, which no route here has.
  if (link) response.headers.link = String(link).replace(/\/repositories\/\d+\//g, `/repos/${repo}/`);
  // The workload picks the media type. `raw` is a file's own bytes on some routes, and plain JSON on the others.
  const isContent = (FILE_ROUTE.test(route) ? /\.(raw|html)\b/ : /\.(diff|patch)\b/).test(String(type));
  if (isContent || !/^application\/(json|vnd\.github)/i.test(String(type))) return response;
  return withBody(response, withoutTokens(response.body));
}

/** A repository's description embeds those of the ones that it was made from. */
async function withoutRelatives(response: HttpResponse): Promise<HttpResponse> {
  const relatives = { parent: undefined, source: undefined, template_repository: undefined };
  return withBody(response, JSON.stringify({ ...(await responseObject(response)), ...relatives }));
}
