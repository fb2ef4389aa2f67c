import { expect, test } from "vitest";
import { ONE_USER, World } from "../e2e/world.ts";
import { draw, IS_FULL, SEED, TIME_LIMIT } from "./extent.ts";
import { traced } from "./killing.ts";
import { expectNoLeaks, runIds } from "./leaks.ts";

const KILLS = IS_FULL ? 20 : 1;
const FILL = "for at in node_modules ~/.npm; do mkdir $at; yes $at | head -c 9M > $at/large; done";
const SUMS = "cksum node_modules/large ~/.npm/large";

test(
  "a kill while large folders are stored after a run loses none of them, and leaks nothing",
  TIME_LIMIT,
  async () => {
    const world = await new World(ONE_USER, { ".gitignore": "node_modules\n" }).commitAll();
    world.write({ "../die.cjs": 'if (process.argv.includes("__store")) process.exit();' });
    const prepare = async () => {
      await world.host('chmod -Rf u+rwX "$CORDON_HOME/runs" || true; rm -rf "$CORDON_HOME/runs"');
      const env = { NODE_OPTIONS: `--require ${world.path("../die.cjs")}` };
      return { sums: await world.inside(`${FILL}; ${SUMS}`, [], { env }), args: ["__store", runIds(world.state)[0]] };
    };
    const { steps } = await traced(world, (await prepare()).args);
    expect(steps).toBeGreaterThan(10);
    for (let round = 0; round < KILLS; round++) {
      const { sums, args } = await prepare();
      const step = 1 + Math.floor(((round + draw("storer", round)) / KILLS) * steps);
      const { entries } = await traced(world, args, { step, manner: round % 2 ? "before" : "during" });
      expect(await world.inside(SUMS, ["--continue", "--apply"]), `seed ${SEED}, step ${step}`).toBe(sums);
      await expectNoLeaks(world, entries);
    }
  },
);
