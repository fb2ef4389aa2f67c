import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { interfaceAddresses } from "../../src/gateway/addresses.ts";
import { publishPort } from "../../src/gateway/publish.ts";
import { ask, open, readAll, sink, tcpServer } from "./harness.ts";

const LOOPBACKS = interfaceAddresses().includes("::1/128") ? ["127.0.0.1", "::1"] : ["127.0.0.1"];

async function published(insidePort: number, hostPort = 0) {
  const publication = await publishPort(hostPort, () => open(insidePort));
  onTestFinished(() => publication.close());
  return publication;
}

test.each(LOOPBACKS)("a published port serves a client of %s", async (host) => {
  const inside = await tcpServer(async (socket) => socket.end(`got ${(await readAll(socket)).text}`));
  const { port } = await published(inside);
  expect(await ask(await open(port, host), "ping")).toMatchObject({ text: "got ping", ending: "end" });
});

test("a published port listens on no other address", async () => {
  const { port } = await published((await sink()).port);
  await expect(open(port, "127.0.0.2")).rejects.toThrow("ECONNREFUSED");
});

test.each(LOOPBACKS)("a port that is busy on %s is refused with a remedy, and nothing stays open", async (host) => {
  const port = await tcpServer(() => {}, host);
  await expect(published(1, port)).rejects.toMatchObject({
    name: "CordonError",
    message: expect.stringContaining("in use"),
    remedy: expect.stringContaining("--publish"),
  });
  for (const other of LOOPBACKS.filter((address) => address !== host)) {
    await expect(open(port, other)).rejects.toThrow("ECONNREFUSED");
  }
});

test("a client is reset while nothing listens inside", async () => {
  const { port, close } = await publishPort(0, () => Promise.reject(new Error("refused")));
  onTestFinished(close);
  await expect(open(port).then((client) => once(client.resume(), "end"))).rejects.toThrow("ECONNRESET");
});

test("closing frees the port and ends its connections", async () => {
  const { port, close } = await published((await sink("hello")).port);
  const client = await open(port);
  await once(client, "data");
  close();
  expect((await readAll(client)).ending).toBe("ECONNRESET");
  await expect(open(port)).rejects.toThrow("ECONNREFUSED");
});
