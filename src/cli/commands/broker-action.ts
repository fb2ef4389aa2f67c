import * as z from "zod";
import { brokerSchema } from "../../cluster/broker/schema.ts";
import { type BrokerFlags, type BrokerSettings, loadBrokerSettings } from "../../cluster/broker/settings.ts";
import { hostInUrl } from "../../core/address.ts";
import { errorCode } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { print, printJson, say } from "../output.ts";

export interface BrokerCommandFlags extends BrokerFlags {
  check?: boolean;
  schema?: boolean;
}

export async function broker(host: HostContext, flags: BrokerCommandFlags): Promise<void> {
  if (flags.schema) return printJson(z.toJSONSchema(brokerSchema, { target: "draft-7" }));
  const settings = await loadBrokerSettings(host, flags);
  if (flags.check) return print(...describe(settings));

  const service = await (await import("../../cluster/broker/service.ts")).startBroker(host, settings, say);
  // One connection's fault must not end every grant. Its message could quote a credential.
  process.on("unhandledRejection", (error) =>
    say(`a failure that nothing waited for: ${errorCode(error) ?? "no code"}`),
  );
  const asked = new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
  print(`Listening on https://${hostInUrl(settings.address.host)}:${service.port}`);
  await asked;
  await service.close();
}

function describe({ address, replicas, workers, tenants }: BrokerSettings): string[] {
  return [
    `listen: https://${hostInUrl(address.host)}:${address.port}`,
    `replicas: ${replicas.name}`,
    `workers: ${workers.namespace}/${workers.serviceAccount}`,
    ...[...tenants].map(([name, all]) => `tenant ${name}: ${all.map((one) => one.name).join(", ") || "none"}`),
  ];
}
