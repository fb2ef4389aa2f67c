// The examples of cordon serve and its REST API.
import { expect, test } from "vitest";
import { filled, Reader, shown } from "../reader.ts";

export function serverExamples() {
  const serving = shown("docs/server.md", "cordon serve");
  const creating = shown("docs/server.md", "curl");
  const calling = shown("docs/server/api.md", "api()");
  const stream = shown("docs/server/api.md", "event: stdout");
  const error = shown("docs/server/api.md", '"error"');
  test("a server's first token starts a sandbox, and the API answers as shown", async () => {
    const reader = new Reader();
    const command = filled(serving, { "cordon serve": "cordon serve --listen 127.0.0.1:0" });
    const server = await reader.background(command, /Listening on \S+\n/);
    const [url, token] = [/http:\S+/, /cordon_\S+/].map((word) => word.exec(server.stdout + server.stderr)[0]);
    Object.assign(reader.env, { CORDON_URL: url, CORDON_TOKEN: token });
    const [created] = await reader.follow(filled(creating, { "http://127.0.0.1:7410": url }));
    expect(JSON.parse(created)).toMatchObject({ name: "job", status: "running" });

    const [definition, ...calls] = calling.split("\n");
    const answers: string[] = [];
    const api = async (call: string) => (await reader.whole(`${definition}\n${call}`)).stdout;
    const withId = (call: string) => call.replace("/ID/", () => `/${JSON.parse(answers[1]).id}/`);
    await reader.follow(calls.join("\n"), { api: async (call) => answers.push(await api(withId(call))) });
    expect([answers[2].trim(), JSON.parse(answers[3]).status]).toEqual([stream.trim(), "stopped"]);
    const refusal = await api(`api /sandboxes/job/commands -d '{"cmd": "echo", "args": ["a", "\\u0000"]}'`);
    expect(JSON.parse(refusal)).toEqual(JSON.parse(error));
    server.child.kill();
    await server.done;
  });

  const tokens = shown("docs/server/access.md", "token create");
  test("a token is made, listed and revoked", async () => {
    const reader = new Reader({ "../server.yaml": "version: 1\ntenants: { web: {} }\n" });
    reader.env.CORDON_SERVER_CONFIG = reader.path("../server.yaml");
    await reader.follow(tokens, {
      ID: async (command) => reader.whole(filled(command, { ID: (await reader.json("token", "list"))[0].id })),
    });
    expect(await reader.json("token", "list")).toMatchObject([
      { user: "ann", roles: ["run", "audit"], state: "revoked" },
    ]);
  });
}
