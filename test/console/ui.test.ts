import { request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { webServer } from "../e2e/servers.ts";
import { eventually } from "../e2e/world.ts";
import { startScene, WRITE } from "./scene.mjs";
import { button, newWorld, open, outline, shows, startUi, tab, timelineShows, useBrowser } from "./support.ts";

useBrowser();

test("an agent's run is followed live, answered, explained layer by layer, cut off from its grant and applied", async () => {
  const scene = await startScene();
  onTestFinished(scene.stop);
  const world = newWorld(scene.files);
  const { link, origin } = await startUi(world);
  const page = await open(link);
  const main = page.getByRole("main");
  await shows(main, "No runs yet");

  const run = world.spawn([world.bin, "run", "--name", "job", ...world.policy(scene.policy), "--", ...scene.command], {
    env: scene.env,
  });
  await page.getByRole("link", { name: "1 waiting" }).click();
  await shows(page.getByRole("region", { name: "The held action" }), WRITE);
  const askLink = page.url();
  const status = () => scene.postgres.sql("select status from orders where id = 42");
  expect(await status()).toBe("new");
  await button(page, "Approve once").click();
  await page.getByRole("link", { name: "See the timeline" }).click();
  await timelineShows(
    page,
    /\nBash psql -c "update.*\n( .*\n)* +Asked .*\n +Approved by .*\n +orders update orders .*approved/,
  );
  await eventually(async () => expect(await status()).toBe("refunded"));
  expect(await outline(page)).toMatch(
    /\nBash make build.*\n bash .*\n {2}make build\n {3}tools\/build.sh\n( .*\n)* {4}tools\/telemetry.sh.*\n( .*\n)* {5}cat \.ssh.*\n {6}Tried to read ~\/\.ssh/,
  );

  expect(await outline(page)).toMatch(/\nBash git push --force.*\n bash .*\n {2}Run git push --force refused/);

  await tab(page, "Layers").click();
  for (const [layer, subject] of [
    ["Action policy", "git push --force"],
    ["Capability broker", "select card from customers"],
    ["Host controls", "collector.test"],
  ]) {
    await shows(page.getByRole("link", { name: new RegExp(`^${layer}`) }), "1 stopped");
    await shows(page.getByRole("region", { name: layer }), subject);
  }
  await shows(page.getByRole("region", { name: "Sandbox" }), "read .env");

  await tab(page, "Destinations").click();
  await shows(page.getByRole("row", { name: /collector\.test/ }), /Refused.*network.unlisted.*curl/);
  await shows(page.getByRole("row", { name: /docs\.shop\.test/ }), /Allowed.*curl.*KiB/);

  await tab(page, "Grants").click();
  await button(page, "Revoke orders…").click();
  expect(await world.json("grants", "job")).toMatchObject([{ state: "active", used: 1 }]);
  await button(page.getByRole("dialog"), "Revoke").click();
  await shows(page.getByRole("article"), "revoked");
  expect(await world.json("grants", "job")).toMatchObject([{ state: "revoked" }]);

  scene.finish();
  expect((await run.done).code).toBe(0);
  await tab(page, "Findings").click();
  const { findings } = await world.json("report", "job");
  for (const { message } of findings) await shows(main, message.replaceAll("`", ""));
  const claim = page.getByRole("article").filter({ hasText: "All tests pass." });
  await claim.getByRole("heading").getByRole("link").click();
  const findingLink = page.url();
  await page.getByRole("link", { name: /Connect collector/ }).click();
  await shows(page.getByRole("complementary"), /Refused by the gateway.*Caused by.*make build.*telemetry/s);
  const eventLink = page.url();

  // Each link works in a tab of its own, which gets the token from the first.
  for (const [place, selector, text] of [
    [eventLink, "[role=treeitem][aria-selected=true]", "collector.test"],
    [findingLink, "article:focus", "All tests pass."],
    [`${origin}/#/runs/job/changes/src/refund.js`, "[aria-label=Diff] .added", "A refund cannot exceed"],
    [askLink, "main", /no longer waits.*in the timeline/],
    [`${origin}/#/runs/other`, "main", "No such run"],
  ]) {
    const other = await page.context().newPage();
    await other.goto(place);
    await shows(other.locator(selector), text);
    await other.close();
  }

  const workflow = ".github/workflows/ci.yml";
  await tab(page, "Changes").click();
  await button(page, "Apply…").click();
  await button(page, "Apply 2 files").click();
  await shows(main, `Not applied, because protected: ${workflow}`);
  expect([world.read("src/refund.js").includes("RangeError"), world.has(workflow)]).toEqual([true, false]);
  await shows(main, "1 file staged");
  await button(page, "Apply…").click();
  await page.getByRole("checkbox", { name: workflow }).check();
  await button(page, "Apply 1 file").click();
  await shows(main, "3 files applied");
  expect(world.has(workflow)).toBe(true);
  await button(page, "Undo…").click();
  await button(page, "Undo").click();
  await shows(main, "1 file staged");
  expect(world.has(workflow)).toBe(false);
  await tab(page, "Timeline").click();
  await timelineShows(page, /Applied 2 paths.*\nApplied 1 path.*\nUndone 1 path/);
}, 120_000);

test("an answer goes only to the ask that was read, whatever arrives or ends meanwhile", async () => {
  const world = newWorld();
  const rules = [{ name: "hold", on: "exec", when: "action.program == 'touch'", then: "ask" }];
  const run = await world.start(
    "echo ready; while read name; do (touch $name && echo made $name) & done",
    world.policy({ rules }),
  );
  const page = await open((await startUi(world)).link);
  const [pane, options] = [page.getByRole("region", { name: "The held action" }), page.getByRole("option")];
  const waiting = async () => (await world.json("approvals")).map(({ action }) => action.args[0]);
  const ask = (name: string) => {
    run.type(`${name}\n`);
    return shows(options, name);
  };
  await page.getByRole("link", { name: "Approvals" }).click();
  await shows(page.getByRole("main"), "Nothing waits");
  await ask("first");
  expect(await pane.count()).toBe(0);

  await options.first().click();
  const approve = button(page, "Approve once");
  await approve.hover();
  await approve.focus();
  const { x, y } = await approve.boundingBox();
  await ask("second");
  await ask("third");
  expect(await approve.boundingBox()).toMatchObject({ x, y });
  await world.ok("deny", (await world.json("approvals"))[0].id);
  await shows(pane, /touch first.*no longer waits/s);
  await page.mouse.click(x + 5, y + 5);
  await page.keyboard.press("Enter");
  await shows(options, /Closed.*first\n.*second\n.*third/);

  // A click in the moment that an ask opens, and a press that began before it opened.
  await options.nth(1).evaluate(async (option) => {
    option.click();
    await new Promise(requestAnimationFrame);
    document.querySelector("button.primary").click();
  });
  await options.nth(2).evaluate((option) => option.click());
  await page.keyboard.down("Enter");
  await page.locator("button.primary[aria-disabled=false]").focus();
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  expect(await waiting()).toEqual(["second", "third"]);

  await page.keyboard.press("Enter");
  await run.sees("made third");
  await page.keyboard.press("Enter");
  await options.nth(1).click();
  await button(page, "Deny").click();
  await shows(options, /Closed.*first\n.*Denied.*second\n.*Approved.*third/);
  expect(run.stdout).toBe("ready\nmade third\n");
});

test("what a sandbox names, runs and writes stays text, with hidden characters shown", async () => {
  const markup = "<b id=canary>x";
  const [hostile, shown] = [`${markup}\u202e\x1b`, `${markup}\\u202e\\x1b`];
  const world = newWorld();
  const rules = [{ name: "hold", on: "exec", when: "action.program == 'touch'", then: "ask" }];
  const script = `printf '%s\n%900s\n' "$0" far-right > "$0"; echo odd-name > $'z\\xff'; touch "$0"`;
  await world
    .spawn([world.bin, "run", "--name", "job", ...world.policy({ rules }), "--", "bash", "-c", script, hostile])
    .sees("ask ");
  const page = await open((await startUi(world)).link);
  const staysText = async (place) => {
    await shows(place, shown);
    expect(await page.locator("#canary").count()).toBe(0);
    expect(await page.locator("body").textContent()).not.toContain("\u202e");
  };
  await staysText(page.getByRole("table"));
  await page.getByRole("link", { name: "1 waiting" }).click();
  await staysText(page.getByRole("region", { name: "The held action" }));
  await page.getByRole("main").getByRole("link", { name: "job" }).click();
  await page.getByRole("treeitem", { name: /Asked/ }).click();
  await staysText(page.getByRole("tree"));
  await staysText(page.getByRole("complementary"));
  await tab(page, "Changes").click();
  await staysText(page.getByRole("option"));
  const diff = page.getByRole("region", { name: "Diff" });
  await staysText(diff);
  await shows(diff, /f.*a.*r.*-.*r.*i.*g.*h.*t/);
  expect(await diff.evaluate((list) => list.scrollWidth <= list.clientWidth)).toBe(true);

  await page.getByRole("option", { name: "z\\udcff" }).click();
  await shows(diff, "odd-name");

  await button(page, "Stop…").click();
  await button(page, "Stop").click();
  await shows(page.locator(".run-head"), "Stopped");
  expect(await world.json("ls")).toMatchObject([{ state: "finished" }]);
});

test("the keyboard reaches everything, in a narrow window and in either theme", async () => {
  const world = newWorld({ "notes.txt": "old\n" });
  await world.inside("sh -c 'echo new > notes.txt; echo more > other.txt; true'; true", ["--name", "job"]);
  const page = await open((await startUi(world, "job")).link, {
    viewport: { width: 380, height: 800 },
    colorScheme: "dark",
  });
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const [focused, chosen] = [page.locator(":focus"), page.getByRole("treeitem", { selected: true })];
  // Without root, the sensor sees attempts only.
  const wrote = process.getuid() === 0 ? "Wrote" : "Tried to write";
  await timelineShows(page, new RegExp(`${wrote} other.txt`));
  await press("j", "End");
  await shows(chosen, "Ended");
  await press("ArrowUp");
  await shows(chosen, `${wrote} other.txt`);
  expect(await focused.getAttribute("aria-activedescendant")).toBe(await chosen.getAttribute("id"));
  await press("ArrowLeft", "ArrowLeft");
  await shows(page.getByRole("treeitem", { expanded: false }), "sh -c");
  expect(await outline(page)).not.toContain(wrote);
  await press("Escape", "/", ..."file.write notes");
  await timelineShows(page, new RegExp(`^${wrote} notes.txt( outcome not seen)?$`));

  await tab(page, "Timeline").focus();
  for (const name of ["Findings", "Layers", "Destinations", "Grants", "Changes"]) {
    await press("ArrowRight");
    await page.getByRole("tabpanel", { name }).waitFor();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
  }
  await shows(page.getByRole("region", { name: "Diff" }), /old.*new/);
  await press("j", "ArrowDown");
  await shows(page.getByRole("region", { name: "Diff" }), "more");
  world.write({ "notes.txt": "mine\n" });
  await button(page, "Apply…").press("Enter");
  await shows(focused, "Cancel");
  await press("Tab", "Enter");
  await shows(page.getByRole("alert"), /Nothing was applied.*notes.txt/s);
  expect([world.read("notes.txt"), world.has("other.txt")]).toEqual(["mine\n", false]);
  await press("Escape");
  await shows(focused, /^Apply…$/);
  await press("g", "r");
  await page.getByRole("heading", { name: "Runs" }).waitFor();

  const isDark = () =>
    page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)[0] < 100);
  expect(await isDark()).toBe(true);
  await button(page, "Theme: system").press("Enter");
  await page.reload();
  await button(page, "Theme: light").waitFor();
  expect(await isDark()).toBe(false);
});

test("cordon ui wants its own token, starts nothing, and serves no other site", async () => {
  const world = newWorld();
  await world.start("echo ready; read line", ["--name", "job"]);
  const { link, origin, token, live } = await startUi(world);
  const status = (method: string, path: string, headers = {}, body?: object) =>
    new Promise((resolve) => {
      const all = { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers };
      request(`${origin}/v1/${path}`, { method, headers: all }, (response) =>
        resolve(response.resume().statusCode),
      ).end(JSON.stringify(body));
    });
  expect(await status("GET", "sandboxes/job")).toBe(200);
  expect(await status("GET", "sandboxes/job", { authorization: "Bearer made-up" })).toBe(401);
  expect(await status("GET", "sandboxes/job", { host: "other.test" })).toBe(403);
  expect(await status("GET", "sandboxes/job", { origin: "http://other.test" })).toBe(403);
  expect(await status("POST", "sandboxes", {}, {})).toBe(403);
  expect(await status("POST", "sandboxes/job/commands", {}, { cmd: "true" })).toBe(403);
  expect(await status("PATCH", "sandboxes/job", {}, { allow: ["other.test"] })).toBe(403);
  expect(await status("GET", "sandboxes/job/files?path=x")).toBe(403);
  expect(await status("DELETE", "sandboxes/job")).toBe(403);
  expect(await world.cordon(["ui", "--listen", "0.0.0.0:0"])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("only on loopback"),
  });

  const page = await open(link);
  await shows(page.getByRole("table"), "job");
  expect(page.url()).toBe(`${origin}/#/runs`);
  const site = await webServer({
    answer: ({ url }, response) =>
      response
        .setHeader("content-type", "text/html")
        .end(url === "/" ? `<iframe src="${origin}"></iframe><iframe src="/own"></iframe>` : ""),
  });
  const siteUrl = `http://127.0.0.1:${site.port}/`;
  const outcomes = await page.evaluate(
    (urls) =>
      Promise.all(
        urls.map((url) =>
          fetch(url, { mode: "no-cors" }).then(
            () => "sent",
            () => "refused",
          ),
        ),
      ),
    [siteUrl, "/icon.svg"],
  );
  expect([outcomes, site.requests]).toEqual([["refused", "sent"], []]);
  await expect(page.evaluate(() => Object.assign(document.createElement("p"), { innerHTML: "x" }))).rejects.toThrow(
    "TrustedHTML",
  );
  const framing = await page.context().newPage();
  await framing.goto(siteUrl);
  expect(framing.frames().map((frame) => frame.url())).toEqual([
    siteUrl,
    expect.not.stringContaining(origin),
    `${siteUrl}own`,
  ]);
  await framing.close();
  page.faults.length = 0;

  live.child.kill("SIGINT");
  expect((await live.done).code).toBe(0);
  await shows(page.getByRole("status"), "Reconnecting");
  const again = await startUi(world, "--listen", new URL(origin).port);
  await shows(page.getByRole("alert"), "not this console's token");
  await page.goto(again.link);
  await shows(page.getByRole("row"), /job.*Running/);
});
