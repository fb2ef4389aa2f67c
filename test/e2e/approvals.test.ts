import { describe, expect, it } from "vitest";
import { onceInVm } from "./back-ends.ts";
import { webServer } from "./servers.ts";
import { eventually, ONE_USER, USERS, World } from "./world.ts";

const hosts = { "api.test": "127.0.0.1" };
const ASK_FOR_TOUCH = { name: "ask-touch", on: "exec", when: "action.program == 'touch'", then: "ask" };

async function asking(user, approvals = {}) {
  const { port, requests } = await webServer();
  const world = new World(user);
  const rules = [
    { name: "ask-posts", on: "http", when: "action.method == 'POST'", then: "ask", reason: "Writes need a person." },
  ];
  const flags = world.policy({ network: { allow: [`api.test:${port}`], hosts }, rules, approvals });
  const post = `curl -s -d x -w ' %{http_code}\\n' api.test:${port}/orders`;
  return { world, flags, requests, post };
}

function nextAsk(world: World, waiting = 1) {
  return eventually(async () => {
    const asks = await world.json("approvals");
    expect(asks).toMatchObject([{ waiting }]);
    return asks[0];
  });
}

it("an ask cannot be answered from inside, even by the path of the run's socket", async () => {
  const { world, flags, requests, post } = await asking(ONE_USER);
  // curl's 7 says that it could not connect.
  const knock = `curl -sm 1 --unix-socket ${world.state}/runs/$CORDON_RUN/control.sock run; echo "knocked: $?"`;
  const live = await world.start(`echo ready; ${post} & read; ${knock}; wait`, flags);
  const ask = await nextAsk(world);
  live.type("\n");
  await live.sees("knocked: 7");
  const [{ id }] = await world.json("ls");
  expect(await world.host(`set +e; ${knock}`, { env: { CORDON_RUN: id } })).toMatch(/^knocked: (?!7$)\d+$/);
  expect(requests).toEqual([]);
  await world.ok("approve", ask.id);
  await live.sees("hello 200");
});

describe.each(USERS)("an ask, for $name", (user) => {
  it("holds a request, which arrives once after approval and never after a denial", onceInVm(user), async () => {
    const { world, flags, requests, post } = await asking(user);
    const live = await world.start(`echo ready; ${post}; ${post}`, flags);
    const first = await nextAsk(world);
    expect(first).toMatchObject({ rule: "ask-posts", action: { method: "POST", path: "/orders" } });
    expect(requests).toEqual([]);
    await live.sees(`cordon approve ${first.id}`);
    await world.ok("approve", first.id);
    await live.sees("hello 200");
    await world.ok("deny", (await nextAsk(world)).id);
    expect((await live.done).stdout).toMatch(/"rule":"ask-posts".*\s403/s);
    expect(requests).toEqual(["POST /orders"]);
    const answers = await world.events("--type", "approval.answer");
    expect(answers.map(({ answer }) => answer)).toEqual(["approve", "deny"]);
    expect((await world.cordon(["approve", first.id])).code).toBe(125);
  });

  it(
    "holds a program's start, once for a script and its interpreter, and is withdrawn if the process dies",
    onceInVm(user),
    async () => {
      const world = new World(user, { deploy: "#!/usr/bin/env sh\necho deployed\n" });
      const rules = [{ name: "ask-deploy", on: "exec", when: "action.program == 'deploy'", then: "ask" }];
      const live = await world.start(
        "echo ready; ./deploy now; ./deploy again & read; kill $!; sleep 600",
        world.policy({ rules }),
      );
      await world.ok("approve", (await nextAsk(world)).id);
      await live.sees("deployed");
      expect((await nextAsk(world)).action.args).toEqual(["again"]);
      live.type("\n");
      await eventually(async () => expect(await world.json("approvals")).toEqual([]));
      expect(live.stdout).toBe("ready\ndeployed\n");
    },
  );

  it("is put on the run's terminal, which the sandbox can then neither draw on nor read", async () => {
    const job = `#!/bin/bash
      (until [ -e /tmp/asked ]; do sleep 0.05; done; echo scribble; : > /tmp/drawn) &
      touch note && echo approved; touch other || echo denied; read -r word; echo "typed $word"`;
    const world = new World(user, { job });
    const flags = world.policy({ rules: [ASK_FOR_TOUCH] }).join(" ");
    const terminal = await world
      .onTerminal(`$CORDON run --name job ${flags} ./job`)
      .sees(/run touch note[\s\S]*approve\?/);
    await world.ok("exec", "job", "sh", "-c", ": > /tmp/asked; until [ -e /tmp/drawn ]; do sleep 0.05; done");
    // As a terminal would answer a query that the sandbox had sent.
    terminal.type("\x1b[?1;2cy\r");
    await terminal.sees(/approve\?[\s\S]*approve\?/);
    expect(terminal.stdout).not.toMatch(/scribble|approved/);
    terminal.type("y\r");
    await terminal.sees(/run touch other[\s\S]*approve\?/);
    terminal.type("n\r");
    await terminal.sees(/denied\r/);
    terminal.type("later\r");
    expect((await terminal.done).stdout).toMatch(/scribble[\s\S]*typed later/);
    expect((await world.ok("diff", "--stat")).stdout).toMatch(/^(?!.*other).*note/s);
  });
});

describe("an ask", () => {
  const user = ONE_USER;

  it("is one for identical actions, and can be answered for the whole run", async () => {
    const { world, flags, requests, post } = await asking(user);
    const live = await world.start(`echo ready; ${post} & ${post} & wait; ${post}; ${post}/other`, flags);
    await world.ok("approve", (await nextAsk(world, 2)).id, "--for", "run");
    expect((await nextAsk(world)).action.path).toBe("/orders/other");
    expect(requests).toHaveLength(3);
    await world.ok("stop");
    await live.done;
    expect(requests).toHaveLength(3);
    await world.ok("verify");
  });

  it("is denied when nobody answers, and at once in CI", async () => {
    const { world, flags, requests, post } = await asking(user, { timeout: "1s" });
    expect(await world.inside(post, flags)).toMatch(/Nobody answered.*403/s);
    expect(await world.inside(post, flags, { env: { CI: "true" } })).toMatch(/CI is set.*403/s);
    expect(requests).toEqual([]);
  });

  it("is withdrawn when its client gives up", async () => {
    const { world, flags, requests, post } = await asking(user);
    const live = await world.start(`${post} & echo ready; read; kill $!; sleep 600`, flags);
    await nextAsk(world);
    live.type("\n");
    await eventually(async () => expect(await world.json("approvals")).toEqual([]));
    expect(requests).toEqual([]);
  });

  it("is announced to a webhook, which makes it wait in CI too", async () => {
    const bodies: string[] = [];
    const hook = await webServer({
      answer: (request, response) =>
        request.on("data", (body) => bodies.push(`${body}`)).on("end", () => response.end()),
    });
    const { world, flags, post } = await asking(user, { webhook: `http://127.0.0.1:${hook.port}/asks` });
    const done = world.run(post, flags, { env: { CI: "true" } });
    await eventually(() => expect(bodies).toHaveLength(1));
    expect(JSON.parse(bodies[0])).toMatchObject({ rule: "ask-posts", action: { path: "/orders" } });
    await world.ok("approve", JSON.parse(bodies[0]).id);
    expect((await done).stdout).toBe("hello 200\n");
  });

  it("lets a person allow an unlisted host", async () => {
    const { port } = await webServer();
    const world = new World(user);
    const done = world.inside(`curl -s api.test:${port}`, world.policy({ network: { unlisted: "ask", hosts } }));
    const ask = await nextAsk(world);
    expect(ask.action).toEqual({ on: "connect", host: "api.test", port });
    await world.ok("approve", ask.id);
    expect(await done).toBe("hello");
  });
});
