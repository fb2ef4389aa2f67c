import type { CaOrigin, Policy } from "../core/policy.ts";

const NOT_SHOWN = "(not shown)";

/** A policy that may be printed or recorded: no value of `env`, no login, and a line in place of each PEM text. */
export function withoutSecrets(policy: Policy): Policy {
  const { network, approvals } = policy;
  const { proxy } = network;
  return {
    ...policy,
    env: Object.fromEntries(Object.keys(policy.env).map((name) => [name, NOT_SHOWN])),
    network: {
      ...network,
      ca: network.ca.map((pem, index) => shortened(pem, network.caOrigins?.[index])),
      ...(proxy && { proxy: { ...proxy, url: proxyWithoutLogin(proxy.url) } }),
    },
    approvals: approvals.webhook ? { ...approvals, webhook: webhookWithoutSecret(approvals.webhook) } : approvals,
  };
}

/** The user name goes too, because some proxies take a token there. */
export function proxyWithoutLogin(url: string): string {
  return url.replace(/\/\/.*@/, `//${NOT_SHOWN}@`);
}

/** Chat services keep the secret in the path or the query. */
export function webhookWithoutSecret(url: string): string {
  const { origin, href } = new URL(url);
  return href === `${origin}/` ? href : `${origin}/${NOT_SHOWN}`;
}

function shortened(pem: string, origin: CaOrigin | undefined): string {
  return origin?.fingerprints?.join(" ") ?? `(${pem.length} bytes)`;
}
