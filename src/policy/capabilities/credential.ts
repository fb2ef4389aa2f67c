// A credential's form differs by kind, but the keys that say where it is are the same in all, at any depth.
import { join } from "node:path";
import { type CapabilitySpec, presetOf } from "../../core/capability.ts";
import type { HostContext } from "../../core/host-context.ts";
import { isObject } from "../../core/json.ts";
import { absolutePath } from "../mounts.ts";

export const PATH_KEYS = ["file", "kubeconfig"];
const AWS_VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/** Where on the host a credential is read. */
export interface CredentialPlaces {
  variables: string[];
  files: string[];
  commands: string[][];
}

/** The same capability, with `change` applied to each text and list of its credential. */
export function mapCredential(spec: CapabilitySpec, change: (key: string, value: unknown) => unknown): CapabilitySpec {
  const mapped = (map: object): object =>
    Object.fromEntries(
      Object.entries(map).map(([key, value]) => [key, isObject(value) ? mapped(value) : change(key, value)]),
    );
  if (!spec.credential || presetOf(spec)) return spec;
  return { ...spec, credential: mapped(spec.credential) } as CapabilitySpec;
}

export function placesOf(spec: CapabilitySpec, { env, cwd, home }: HostContext): CredentialPlaces {
  const places: CredentialPlaces = { variables: [], files: [], commands: [] };
  mapCredential(spec, (key, value) => {
    if (key === "env") places.variables.push(String(value));
    if (PATH_KEYS.includes(key)) places.files.push(String(value));
    if (key === "command" && Array.isArray(value)) places.commands.push(value);
  });
  if (spec.kind !== "aws") return places;
  if (places.variables.some((name) => AWS_VARIABLES.includes(name))) places.variables = AWS_VARIABLES;
  if ("profile" in spec.credential) {
    places.files.push(
      absolutePath(env.AWS_SHARED_CREDENTIALS_FILE || join(home, ".aws/credentials"), cwd, home),
      absolutePath(env.AWS_CONFIG_FILE || join(home, ".aws/config"), cwd, home),
    );
  }
  return places;
}
