import type { Capability } from "../core/capability.ts";
import type { Emit } from "../core/event.ts";
import { canonicalHost, coversDestination, insideName, portOfUrl } from "../core/host.ts";
import type { Policy } from "../core/policy.ts";
import type { ModelObserver, Place } from "../observe/model/observer.ts";

const VENDOR_HOSTS = {
  anthropic: "api.anthropic.com",
  openai: "api.openai.com",
  gemini: "generativelanguage.googleapis.com",
};
const HTTPS = 443;

/** Where a run's model traffic is decoded from its start. Only a grant adds to it, since that opens TLS anyway. */
export function modelPlaces({ capabilities = [], network, observe }: Policy): Place[] {
  const allowed = Object.values(VENDOR_HOSTS).filter((host) =>
    network.allow.some((rule) => coversDestination(rule, host, HTTPS)),
  );
  const named = [...allowed.map((host) => ({ host, port: HTTPS })), ...(observe?.models ?? [])];
  return [...grantedModelPlaces(capabilities), ...named.map(asInside)];
}

export function grantedModelPlaces(capabilities: Capability[]): Place[] {
  return capabilities.flatMap(({ spec }) =>
    spec.kind === "model" ? [asInside(placeOf(spec.url ?? `https://${VENDOR_HOSTS[spec.api]}`))] : [],
  );
}

/** `env` is what the policy gives to the workload, in which there can be secrets. */
export async function observeModels(
  places: Place[],
  policy: Policy,
  env: Record<string, string>,
  emit: Emit,
): Promise<ModelObserver> {
  const { ModelObserver } = await import("../observe/model/observer.ts");
  return new ModelObserver({ places, emit, env, keepsText: policy.observe?.prompts ?? false });
}

function asInside({ host, port }: Place): Place {
  return { host: insideName(host), port };
}

function placeOf(url: string): Place {
  const address = new URL(url);
  return { host: canonicalHost(address.hostname) ?? address.hostname, port: portOfUrl(address) };
}
