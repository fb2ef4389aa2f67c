// Applies or undoes a run in a process of its own, which dies just before its Nth rename.
import fs from "node:fs";
import { applyChanges } from "../../src/workspace/apply.ts";
import { undoApply } from "../../src/workspace/undo.ts";

const [action, runFolder = "", fatalRename] = process.argv.slice(2);
const rename = fs.renameSync;
let renames = 0;
fs.renameSync = (from: fs.PathLike, to: fs.PathLike): void => {
  if (++renames === Number(fatalRename)) process.kill(process.pid, "SIGKILL");
  rename(from, to);
};
(action === "undo" ? undoApply : applyChanges)(runFolder).catch((error: Error) => console.log(error.message));
