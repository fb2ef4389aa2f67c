import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { allowing, ask, bodyOf, policyOf, readAll, rig, sink } from "./harness.ts";
import { ANY_PATH, opened, person, READ_ONLY, UNRESTRICTED, webServer } from "./opened.ts";

const HASTY = { headTime: 40, idleTime: 300, helloTime: 5000, refusalTime: 40 };
const writes = () => person((action) => action.on === "http" && action.method === "POST");

describe("an asked request", () => {
  test.each([
    ["allow", 200, ["data"]],
    ["deny", 403, []],
  ] as const)(
    "outlasts every timeout and the server's patience, then follows the answer %s",
    async (answer, status, bodies) => {
      const { server, port, seen } = await webServer();
      const { judge, waiting } = writes();
      const { send, of } = await opened(ANY_PATH, port, { judge, limits: HASTY });
      await send("GET", "/first");
      const sending = send("POST", "/a?b=c", "data");
      await vi.waitFor(() => expect(waiting).toHaveLength(1));
      expect(waiting[0]?.action).toEqual({
        on: "http",
        scheme: "https",
        host: "api.test",
        port,
        method: "POST",
        path: "/a",
        query: "b=c",
      });
      server.closeAllConnections();
      await sleep(400);
      expect(seen).toHaveLength(1);
      waiting[0]?.answer(answer);
      expect((await sending).status).toBe(status);
      expect(seen.slice(1).map(({ body }) => body)).toEqual(bodies);
      expect(of("http.request")[1]?.decision).toMatchObject({ effect: answer, approval: "a1" });
    },
  );

  test("is not sent again when the server drops it", async () => {
    let arrivals = 0;
    const { port } = await webServer("https", (request) => {
      arrivals++;
      request.socket.destroy();
    });
    expect((await (await opened(ANY_PATH, port)).send("GET", "/a")).status).toBe(502);
    expect(arrivals).toBe(1);
  });

  test.each(["HTTP/1.1", "HTTP/2"])("is withdrawn when its %s client leaves", async (version) => {
    const { port, seen } = await webServer();
    const { judge, waiting } = writes();
    const { start, http2, of } = await opened(ANY_PATH, port, { judge });
    const request = version === "HTTP/2" ? (await http2()).request({ ":method": "POST" }) : start("POST", "/");
    request.on("error", () => {}).end("data");
    await vi.waitFor(() => expect(waiting).toHaveLength(1));
    request.destroy();
    await vi.waitFor(() => expect(of("http.request")).toMatchObject([{ decision: { effect: "deny" } }]));
    expect(seen).toEqual([]);
  });

  test("follows a policy that was narrowed while it waited", async () => {
    const { port, seen } = await webServer();
    const { judge, waiting } = writes();
    const { send, gateway } = await opened(ANY_PATH, port, { judge });
    const sending = send("POST", "/a");
    await vi.waitFor(() => expect(waiting).toHaveLength(1));
    gateway.setPolicy(READ_ONLY);
    waiting[0]?.answer("allow");
    expect((await sending).status).toBe(403);
    expect(seen).toEqual([]);
  });

  test("does not keep the run from ending", async () => {
    const { port } = await webServer();
    const judge = vi.fn(async (action) => (action.on === "http" ? new Promise<undefined>(() => {}) : undefined));
    const { start, gateway, of } = await opened(ANY_PATH, port, { judge });
    start("POST", "/")
      .on("error", () => {})
      .end();
    await vi.waitFor(() => expect(judge).toHaveBeenCalledTimes(2));
    await gateway.close();
    expect(of("http.request")[0]?.decision.rule).toBe("gateway.judge");
  });
});

describe("under unlisted: ask", () => {
  test("a connection is neither looked up nor dialled before the answer", async () => {
    const { judge, waiting } = person();
    const { connect, lookups } = rig(policyOf({ unlisted: "ask" }), { judge });
    for (const [index, answer] of (["deny", "allow"] as const).entries()) {
      const client = await connect("other.test", 80);
      client.write("GET / HTTP/1.1\r\n\r\n");
      await vi.waitFor(() => expect(waiting[index]?.options?.ask?.rule).toBe("network.unlisted"));
      expect(lookups).toEqual([]);
      waiting[index]?.answer(answer);
      expect((await readAll(client)).text).toMatch(answer === "deny" ? "403" : "502");
    }
    expect(lookups).toEqual(["other.test"]);
  });

  test("a client that leaves withdraws its ask", async () => {
    const server = await sink();
    const { plain, of } = await opened({ ...UNRESTRICTED, allow: [], unlisted: "ask" }, server.port, person());
    (await plain()).on("error", () => {}).end("data");
    await vi.waitFor(() => expect(of("net.connect")[0]?.decision.effect).toBe("deny"));
    expect(server.received).toEqual([]);
  });

  test("with nobody to ask, the answer is no", async () => {
    const { connect } = rig(policyOf({ unlisted: "ask" }));
    expect(bodyOf(await ask(await connect("other.test", 80))).rule).toBe("network.unlisted");
  });

  test("an approved connection's requests are not asked about again, and the ceiling still holds", async () => {
    const { judge, waiting } = person();
    const policy = { ...UNRESTRICTED, allow: [], unlisted: "ask" as const, ceiling: READ_ONLY.allow };
    const { send } = await opened(policy, (await webServer()).port, { judge });
    const sending = send("GET", "/v1/a");
    await vi.waitFor(() => expect(waiting).toHaveLength(1));
    await sleep(300);
    waiting[0]?.answer("allow");
    expect((await sending).status).toBe(200);
    expect((await send("POST", "/v1/a")).rule).toBe("network.ceiling");
    expect(waiting).toHaveLength(1);
  });

  test("a request outside its entry is asked about", async () => {
    const { judge, waiting } = person();
    const { send } = await opened({ ...READ_ONLY, unlisted: "ask" }, (await webServer()).port, { judge });
    const sending = send("POST", "/v1/a");
    await vi.waitFor(() => expect(waiting[0]?.action.on).toBe("http"));
    waiting[0]?.answer("allow");
    expect((await sending).status).toBe(200);
  });
});

describe("a new policy", () => {
  test("holds for the next request on an open connection", async () => {
    const { send, gateway, of } = await opened(READ_ONLY, (await webServer()).port);
    expect((await send("POST", "/a")).status).toBe(403);
    gateway.allow([allowing("api.test")]);
    expect((await send("POST", "/a")).status).toBe(200);
    gateway.setPolicy({ ...READ_ONLY, allow: [] });
    expect((await send("GET", "/v1/a")).rule).toBe("network.unlisted");
    expect(of("net.connect")).toHaveLength(1);
  });

  test.each([
    ["drops its entry", { ...UNRESTRICTED, allow: [] }, false, "ECONNRESET"],
    ["restricts its entry", READ_ONLY, false, "ECONNRESET"],
    ["comes with a rule", UNRESTRICTED, true, "ECONNRESET"],
    ["changes nothing", UNRESTRICTED, false, "end"],
  ])("that %s leaves a passed-through connection with %j", async (_, policy, hasRule, ending) => {
    let needsRequests = false;
    const { plain, gateway } = await opened(UNRESTRICTED, (await sink("ready")).port, {
      needsRequests: () => needsRequests,
    });
    const client = await plain();
    await once(client, "data");
    const reply = readAll(client);
    needsRequests = hasRule;
    gateway.setPolicy(policy);
    if (ending === "end") client.end();
    expect((await reply).ending).toBe(ending);
  });
});
