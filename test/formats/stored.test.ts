// What each release stored must open in every later one. make.mjs says how these were made.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { postgresProgram, startPostgres } from "../servers/postgres.mjs";
import { Place } from "./place.mjs";

const STORED = join(import.meta.dirname, "stored");

describe.each(readdirSync(STORED))("what %s stored", (version) => {
  function restored() {
    const place = new Place(inject("installation"));
    onTestFinished(() => place.remove());
    return place.unpack(readFileSync(join(STORED, version, "files.jsonl"), "utf8"));
  }
  const json = (place: Place, words: string) => JSON.parse(place.sh(`cordon ${words} --json`));

  test("a policy with every key, and an agent's preset, mean what they did", () => {
    const place = restored();
    expect(json(place, "policy show --policy ~/every-key.yaml")).toMatchObject(
      JSON.parse(place.read("home/every-key.json")),
    );
    const { agent, capabilities } = JSON.parse(
      place.sh("cordon policy show --agent mine --json", { OPENAI_API_KEY: "made-up" }),
    );
    expect([agent.name, capabilities.map(({ spec }) => spec.api)]).toEqual(["mine", ["openai"]]);
  });

  test("trust and pins hold", () => {
    const place = restored();
    expect(json(place, "check api.example.com:443")).toMatchObject({ effect: "allow" });
    expect(json(place, "mcp pins")).toMatchObject([
      { server: "shell", tool: "run", before: { description: "Runs." }, after: { description: "Runs anything." } },
    ]);
    expect(() => place.sh("echo '# edited' >> cordon.yaml; cordon check api.example.com:443")).toThrow(
      /has changed since/,
    );
  });

  test("a record and its receipt verify, and can be read", () => {
    const place = restored();
    const verify = "cordon verify ~/receipt.json --key ~/signer.pub --patch ~/changes.patch --record job";
    place.sh(`cordon verify job --key ~/signer.pub; ${verify}`);
    const { id, ...listed } = json(place, "ls").find(({ name }) => name === "job");
    expect(listed).toMatchObject({ state: "finished", exitCode: 0 });
    const lines = (text: string) => text.trim().split("\n").length;
    expect(lines(place.sh("cordon log job --json"))).toBe(lines(place.read(`state/runs/${id}/events.jsonl`)));
    expect(place.sh("cordon report job --full")).toMatch(/edited\.txt/);
    expect(place.sh("cordon why job")).toMatch(/no-id[\s\S]*unlisted\.test|unlisted\.test[\s\S]*no-id/);
    expect(place.sh("cordon blame job tool")).toContain("sh");
    expect(() => place.sh(`echo >> ~/changes.patch; ${verify}`)).toThrow();
  });

  test("a change set gives the same patch, starts a run and applies, and an old apply is undone", () => {
    const place = restored();
    expect(place.sh("cordon diff job")).toBe(place.read("home/changes.patch"));
    expect(place.sh("cordon run --from job -- cat ~/note link")).toBe("kept\nfirst\nsecond\n");
    expect(place.sh("cat undone.txt; cordon undo earlier >&2; cat undone.txt")).toBe("applied\nfirst\n");
    place.sh("cordon apply job; cordon verify job --key ~/signer.pub; test -x tool; test ! -e deleted.txt");
    expect(place.sh("git log --format=%s; cat link; od -An -tx1 bytes")).toBe(
      "From the sandbox\nFirst\nfirst\nsecond\n 00 ff\n",
    );
  });

  test("a snapshot starts a sandbox", () => {
    const program = `const [{ id }] = (await Snapshot.list()).snapshots;
      const sandbox = await Sandbox.create({ source: { type: "snapshot", snapshotId: id } });
      console.log(String(await sandbox.readFileToBuffer({ path: "saved.txt" })).trim());
      await sandbox.stop();`;
    expect(restored().sdk(program)).toBe("in the snapshot\n");
  });

  async function expectServed(tokenFile: string, env: object) {
    const place = restored();
    const program = `const sandbox = await Sandbox.get("served");
      for await (const { type } of sandbox.events()) console.log(type);
      console.log(await sandbox.diff());`;
    await place.whileServing(env, (url) => {
      const ask = (token: string) => place.sdk(program, { CORDON_URL: url, CORDON_TOKEN: token });
      const token = place.read(tokenFile).trim();
      expect(ask(token)).toMatch(/^run\.start\n[\s\S]*\nrun\.end\n[\s\S]*\+through the server/);
      expect(() => ask(`${token.slice(0, -4)}0000`)).toThrow(/unauthenticated/);
    });
  }

  test("a server takes its configuration, and serves a token and a run from files", () =>
    expectServed("home/files.token", {}));

  test("a server with an empty disk serves them from a dump of Postgres", async () => {
    const postgres = await startPostgres({ host: "127.0.0.1", setup: "select" });
    onTestFinished(() => postgres.stop());
    execFileSync(postgresProgram("psql"), [
      "-Xq",
      "-vON_ERROR_STOP=1",
      "-f",
      join(STORED, version, "postgres.sql"),
      postgres.url,
    ]);
    await expectServed("home/postgres.token", { CORDON_HOME: "/srv/replica", CORDON_DATABASE_URL: postgres.url });
  });
});
