// Rewrites the generated parts of docs/performance.md. Each lies between `<!-- bench NAME -->` and `<!-- end -->`.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, release, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { ROOT } from "../scripts/steps.mjs";
import { PEER } from "./other-sandboxes.mjs";

const PAGE = join(ROOT, "docs/performance.md");

export function writePart(name, text) {
  const page = readFileSync(PAGE, "utf8");
  const marker = `<!-- bench ${name} -->\n`;
  const start = page.indexOf(marker) + marker.length;
  const end = page.indexOf("<!-- end -->", start);
  if (!page.includes(marker) || end < 0) throw new Error(`${PAGE} has no place for "${name}".`);
  writeFileSync(PAGE, `${page.slice(0, start)}\n${text}\n\n${page.slice(end)}`);
}

export function describeMachine() {
  const outputOf = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();
  const fileSystem = outputOf("findmnt", "--noheadings", "--first-only", "--output=FSTYPE", "--target", tmpdir());
  return [
    `Measured on ${availableParallelism()} cores (${cpus()[0].model}) with ${Math.round(totalmem() / 2 ** 30)} GiB,`,
    `Linux ${/^\d+\.\d+/.exec(release())[0]}, ${fileSystem} and Node ${process.versions.node},`,
    `as ${process.getuid() === 0 ? "root" : "an ordinary user"},`,
    `beside ${outputOf("bwrap", "--version")} and \`${PEER.name}\` ${PEER.version}.`,
  ].join(" ");
}
