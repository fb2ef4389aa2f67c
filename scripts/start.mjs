// Installs and builds what is missing, then runs cordon with these arguments, or an example with none.
import { createRequire } from "node:module";
import { showExample } from "./example.mjs";
import { installAndBuild } from "./steps.mjs";

installAndBuild();
const args = process.argv.slice(2);
if (args.length === 0) {
  showExample();
} else {
  // npm moves to the package's folder, and puts the package's own tools on PATH.
  if (process.env.INIT_CWD) process.chdir(process.env.INIT_CWD);
  const isFromNpm = (folder) => /node_modules\/\.bin$|node-gyp-bin$/.test(folder);
  process.env.PATH = process.env.PATH?.split(":")
    .filter((folder) => !isFromNpm(folder))
    .join(":");
  await createRequire(import.meta.url)("../bin/load.js").start(args);
}
