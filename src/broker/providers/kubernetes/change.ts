import { isObject, type JsonObject } from "../../../core/json.ts";
import { Refusal } from "../../refusal.ts";
import { at, nested } from "./json.ts";
import type { Route } from "./route.ts";

/** All that a write can do. */
export type Change = ({ verb: "restart"; time: string } | { verb: "scale"; replicas: number }) & {
  /** A precondition. */
  resourceVersion?: string;
};

/** A field that a body sets. */
type Field = [path: string[], value: unknown];

const RESTARTED_AT = ["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];
const REPLICAS = ["spec", "replicas"];
const VERSION = ["metadata", "resourceVersion"];
const MOST_REPLICAS = 2 ** 31 - 1;
const ONLY = "A write may change only the restart annotation, or only the replica count";

/** A merge patch, a strategic merge patch or an applied configuration. */
export function changeOfMerge(patch: unknown, route: Route): Change {
  const isScale = route.subresource === "scale";
  const identity: Field[] = [
    [["apiVersion"], isScale ? "autoscaling/v1" : "apps/v1"],
    [["kind"], isScale ? "Scale" : "Deployment"],
    [["metadata", "name"], route.name],
    [["metadata", "namespace"], route.namespace],
  ];
  const isIdentity = ([path, value]: Field): boolean =>
    identity.some(([key, own]) => isSame(key, path) && own === value);
  return changeOf(
    fieldsOf(patch, []).filter((field) => !isIdentity(field)),
    route,
  );
}

export function changeOfJsonPatch(patch: unknown, route: Route): Change {
  if (!Array.isArray(patch)) throw new Refusal("", "A JSON patch is a list of operations.");
  const fields = patch.map((step): Field => {
    const [op, pointer] = [at(step, "op"), at(step, "path")];
    if (typeof pointer !== "string" || !pointer.startsWith("/"))
      throw new Refusal("", "A patch operation has no path.");
    const path = pointer
      .slice(1)
      .split("/")
      .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const isSetting = op === "add" || op === "replace";
    if (!isSetting && !(op === "test" && isSame(path, VERSION))) throw new Refusal("", `${ONLY}, by add or replace.`);
    return [path, at(step, "value")];
  });
  return changeOf(fields, route);
}

/** A whole Scale object, of which the server too heeds only these fields. A count of 0 is left out of one. */
export function changeOfScale(scale: unknown, route: Route): Change {
  if (!isObject(at(scale, "spec"))) throw new Refusal("", "The body is not a Scale object.");
  const fields: Field[] = [[REPLICAS, at(scale, ...REPLICAS) ?? 0]];
  if (at(scale, ...VERSION)) fields.push([VERSION, at(scale, ...VERSION)]);
  return changeOf(fields, route);
}

/** What is sent on, whatever came: an applied configuration, for one, would also remove the fields that it lacks. */
export function mergePatchOf(change: Change): JsonObject {
  const patch = change.verb === "restart" ? nested(RESTARTED_AT, change.time) : nested(REPLICAS, change.replicas);
  return change.resourceVersion === undefined ? patch : { ...nested(VERSION, change.resourceVersion), ...patch };
}

function changeOf(fields: Field[], route: Route): Change {
  const allowed = route.subresource === "scale" ? [REPLICAS, VERSION] : [RESTARTED_AT, REPLICAS, VERSION];
  const other = fields.find(([path]) => !allowed.some((one) => isSame(one, path)));
  if (other)
    throw new Refusal("", `${ONLY}, and this one sets ${other[0].join(".").slice(0, 200) || "the whole object"}.`);

  const resourceVersion = fields.find(([path]) => isSame(path, VERSION))?.[1];
  if (resourceVersion !== undefined && !isText(resourceVersion, /^\w{1,64}$/)) {
    throw new Refusal("", "The resourceVersion is malformed.");
  }
  const [first, second] = fields.filter(([path]) => !isSame(path, VERSION));
  if (!first || second)
    throw new Refusal("", `${ONLY}, and this one makes ${first ? "several changes" : "no change"}.`);
  const [path, value] = first;
  if (isSame(path, RESTARTED_AT)) {
    if (isText(value, /^\d[\dTZ:.+ -]{0,63}$/)) return { verb: "restart", time: value, resourceVersion };
    throw new Refusal("", "The restart annotation must be set to a time.").of("restart");
  }
  if (typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= MOST_REPLICAS) {
    return { verb: "scale", replicas: value, resourceVersion };
  }
  throw new Refusal("", "The replica count must be a whole number.").of("scale");
}

function fieldsOf(value: unknown, path: string[]): Field[] {
  if (!isObject(value) || path.length === RESTARTED_AT.length) return [[path, value]];
  return Object.entries(value).flatMap(([key, inner]) => fieldsOf(inner, [...path, key]));
}

function isSame(one: readonly string[], other: readonly string[]): boolean {
  return one.length === other.length && one.every((key, index) => key === other[index]);
}

function isText(value: unknown, pattern: RegExp): value is string {
  return typeof value === "string" && pattern.test(value);
}
