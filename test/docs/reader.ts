// Someone who follows the docs: with cordon on PATH, and a small npm project in git.
import { dirname } from "node:path";
import { expect } from "vitest";
import { npmRegistry } from "../e2e/registry.ts";
import { ONE_USER, type Result, World } from "../e2e/world.ts";
import { type Block, findBlock } from "./pages.ts";

/** The blocks that an example runs or compares, or that are listed with a reason. */
export const HANDLED = new Set<Block>();

/** Call it outside a test, so that the block counts as handled whichever tests are chosen. */
export function shown(page: string, text: string) {
  const block = findBlock(page, text);
  HANDLED.add(block);
  return block.text;
}

/** Puts values in place of an example's ports and placeholders. */
export function filled(text: string, values: Record<string, string | number>) {
  return Object.entries(values).reduce((result, [word, value]) => {
    expect(result).toContain(word);
    return result.replaceAll(word, String(value));
  }, text);
}

const PROJECT = {
  "package.json": JSON.stringify({
    name: "app",
    scripts: { test: "node test.js", dev: "node server.js" },
  }),
  "test.js": 'require("fs").writeFileSync("tested.txt", "passed\\n"); console.log("passed");\n',
  "server.js": 'require("http").createServer((_, r) => r.end("hello")).listen(3000, () => console.log("ready"));\n',
  ".gitignore": "node_modules\n.env\n",
  ".env": "TOKEN=made-up\n",
};

/** Says what a command does in place of exiting 0, or runs it in a way of its own. */
type Special = number | ((command: string) => Promise<unknown>);

export class Reader extends World {
  constructor(files: Record<string, string> = {}) {
    super(ONE_USER, { ...PROJECT, "../.npmrc": "update-notifier=false\n", ...files });
    this.env.PATH = `${dirname(this.bin)}:${this.home}/.local/bin:${this.env.PATH}`;
  }

  /** Gives the project a dependency, from a registry on loopback. */
  async withRegistry() {
    const registry = await npmRegistry([{ manifest: { name: "twice" }, files: { "index.js": "" } }]);
    this.write({
      "package.json": JSON.stringify({ ...JSON.parse(this.read("package.json")), dependencies: { twice: "1.0.0" } }),
      "../registry.pem": registry.ca,
      "../.npmrc": `registry=${registry.url}\ncafile=${this.home}/registry.pem\nupdate-notifier=false\naudit=false\n`,
    });
    return this;
  }

  /** Runs a block's commands one by one, and gives what each printed. `special` goes by a part of a command. */
  async follow(text: string, special: Record<string, Special> = {}) {
    const commands = text.split(/(?<![\\|])\n/).filter((line) => !/^\s*(#|$)/.test(line));
    for (const part of Object.keys(special)) expect(text).toContain(part);
    const printed: string[] = [];
    for (const command of commands) {
      const how = Object.entries(special).find(([part]) => command.includes(part))?.[1] ?? 0;
      if (typeof how === "function") printed.push(String((await how(command)) ?? ""));
      else printed.push((await this.whole(command, how)).stdout);
    }
    return printed;
  }

  /** Runs shell text as one script. */
  async whole(text: string, code = 0): Promise<Result> {
    const result = await this.exec(["bash", "-eo", "pipefail", "-c", text]);
    expect(result.code, `${text}\n${result.stdout}${result.stderr}`).toBe(code);
    return result;
  }

  /** Starts a command that goes on, and waits until it has printed `sign`. */
  async background(command: string, sign: string | RegExp) {
    const live = this.spawn(["bash", "-c", `exec ${command}`]);
    await Promise.race([live.sees(sign), live.done.then(({ stderr }) => expect.fail(`${command}\n${stderr}`))]);
    return live;
  }
}
