import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { eventually, ONE_USER, World } from "./world.ts";

const MANY_FILES = "mkdir many; cd many; for n in $(seq 700); do echo $n > $n; done; cd ..";

describe("a run that writes much", () => {
  it("is whole when the command returns, loses its raw writes unasked, and is always listed as it is", async () => {
    const world = new World(ONE_USER);
    await world.host("mkdir ../canary; echo kept > ../canary/file; chmod 400 ../canary/file");
    const locked = "mkdir -p ~/locked/in; ln -s ~/canary ~/canary/file ~/locked/in; chmod 0 ~/locked/in ~/locked";
    await world.inside(`${MANY_FILES}; ${locked}`);
    const [id] = readdirSync(join(world.state, "runs"));
    const isThere = (name: string) => existsSync(join(world.state, "runs", id, name));
    expect([isThere("changes/index.json"), isThere("stage")]).toEqual([true, false]);
    await eventually(() => expect(isThere("stage.spent")).toBe(false));
    expect(await world.host("stat -c %a ../canary/file"), "the remover follows no link").toBe("400");

    const kept = join(world.state, "runs", id, "changes.state");
    const listed = async () => (await world.json("ls"))[0].changes;
    expect([await listed(), await listed(), existsSync(kept)]).toEqual(["staged", "staged", true]);
    await world.ok("apply");
    expect(await world.host("cat many/* | sort -n | cksum")).toBe(await world.host("seq 700 | cksum"));
    expect(await listed()).toBe("applied");
    writeFileSync(kept, "{");
    expect(await listed()).toBe("applied");
    expect(readdirSync(join(world.state, "live"))).toEqual([]);
  });

  it("has a patch that git takes both ways, for a binary file that is read in parts", async () => {
    const world = new World(ONE_USER);
    const before = await world.host("seq 1000 > large; cksum large");
    const after = await world.inside("{ head -c 16M /dev/zero; head -c 99999 /dev/urandom; } >> large; cksum large");
    expect(await world.host('"$CORDON" diff > ../patch; git apply ../patch; cksum large')).toBe(after);
    expect(await world.host("git apply --reverse ../patch; cksum large")).toBe(before);
  });
});
