// Installs all that the tests need. The installers wait for the network much of the time, so they run side by side.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { installAndBuild } from "./steps.mjs";
import {
  installAgents,
  installCondaTools,
  installDebianTools,
  installNode22,
  installNodeLts,
  prepareVm,
} from "./test-tools.mjs";

const GROUPS = {
  own: [installDebianTools, installAndBuild, prepareVm],
  conda: [installCondaTools, installNode22, installNodeLts],
  agents: [installAgents],
};

const [group] = process.argv.slice(2);
if (group) for (const install of GROUPS[group]) install();
else {
  const start = (name) => spawn(process.execPath, [import.meta.filename, name], { stdio: "inherit" });
  const ends = await Promise.all(Object.keys(GROUPS).map((name) => once(start(name), "exit")));
  if (ends.some(([status]) => status !== 0)) process.exitCode = 1;
}
