import { createServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { createAuthority, type Identity } from "../../src/gateway/authority.ts";
import { ask, bodyOf, listening, sink } from "./harness.ts";
import { COMPANY, only, opened, webServer } from "./opened.ts";

const CREDENTIAL = `Basic ${Buffer.from("user:made@up").toString("base64")}`;

/** Leads every name to loopback, for those who know the password. */
async function companyProxy(identity?: Identity) {
  const targets: string[] = [];
  const server = (identity ? createHttpsServer(identity) : createServer()).on("connect", (request, client) => {
    targets.push(request.url ?? "");
    client.on("error", () => {});
    if (request.headers["proxy-authorization"] !== CREDENTIAL) return void client.end("HTTP/1.1 407 No\r\n\r\n");
    const upstream = connect({ host: "127.0.0.1", port: Number(request.url?.split(":")[1]), allowHalfOpen: true });
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(upstream.on("error", () => {})).pipe(client);
  });
  const url = `${identity ? "https" : "http"}://user:made%40up@127.0.0.1:${await listening(server)}`;
  return { targets, proxy: { url, except: [] } };
}

describe("a company proxy", () => {
  test.each([
    ["http", undefined],
    ["https", COMPANY.issue("127.0.0.1")],
  ])(
    "over %s carries opened and passed-through connections, for names that only it can resolve",
    async (_, identity) => {
      const { proxy, targets } = await companyProxy(identity);
      const { port } = await webServer();
      const { send, events } = await opened(only({ methods: ["GET"] }, { hosts: {}, proxy }), port);
      expect((await send("GET", "/")).content).toBe("hello");
      const server = await sink("ready");
      const { plain } = await opened(only({}, { hosts: {}, proxy }), server.port);
      expect((await ask(await plain(), "data")).text).toBe("ready");
      expect((await server.received[0])?.text).toBe("data");
      expect(targets).toEqual([`api.test:${port}`, `api.test:${server.port}`]);
      expect(JSON.stringify(events)).not.toContain("made");
    },
  );

  test("that refuses is named as the cause", async () => {
    const { proxy } = await companyProxy();
    const { plain } = await opened(
      only({}, { hosts: {}, proxy: { ...proxy, url: proxy.url.replace("made", "x") } }),
      80,
    );
    expect(bodyOf(await ask(await plain())).reason).toContain("network.proxy gave status 407");
  });

  test("is not told the password unless its certificate is good", async () => {
    const { proxy, targets } = await companyProxy(createAuthority().issue("127.0.0.1"));
    const { plain } = await opened(only({}, { hosts: {}, proxy }), 80);
    expect(bodyOf(await ask(await plain())).reason).toContain("UNABLE_TO_VERIFY_LEAF_SIGNATURE");
    expect(targets).toEqual([]);
  });

  test("is not used for a name under hosts or except, nor for one that leads to a private address", async () => {
    const { proxy, targets } = await companyProxy();
    const { port } = await sink("ready");
    const resolve = async () => ["127.0.0.1"];
    const excepted = only({ mayBePrivate: true }, { hosts: {}, proxy: { ...proxy, except: ["*.test"] } });
    for (const policy of [only({}, { proxy }), excepted]) {
      expect((await ask(await (await opened(policy, port, { resolve })).plain())).text).toBe("ready");
    }
    const inward = await opened(only({}, { hosts: {}, proxy }), port, { resolve });
    expect(bodyOf(await ask(await inward.plain())).rule).toBe("gateway.address");
    expect(targets).toEqual([]);
  });
});
