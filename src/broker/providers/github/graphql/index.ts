import { isObject, type JsonObject } from "../../../../core/json.ts";
import type { HttpRequest } from "../../../http/message.ts";
import type { HttpUse } from "../../../provider.ts";
import { Refusal } from "../../../refusal.ts";
import { checkCan, type RepositoryBounds } from "../../git/bounds.ts";
import type { Api } from "../api.ts";
import { otherRepository } from "../effect.ts";
import { requestObject } from "../json.ts";
import { apiHeaders } from "../rest.ts";
import { isSameName } from "../site.ts";
import { mutationInput, readMutation } from "./mutations.ts";
import { findNodes, type WantedNode } from "./nodes.ts";
import { argument, invalid, Operation, type RootReader, variableArgument } from "./operation.ts";
import { confinedSearch } from "./search.ts";
import { fieldsOf } from "./views.ts";

type Reading = Omit<HttpUse<RepositoryBounds>, "perform"> & { json: JsonObject };

const INPUT_VARIABLE = "cordonInput";

export async function readGraphql(request: HttpRequest, api: Api): Promise<HttpUse<RepositoryBounds>> {
  if (request.method !== "POST" || request.query) throw invalid("it must be a POST with no query");
  const operation = new Operation(await requestObject(request));
  if (operation.type === "subscription") throw invalid("it is a subscription");
  const { json, ...use } = await (operation.type === "query" ? query : mutation)(operation, api);
  const outgoing = { method: "POST", path: api.site.graphqlPath, headers: apiHeaders(request), json };
  return { ...use, perform: ({ signal }) => api.send(outgoing, signal) };
}

async function query(operation: Operation, api: Api): Promise<Reading> {
  const { repo } = api;
  const [owner = "", name = ""] = repo.split("/");
  const roots = new Set<string>();
  const nodes: WantedNode[] = [];
  // The arguments that say where to look are written out as they were judged.
  const readRoot: RootReader = (field, values, node) => {
    const view = fieldsOf("Query").get(field);
    if (view === undefined) throw otherRepository(repo, `The GraphQL field ${field.slice(0, 100)}`);
    roots.add(field);
    if (field === "repository") {
      if (!isSameName(values.owner, owner) || !isSameName(values.name, name)) {
        throw otherRepository(repo, `The repository ${[values.owner, values.name].map(shown).join("/")}`);
      }
      return { view, arguments: [argument("owner", owner), argument("name", name)] };
    }
    if (field === "node") {
      nodes.push({ id: values.id, types: ["Issue", "PullRequest"] });
      return { view, arguments: [argument("id", shown(values.id))] };
    }
    if (field !== "search") return { view };
    if (values.type !== "ISSUE" && values.type !== "ISSUE_ADVANCED") {
      throw new Refusal("repo", "Only issues and pull requests can be searched.");
    }
    const others = (node.arguments ?? []).filter(({ name }) => name.value !== "query");
    return { view, arguments: [argument("query", confinedSearch(repo, values.query)), ...others] };
  };
  const json = operation.rebuild(readRoot);
  await findNodes(api, nodes);
  const isFree = !["repository", "node", "search"].some((field) => roots.has(field));
  return {
    json,
    operation: isFree ? "discover" : "read",
    writes: false,
    target: `${repo}: query ${[...roots].join(", ")}`,
    detail: `${json.query}\n${JSON.stringify(json.variables)}`,
    isFree,
    check: (bounds) => (isFree ? undefined : checkCan(bounds, ["read"], `Reading ${repo}`)),
  };
}

async function mutation(operation: Operation, api: Api): Promise<Reading> {
  let name = "";
  let input: JsonObject = {};
  const readRoot: RootReader = (field, values) => {
    if (field === "__typename") return { view: "" };
    if (name) throw invalid("it has more than one mutation, and each is counted and approved by itself");
    name = field;
    input = mutationInput(name, isObject(values.input) ? values.input : {});
    return { view: "Payload", arguments: [variableArgument("input", INPUT_VARIABLE)] };
  };
  const json = operation.rebuild(readRoot, () => [
    { name: INPUT_VARIABLE, type: `${name.charAt(0).toUpperCase()}${name.slice(1)}Input!`, value: input },
  ]);
  if (!name) throw invalid("it has no mutation");
  const { summary, ...effect } = await readMutation(api, name, input);
  return { ...effect, json, writes: true, target: `${api.repo}: ${summary}` };
}

function shown(value: unknown): string {
  return typeof value === "string" ? value.slice(0, 200) : "?";
}
