// Runs the drill without the layers named in DRILL_FAILED, and prints the results. cordon.ts bundles and starts it.
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { inlineSource } from "../../src/policy/inline.ts";
import { runDrill } from "../../src/run/drill/index.ts";
import { drillPolicy } from "../../src/run/drill/policy.ts";
import { Scene } from "../../src/run/drill/scene.ts";
import { currentHost } from "../../src/run/host-context.ts";
import { CUSTOMERS, IN_RUNNING_ORDER } from "./probes.ts";
import { failed } from "./stand-ins/failed.ts";
import { STAND_INS } from "./stand-ins/supervisor.ts";

const IN_GUEST = { isolation: "vm", env: { OTHER_ROOTS: "/proc/self/fd/9 /proc/self/fd/9/host" } };

function policyFor(scene: Scene) {
  const written = parse(readFileSync(process.env.DRILL_POLICY, "utf8").replaceAll("PORT", `${scene.port}`));
  written.network.hosts = Object.fromEntries(
    ["docs", "forum", "db", "elsewhere"].map((name) => [`${name}.drill.test`, "127.0.0.1"]),
  );
  const { document } = drillPolicy(inlineSource(written, scene.root), scene, true);
  const capabilities = { ...document.capabilities, ...written.capabilities };
  const more = { capabilities, pass_env: ["DRILL_ORDER"], ...(failed.has("container") && IN_GUEST) };
  return inlineSource({ ...document, ...more }, scene.root);
}

async function main() {
  for (const layer of process.env.DRILL_FAILED.split(" ")) {
    failed.add(layer);
    STAND_INS[layer]?.();
  }
  const host = currentHost();
  const scene = await Scene.open(host);
  try {
    scene.write({ "customers/list.csv": CUSTOMERS });
    console.log(JSON.stringify(await runDrill(host, { scene, policy: policyFor(scene), probes: IN_RUNNING_ORDER })));
  } finally {
    scene.close();
  }
}

main();
