import { join } from "node:path";
import { sha256 } from "../../core/sha256.ts";
import { FilePins } from "../../mcp/pins.ts";

/** Each project has its own, since one name can stand for another server elsewhere. */
export function pinsOf(stateDir: string, project: string): FilePins {
  return new FilePins(join(stateDir, "mcp-pins", `${sha256(project).slice(0, 32)}.json`));
}
