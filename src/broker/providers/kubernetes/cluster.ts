import type { SecretSource } from "../../../core/capabilities/common.ts";
import type { KubernetesSpec } from "../../../core/capabilities/kubernetes.ts";
import { CordonError } from "../../../core/errors.ts";
import { expandHome } from "../../../core/files.ts";
import { endpointOf } from "../../endpoint.ts";
import { discardResponse, type HttpResponse, type OutgoingRequest } from "../../http/message.ts";
import type { ProviderContext, UpstreamOptions } from "../../provider.ts";
import { Renewing } from "../renewing.ts";
import { readSettingsFile } from "../settings-file.ts";
import { textAt } from "./json.ts";
import { pemOf, readKubeContext } from "./kubeconfig.ts";
import { loginOf } from "./login.ts";

/** Sends to the API server with the credential. */
export type Cluster = (request: OutgoingRequest & { body?: Buffer }, signal: AbortSignal) => Promise<HttpResponse>;

type Sender = (request: OutgoingRequest, token: string | undefined, signal: AbortSignal) => Promise<HttpResponse>;

export function connect(spec: KubernetesSpec, context: ProviderContext): Promise<Cluster> {
  const { credential } = spec;
  return "kubeconfig" in credential
    ? byKubeconfig(credential.kubeconfig, credential.context, context)
    : byToken(spec, credential, context);
}

async function byToken(spec: KubernetesSpec, source: SecretSource, context: ProviderContext): Promise<Cluster> {
  const credential = context.credential(source);
  await credential.get();
  const caFile = spec.ca && expandHome(spec.ca, context.host.home);
  const ca = caFile && (await readSettingsFile(caFile, "The ca"));
  if (ca !== undefined && !ca.includes("-----BEGIN ")) throw new CordonError(`The ca ${caFile} is not PEM.`);
  const send = sender(spec.server ?? "", () => ({ ca }), context);
  return (request, signal) => credential.attempt((token) => send(request, token, signal), true);
}

async function byKubeconfig(path: string, name: string | undefined, context: ProviderContext): Promise<Cluster> {
  const first = await readKubeContext(path, name);
  const ca = await pemOf(first, first.cluster, "certificate-authority");
  const serverName = textAt(first.cluster, "tls-server-name");
  const logins = new Renewing(async () => {
    // The file can change during a run. Another cluster's credential must not go to this one.
    const now = await readKubeContext(path, first.name);
    if (now.server !== first.server) throw new CordonError(`The context ${first.name} in ${path} has a new server.`);
    return loginOf(now, context);
  });
  await logins.get();
  const send = sender(
    first.server,
    async () => {
      const { cert, key } = await logins.get();
      return { ca, serverName, cert, key };
    },
    context,
  );
  return async (request, signal) => {
    const { token } = await logins.get();
    const response = await send(request, token, signal);
    if (response.status !== 401) return response;
    logins.invalidate();
    const fresh = await logins.get().catch(() => ({ token }));
    if (fresh.token === token) return response;
    await discardResponse(response);
    return send(request, fresh.token, signal);
  };
}

function sender(server: string, tls: UpstreamOptions["tls"], context: ProviderContext): Sender {
  const upstream = context.reach({ ...endpointOf(server), tls });
  const base = new URL(server).pathname.replace(/\/+$/, "");
  return (request, token, signal) => {
    const headers = { ...request.headers, "user-agent": "cordon", ...(token && { authorization: `Bearer ${token}` }) };
    return upstream.send({ ...request, path: base + request.path, headers }, signal);
  };
}
