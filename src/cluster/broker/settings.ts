import { resolve } from "node:path";
import { type Address, parseAddress } from "../../core/address.ts";
import type { Capability } from "../../core/capability.ts";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { NetworkPolicy } from "../../core/policy.ts";
import { resolveCapabilities } from "../../policy/capabilities/resolve.ts";
import { ceilingOf } from "../../policy/ceiling/read.ts";
import { placeOf } from "../../policy/document.ts";
import { at } from "../../policy/problems.ts";
import type { PolicyDocument } from "../../policy/schema.ts";
import { asPolicy, readCatalogue } from "../../server/config/catalogue.ts";
import { type ConfigSource, readDocument } from "../../server/config/parse.ts";
import { databaseOf } from "../../server/config/settings.ts";
import { DEFAULT_TENANT, offeredTo } from "../../server/config/tenants.ts";
import { fault, pathAt } from "../../server/config/values.ts";
import type { Account } from "../kube/identity.ts";
import { type BrokerDocument, brokerSchema } from "./schema.ts";

const DEFAULT_ADDRESS = "0.0.0.0:7413";

export interface BrokerFlags {
  config?: string;
  listen?: string;
}

export interface BrokerSettings {
  address: Address;
  /** Paths. */
  tls: { cert: string; key: string };
  /** A Postgres URL, which can hold a password. */
  database: string;
  /** `ca` is a path. */
  replicas: { ca: string; name: string };
  workers: Account;
  /** A folder. */
  serviceAccount?: string;
  network: NetworkPolicy;
  /** The most that each tenant's runs can have. */
  tenants: Map<string, Capability[]>;
}

export async function loadBrokerSettings(host: HostContext, flags: BrokerFlags): Promise<BrokerSettings> {
  const named = flags.config ?? host.env.CORDON_BROKER_CONFIG;
  if (!named) throw new CordonError("The broker has no configuration.", { remedy: "Name one with --config." });
  const read = readDocument(resolve(host.cwd, named), { schema: brokerSchema, command: "cordon broker" });
  const { version, listen = DEFAULT_ADDRESS, tls, database: written, capabilities, mcp, network } = read.document;
  const source: ConfigSource = { ...read, document: { version, database: written, capabilities, mcp } };
  const { replicas, workers, service_account: account } = read.document;
  const path = (entry: string): string => pathAt(source, entry, host.home);
  const database = databaseOf(source, host);
  if (database === undefined)
    throw fault(source, "database", "The broker keeps its grants in Postgres.", "Name a database.");
  return {
    address: at(flags.listen === undefined ? placeOf(source, "listen") : "--listen", () =>
      parseAddress(flags.listen ?? String(listen)),
    ),
    tls: { cert: path(tls.cert), key: path(tls.key) },
    database,
    replicas: { ...replicas, ca: path(replicas.ca) },
    workers: { namespace: workers.namespace, serviceAccount: workers.service_account },
    serviceAccount: account && path(account),
    network: (await ceilingOf(asPolicy(source, { network }), "the broker", host)).policy.network,
    tenants: tenantsOf(source, read.document, host),
  };
}

function tenantsOf(source: ConfigSource, { tenants }: BrokerDocument, host: HostContext): BrokerSettings["tenants"] {
  const catalogue = readCatalogue(source, host);
  const everything = { capabilities: [...catalogue.capabilities.keys()], mcp: [...catalogue.mcp.keys()] };
  return new Map(
    Object.entries(tenants ?? { [DEFAULT_TENANT]: everything }).map(([name, tenant]) => {
      const { capabilities, mcp } = offeredTo(source, `tenants.${name}`, tenant, catalogue);
      const document = { capabilities: Object.fromEntries(capabilities), mcp: Object.fromEntries(mcp) };
      return [name, resolveCapabilities(asPolicy(source, document as PolicyDocument), false, host.home)];
    }),
  );
}
