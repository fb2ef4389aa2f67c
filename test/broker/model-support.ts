import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { onTestFinished } from "vitest";
import { type HttpResponse, readResponse } from "../../src/broker/http/message.ts";
import { RequestBody } from "../../src/broker/http/request-body.ts";
import { provider } from "../../src/broker/providers/model/index.ts";
import { Refusal } from "../../src/broker/refusal.ts";
import { modelSchema } from "../../src/core/capabilities/model.ts";
import { startModel } from "../servers/model.mjs";

export const PATHS = {
  messages: "/v1/messages",
  chat: "/v1/chat/completions",
  responses: "/v1/responses",
  gemini: "/v1beta/models/m:generateContent",
};
export const APIS = { messages: "anthropic", chat: "openai", responses: "openai", gemini: "gemini" };

/** The provider alone, in front of a scripted server. What the broker's core does around it is done here by hand. */
export async function modelService(keys: object, options: object = {}, login = "canary") {
  const server = await startModel({ key: "canary", ...options });
  onTestFinished(() => server.stop());
  const spec = modelSchema.parse({
    kind: "model",
    url: `http://localhost:${server.port}`,
    credential: { env: "KEY" },
    ...keys,
  });
  const send = async ({ method, path, query, headers, body }, signal): Promise<HttpResponse> => {
    const outgoing = httpRequest({
      host: "127.0.0.1",
      port: server.port,
      method,
      path: `${path}?${query}`,
      headers,
      signal,
    });
    const [response] = await once(outgoing.end(body), "response");
    return { status: response.statusCode, headers: response.headers, body: response };
  };
  const credential = { get: async () => login, attempt: (attempt) => attempt(login) };
  const secrets: string[] = [];
  const context = { reach: () => ({ send }), credential: () => credential, keepSecret: (one) => secrets.push(one) };
  const service = await provider.start(spec, context as never);
  const root = { spec, spent: 0 };

  const read = (line: string, body: unknown = "", headers = {}) => {
    const [, method = "POST", path, query = ""] = /^(?:(\w+) )?([^?]*)(?:\?(.*))?/.exec(line) ?? [];
    const bytes = Buffer.from(typeof body === "string" ? body : JSON.stringify(body));
    const destination = service.destinations[0];
    return service.read?.({
      destination,
      method,
      path,
      query,
      headers,
      body: new RequestBody([bytes], bytes.length),
      isWebSocket: false,
    });
  };
  const open = async (
    line: string,
    body?: unknown,
    { signal = new AbortController().signal, ending = new AbortController().signal, chain = [root], headers = {} } = {},
  ) => {
    const use = await read(line, body, headers);
    if (!use) throw new Refusal("url", "It is about something else.");
    for (const grant of chain) {
      const refusal = use.check(grant.spec, grant.spent);
      if (refusal) throw refusal;
    }
    const spend = (amount: number) => {
      for (const grant of chain) grant.spent += amount;
    };
    return use.perform({ chain, signal, ending, spend });
  };
  const text = async (...args: Parameters<typeof open>) => `${await readResponse(await open(...args), 1e6)}`;
  /** "ok", or the bound that was crossed and why. */
  const outcome = (...args: Parameters<typeof open>) =>
    text(...args).then(
      () => "ok",
      (error) => (error instanceof Refusal ? `${error.bound}: ${error.message}` : Promise.reject(error)),
    );
  return { server, service, secrets, root, read, open, text, outcome };
}
