// Refuses an export that the product never names. Biome finds the unused among what is not exported.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./steps.mjs";

const EXPORT = /^export (?:async )?(?:function\*?|const|let|class|interface|type) (\w+)/gm;

const sources = ["src", "console/src", "bin", "scripts"]
  .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(folder, name)))
  .filter((file) => /\.(tsx?|m?js)$/.test(file))
  .map((file) => ({ file, text: readFileSync(join(ROOT, file), "utf8") }));

const mentions = new Map();
for (const { text } of sources)
  for (const [word] of text.matchAll(/\w+/g)) mentions.set(word, (mentions.get(word) ?? 0) + 1);

for (const { file, text } of sources.filter(({ file }) => /\.tsx?$/.test(file))) {
  for (const [, name] of text.matchAll(EXPORT)) {
    if (mentions.get(name) > 1) continue;
    console.error(`${file} exports ${name}, which only a test can be using. Remove it, or move it there.`);
    process.exitCode = 1;
  }
}
