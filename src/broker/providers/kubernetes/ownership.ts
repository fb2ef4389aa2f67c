import { parseJson } from "../../../core/json.ts";
import { discardResponse, readResponse } from "../../http/message.ts";
import { Refusal } from "../../refusal.ts";
import { isNamedAfter } from "./bounds.ts";
import type { Cluster } from "./cluster.ts";
import { at, listAt, textAt } from "./json.ts";
import { isName, pathOf, type Resource } from "./route.ts";

const MOST_OBJECT_BYTES = 4 << 20;
const MOST_REMEMBERED = 10_000;
const METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const KINDS = new Map<unknown, Resource>([
  ["apps/v1 Deployment", "deployments"],
  ["apps/v1 ReplicaSet", "replicasets"],
  ["v1 Pod", "pods"],
]);

/**
 * Says which objects belong to some deployments, for one request. It follows controller references, since labels and
 * names can be shared with other workloads.
 */
export class Ownership {
  readonly deployments: readonly string[];
  private readonly cluster: Cluster;
  private readonly namespace: string;
  private readonly signal: AbortSignal;
  /** By uid. A watch still needs the answer when the owner has been deleted. */
  private readonly known = new Map<string, boolean>();

  constructor(cluster: Cluster, namespace: string, deployments: readonly string[], signal: AbortSignal) {
    this.cluster = cluster;
    this.namespace = namespace;
    this.deployments = deployments;
    this.signal = signal;
  }

  async includes(resource: Resource, object: unknown): Promise<boolean> {
    if (resource === "events") return this.includesReferred(at(object, "involvedObject"));
    const name = textAt(object, "metadata", "name") ?? "";
    if (resource === "deployments") return this.deployments.includes(name);
    if (!isNamedAfter(name, this.deployments)) return false;
    const controller = listAt(object, "metadata", "ownerReferences").find((one) => at(one, "controller") === true);
    const expected = resource === "pods" ? "ReplicaSet" : "Deployment";
    return at(controller, "kind") === expected && this.includesReferred(controller);
  }

  /** Fetches the object. One that does not exist belongs to nobody. */
  async includesNamed(resource: Resource, name: string, uid?: string): Promise<boolean> {
    if (!isName(name) || !isNamedAfter(name, this.deployments)) return false;
    const path = pathOf({ resource, namespace: this.namespace, name });
    const response = await this.cluster({ method: "GET", path, headers: { accept: METADATA_ONLY } }, this.signal);
    if (response.status !== 200) {
      await discardResponse(response);
      if (response.status === 404) return false;
      const reason = `The server answered ${response.status} when asked who owns ${resource}/${name}.`;
      throw new Refusal("", reason, `The credential must be allowed to get ${resource}.`);
    }
    const object = parseJson((await readResponse(response, MOST_OBJECT_BYTES)).toString());
    return (uid === undefined || textAt(object, "metadata", "uid") === uid) && this.includes(resource, object);
  }

  private async includesReferred(reference: unknown): Promise<boolean> {
    const resource = KINDS.get(`${at(reference, "apiVersion")} ${at(reference, "kind")}`);
    const [name, uid] = [textAt(reference, "name"), textAt(reference, "uid")];
    if (resource === undefined || name === undefined) return false;
    if (resource === "deployments") return this.deployments.includes(name);
    if (uid === undefined) return false;
    const isIncluded = this.known.get(uid) ?? (await this.includesNamed(resource, name, uid));
    if (this.known.size >= MOST_REMEMBERED) this.known.clear();
    this.known.set(uid, isIncluded);
    return isIncluded;
  }
}
