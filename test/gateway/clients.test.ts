import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { describe, expect, test } from "vitest";
import { API, ask, certificate, closedPort, listening, open, readAll, rig, run, sink } from "./harness.ts";
import { ACCESS_DENIED, hello, pieces, records, serverName } from "./hellos.ts";

function curl(door: number, ...args: string[]) {
  return run("curl", "-sS", "--connect-to", `::127.0.0.1:${door}`, ...args);
}

async function httpsServer() {
  const { key, cert, file } = certificate();
  const port = await listening(createHttpsServer({ key, cert }, (_, response) => response.end("hello")));
  return { port, cert, file };
}

describe("plain HTTP", () => {
  test("curl reads why it was refused, and gets through after the remedy", async () => {
    const port = await listening(createHttpServer((_, response) => response.end("hello")));
    const { gateway, door } = rig({ ...API, allow: [] });
    const entry = await door("api.test", port);

    const [body, status] = (await curl(entry, "-w", "%{http_code}", "http://api.test/")).stdout.split("\n");
    expect(status).toBe("403");
    expect(JSON.parse(body ?? "")).toEqual({
      error: "denied by Cordon",
      rule: "network.unlisted",
      reason: `api.test:${port} is not on the allow list.`,
      remedy: `--allow api.test:${port}`,
    });

    gateway.allow([{ host: "api.test", ports: [port], rule: "cordon allow" }]);
    expect((await curl(entry, "http://api.test/")).stdout).toBe("hello");
  });

  test("a refusal reaches a client that is still uploading, and one that asked with HEAD", async () => {
    const { door, connect } = rig(API);
    const url = `http://127.0.0.1:${await door("other.test", 80)}/`;
    const response = await fetch(url, { method: "POST", body: Buffer.alloc(8 << 20) });
    expect(await response.json()).toMatchObject({ rule: "network.unlisted" });
    const head = await ask(await connect("other.test", 80), "HEAD / HTTP/1.1\r\n\r\n");
    expect(head.text).toMatch(/^HTTP\/1.1 403 .*\r\n\r\n$/s);
  });

  test("a server that is down gives 502, and other protocols a reset", async () => {
    const { door, connect, of } = rig(API);
    const port = await closedPort();
    const { stdout } = await curl(await door("api.test", port), "-i", "http://api.test/");
    expect(stdout).toMatch(/^HTTP\/1.1 502 .*ECONNREFUSED/s);
    const other = await ask(await connect("api.test", port), records(hello(serverName("api.test"))));
    expect(other).toMatchObject({ text: "", ending: "ECONNRESET" });
    expect(of("net.close").map(({ error }) => error)).toEqual(["ECONNREFUSED", "ECONNREFUSED"]);
  });
});

describe("TLS", () => {
  test("curl, Python, openssl and Node verify the server's own certificate", async () => {
    const { port, cert, file } = await httpsServer();
    const entry = await rig(API).door("api.test", port);
    expect((await curl(entry, "--cacert", file, "https://api.test/")).stdout).toBe("hello");
    expect((await curl(entry, "--cacert", file, "--tls-max", "1.2", "https://api.test/")).stdout).toBe("hello");

    const script = `import socket, ssl, sys
tls = ssl.create_default_context(cafile=sys.argv[1])
print(tls.wrap_socket(socket.create_connection(("127.0.0.1", ${entry})), server_hostname="api.test").version())`;
    expect((await run("python3", "-c", script, file)).stdout).toBe("TLSv1.3\n");

    const args = ["-connect", `127.0.0.1:${entry}`, "-servername", "api.test", "-CAfile", file];
    expect((await run("openssl", "s_client", ...args)).stdout).toContain("Verification: OK");

    const client = connectTls({ socket: await open(entry), servername: "api.test", ca: cert });
    await once(client, "secureConnect");
    expect(client.authorized).toBe(true);
  });

  test("curl and npm report the refusal, and curl does not try again", async () => {
    const { gateway, addressOf } = rig(API);
    const address = await addressOf("other.test");
    let attempts = 0;
    const entry = await listening(
      createServer({ allowHalfOpen: true }, (stream) => {
        attempts++;
        gateway.accept({ stream, address, port: 443 });
      }),
    );
    expect((await curl(entry, "--retry", "3", "https://other.test/")).stderr).toMatch(/access denied/i);
    expect(attempts).toBe(1);

    // npm tries again after any failure short of an HTTP status, unless it is told not to.
    const flags = [`--registry=https://127.0.0.1:${entry}`, "--no-update-notifier", "--fetch-retries=0"];
    expect((await run("npm", "view", "any-package", ...flags)).stderr).toMatch(/access.denied/i);
  });

  test.each([
    [["-servername", "other.test"], "names other.test instead"],
    [["-noservername"], "names no server"],
  ])("openssl with %j is refused, and the server gets no byte", async (flags, reason) => {
    const server = await sink();
    const { gateway, door, of } = rig(API);
    const entry = await door("api.test", server.port);
    const { stderr } = await run("openssl", "s_client", "-connect", `127.0.0.1:${entry}`, ...flags);
    expect(stderr).toContain("access denied");
    expect((await server.received[0])?.text).toBe("");
    await gateway.close();
    expect(of("net.connect")[1]?.decision).toMatchObject({ effect: "deny", reason: expect.stringContaining(reason) });
    expect(of("net.close")).toMatchObject([{ bytesSent: 0, error: "the TLS hello was refused" }]);
  });

  test.each([
    ["api.test", true],
    ["other.test", false],
  ])("a hello for %s that comes in pieces, after the server spoke, passes: %s", async (name, passes) => {
    const server = await sink("ready");
    const client = await rig(API).connect("api.test", server.port);
    await once(client, "data");
    const reply = readAll(client);
    const bytes = records(hello(serverName(name)), 9);
    for (const piece of pieces(bytes, 13)) {
      client.write(piece);
      await sleep(1);
    }
    client.end();
    expect((await server.received[0])?.bytes).toEqual(passes ? bytes : Buffer.alloc(0));
    expect((await reply).bytes).toEqual(passes ? Buffer.alloc(0) : ACCESS_DENIED);
  });

  test("waiting, before the hello or within it, does not end the check", async () => {
    const server = await sink();
    const { connect } = rig(API, { limits: { helloTime: 20 } });
    const bytes = records(hello(serverName("other.test")));
    const late = await connect("api.test", server.port);
    await sleep(100);
    expect((await ask(late, bytes)).bytes).toEqual(ACCESS_DENIED);
    for (const size of [1, 20]) {
      const stalled = await connect("api.test", server.port);
      stalled.write(bytes.subarray(0, size));
      expect((await readAll(stalled)).bytes).toEqual(ACCESS_DENIED);
    }
    expect((await ask(await connect("api.test", server.port), bytes.subarray(0, -1))).bytes).toEqual(ACCESS_DENIED);
    expect((await Promise.all(server.received)).map(({ text }) => text)).toEqual(["", "", "", ""]);
  });
});
