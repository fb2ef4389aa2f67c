import { chmodSync, readdirSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ONE_USER, World } from "../e2e/world.ts";

/** Fakes another Node, and says of the first script whether V8 was offered a cache, and whether it took it. */
const WATCH = `const vm = require("node:vm");
Object.defineProperty(process, "version", { value: "v99.0.0" });
let isFirst = true;
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    if (isFirst) console.log(options.cachedData ? (this.cachedDataRejected ? "rejected" : "used") : "none");
    isFirst = false;
  }
};`;

function underAnotherNode() {
  const world = new World(ONE_USER, { "../watch.cjs": WATCH });
  const cacheUse = async (args: string[], env = {}) => {
    const { stdout } = await world.exec(["node", "-r", world.path("../watch.cjs"), world.bin, ...args], { env });
    return stdout.split("\n")[0];
  };
  return { world, cacheUse };
}

test("another Node than the build's keeps a cache in the state folder, and takes only a sound one of its user", async () => {
  const { world, cacheUse } = underAnotherNode();
  const run = ["run", "true"];
  // Neither of these has compiled what a whole run does.
  await cacheUse(["run", "no-such-program"]);
  await cacheUse(["log"]);
  expect([await cacheUse(run), await cacheUse(run)]).toEqual(["none", "used"]);

  const [folder] = readdirSync(join(world.state, "cache/code"));
  const kept = readdirSync(join(world.state, "cache/code", folder));
  // `log` loads chunks beyond the first file.
  expect(kept.filter((name) => name.startsWith("other-")).length).toBeGreaterThan(1);
  const file = join(world.state, "cache/code", folder, "run-start.js");
  truncateSync(file, statSync(file).size >> 1);
  expect([await cacheUse(run), await cacheUse(run)]).toEqual(["rejected", "used"]);
  chmodSync(file, 0o666);
  expect([await cacheUse(run), await cacheUse(run)]).toEqual(["none", "used"]);
});

test.runIf(process.getuid() === 0)("root takes no cache that another user wrote", async () => {
  const { world, cacheUse } = underAnotherNode();
  await world.inside("true");
  expect([await cacheUse(["ls"]), await cacheUse(["ls"])]).toEqual(["none", "used"]);
  world.user = { name: "root", uid: 0, gid: 0 };
  expect([await cacheUse(["ls"]), await cacheUse(["ls"])]).toEqual(["none", "none"]);
});

test("a state folder with a relative path, which a project could bring along, gives no cache", async () => {
  const { world, cacheUse } = underAnotherNode();
  await world.inside("true");
  expect([await cacheUse(["ls"]), await cacheUse(["ls"])]).toEqual(["none", "used"]);
  expect(await cacheUse(["ls"], { CORDON_HOME: "../../state" })).toBe("none");
});
