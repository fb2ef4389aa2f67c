import { isObject, type JsonObject } from "../../../core/json.ts";
import { at } from "./json.ts";

interface Shape {
  [key: string]: Shape | true;
}

const CONTAINERS: Shape = { containers: { name: true }, initContainers: { name: true } };
const STATUSES: Shape = { name: true, ready: true, restartCount: true };

const OUTLINE: Shape = {
  apiVersion: true,
  kind: true,
  metadata: {
    name: true,
    namespace: true,
    uid: true,
    resourceVersion: true,
    generation: true,
    creationTimestamp: true,
    deletionTimestamp: true,
    annotations: { "kubectl.kubernetes.io/default-container": true },
  },
  spec: {
    replicas: true,
    selector: true,
    paused: true,
    template: { metadata: { annotations: { "kubectl.kubernetes.io/restartedAt": true } }, spec: CONTAINERS },
    ...CONTAINERS,
  },
  status: {
    phase: true,
    replicas: true,
    conditions: { type: true, status: true, lastTransitionTime: true },
    containerStatuses: STATUSES,
  },
};

/** What kubectl needs of a deployment or pod to restart it, scale it or read its logs: no image, command or env. */
export function outline(object: unknown): unknown {
  return cut(object, OUTLINE);
}

function cut(value: unknown, shape: Shape | true): unknown {
  if (shape === true) return value;
  if (Array.isArray(value)) return value.map((item) => cut(item, shape));
  if (!isObject(value)) return undefined;
  const kept: JsonObject = {};
  for (const [key, inner] of Object.entries(shape)) kept[key] = cut(at(value, key), inner);
  return kept;
}
