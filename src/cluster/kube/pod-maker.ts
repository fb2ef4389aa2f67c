import { isIPv6 } from "node:net";
import { CordonError } from "../../core/errors.ts";
import { sha256 } from "../../core/sha256.ts";
import { parseSize } from "../../core/units.ts";
import { type PodFacts, podLimits, type WorkerRequest } from "../placement.ts";
import { WORKER_SETTINGS } from "../worker/settings.ts";
import type { KubeClient } from "./client.ts";
import type { Account } from "./identity.ts";
import { REPLICA, RUN, type Served, TEMPLATE, TENANT, WARM_POOL } from "./labels.ts";
import { corePath, type Draft, type Pod, type PodSpec, type PodTemplate } from "./objects.ts";
import { cpuQuantity, parseQuantity } from "./quantity.ts";
import type { WorkersDocument } from "./settings.ts";

const WORK_VOLUME = "work";
/** On the template: `namespace/name` of the Service that workers dial when their replica is gone. */
const SERVICE = "cordon/service";

export type Shape = Pick<WorkerRequest, "limits" | "isolation">;

/** Turns the chart's PodTemplate and a policy's limits into a Pod, and a Pod into facts. */
export class PodMaker {
  readonly account: Account;
  /** Selects every Pod of this template. */
  readonly selector: string;
  private readonly template: PodTemplate;
  private readonly settings: WorkersDocument;
  private readonly spareDisk: number;
  private readonly replica: string;
  private readonly service: string | undefined;

  private constructor(template: PodTemplate, settings: WorkersDocument, replica: string, service?: string) {
    this.template = template;
    this.settings = settings;
    this.spareDisk = parseSize(settings.spare_disk ?? "4GiB");
    this.replica = replica;
    this.service = service;
    const serviceAccount = template.template.spec.serviceAccountName ?? "default";
    this.account = { namespace: settings.namespace, serviceAccount };
    this.selector = `${TEMPLATE}=${hashOf(settings.template)}`;
  }

  /** `replica` is the address at which workers dial this one. */
  static async load(client: KubeClient, settings: WorkersDocument, replica: string): Promise<PodMaker> {
    const template = await needed<PodTemplate>(client, settings.namespace, "podtemplates", settings.template);
    const [namespace, name] = template.metadata.annotations?.[SERVICE]?.split("/") ?? [];
    if (!namespace || !name) return new PodMaker(template, settings, replica);
    type Service = { spec: { clusterIP: string; ports: [{ port: number }] } };
    const { clusterIP, ports } = (await needed<Service>(client, namespace, "services", name)).spec;
    return new PodMaker(template, settings, replica, addressOf(clusterIP, ports[0].port));
  }

  /** The same for two shapes whose Pods can stand in for each other. */
  keyOf(shape: Shape): string {
    return hashOf(JSON.stringify(this.specOf(shape)));
  }

  /** With no run, it is a Pod for the warm pool. */
  draft(name: string, shape: Shape, served?: Served): Draft<Pod> {
    const { metadata: owner, template } = this.template;
    const spec = this.specOf(shape);
    const [worker] = spec.containers;
    worker.env = [...(worker.env ?? []), { name: WORKER_SETTINGS.replica.variable, value: this.replica }];
    if (this.service) worker.env.push({ name: WORKER_SETTINGS.service.variable, value: this.service });
    const purpose: Record<string, string> = served ? { [RUN]: served.run } : { [WARM_POOL]: this.keyOf(shape) };
    const metadata = {
      name,
      labels: { ...template.metadata?.labels, [TEMPLATE]: hashOf(owner.name), ...purpose },
      annotations: {
        ...template.metadata?.annotations,
        [REPLICA]: this.replica,
        ...(served && { [TENANT]: served.tenant }),
      },
      ownerReferences: [{ apiVersion: "v1", kind: "PodTemplate", name: owner.name, uid: owner.uid }],
    };
    return { metadata, spec };
  }

  /** From the Pod as it was admitted, which a webhook may have changed. */
  factsOf({ metadata: { namespace, name, uid }, spec }: Pod): PodFacts {
    const { image, resources } = spec.containers.find((one) => one.name === "worker") ?? spec.containers[0];
    const { runtimeClassName: runtime, nodeName: node, volumes } = spec;
    const limits = {
      memory: parseQuantity(resources?.limits?.memory),
      cpus: parseQuantity(resources?.limits?.cpu),
      disk: parseQuantity(volumes?.find((volume) => volume.name === WORK_VOLUME)?.emptyDir?.sizeLimit),
    };
    const runtimeClass = runtime ? { name: runtime, isVm: runtime === this.settings.vm?.runtime_class } : undefined;
    return { namespace, name, uid, node, image, runtimeClass, limits };
  }

  private specOf({ limits, isolation }: Shape): PodSpec {
    const spec = structuredClone(this.template.template.spec);
    const { runtime_class: runtime, kvm_resource: kvm } = (isolation === "vm" && this.settings.vm) || {};
    const startsVm = isolation === "vm" && !runtime;
    const { memory, cpus } = podLimits(limits, startsVm);
    const asked = {
      ...(memory && { memory: `${Math.floor(memory)}` }),
      ...(cpus && { cpu: cpuQuantity(cpus) }),
      ...(startsVm && kvm && { [kvm]: "1" }),
    };
    const [worker] = spec.containers;
    const resources = {
      requests: { ...worker.resources?.requests, ...asked } as Record<string, string>,
      limits: { ...worker.resources?.limits, ...asked } as Record<string, string>,
    };
    const work = spec.volumes?.find(({ name }) => name === WORK_VOLUME);
    if (limits.disk && work) {
      work.emptyDir = { ...work.emptyDir, sizeLimit: `${limits.disk + this.spareDisk}` };
      resources.requests["ephemeral-storage"] = `${limits.disk}`;
      delete resources.limits["ephemeral-storage"];
    }
    worker.resources = resources;
    if (runtime) spec.runtimeClassName = runtime;
    return spec;
  }
}

export function addressOf(host: string, port: number): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

function hashOf(text: string): string {
  return sha256(text).slice(0, 16);
}

async function needed<T>(client: KubeClient, namespace: string, resource: string, name: string): Promise<T> {
  const found = await client.get<T>(corePath(namespace, resource, name));
  if (found) return found;
  throw new CordonError(`The cluster has no ${resource}/${name} in ${namespace}.`, { remedy: "Install the chart." });
}
