import { describe, expect, test } from "vitest";
import { complete } from "../../src/cli/completion/index.ts";
import { commandsByPath } from "../../src/cli/help/index.ts";
import { createProgram } from "../../src/cli/program.ts";
import { ownIdentity } from "../../src/core/process-identity.ts";
import { RunStore } from "../../src/run/store.ts";
import { eventually, ONE_USER, World } from "../e2e/world.ts";

/** Each part would leave a file called `canary`, or set the terminal's title. */
const TRICKY = "$(>canary)`>canary`(touch canary)\x1b]0;x\x07\nmore";

function worldWithRuns() {
  const world = new World(ONE_USER, { "some-policy.yaml": "", "../.config/cordon/agents/mine.yaml": "" });
  const store = new RunStore(world.state);
  store.prepare();
  const end = { at: "", exitCode: 0, reason: "exit" };
  const add = (name: string, more = {}) =>
    store.create({ name, project: world.project, argv: ["make"], startedAt: "", supervisor: "", end, ...more }).id;
  const ids = {
    done: add("nightly"),
    live: add("watcher", { end: undefined, supervisor: ownIdentity() }),
    // No run can get such a name, but a state folder can be copied from anywhere.
    tricky: add(`tricky${TRICKY}`, { argv: [TRICKY] }),
    described: add("twin-a", { argv: [TRICKY] }),
    twin: add("twin-b"),
    removed: add("gone", { removed: true }),
    elsewhere: add("other", { project: "/elsewhere" }),
  };
  world.write({});
  const host = { cwd: world.project, env: {}, home: world.home, user: "", stateDir: world.state };
  const offer = (line: string) => complete(host, line.split(" "));
  return { world, host, ids, offer, words: (line: string) => offer(line).candidates.map(([word]) => word) };
}

test("every command, flag and choice of the definitions is offered", () => {
  const { host, words } = worldWithRuns();
  for (const [path, command] of commandsByPath(createProgram(host))) {
    const after = (text: string) => words(`${path} ${text}`.trimStart());
    expect(after("--"), path).toEqual([...command.options.map(({ long }) => long), "--help"]);
    expect(after(""), path).toEqual(expect.arrayContaining(command.commands.map((one) => one.name())));
    for (const { long, argChoices } of command.options) if (argChoices) expect(after(`${long} `)).toEqual(argChoices);
  }
});

test("runs, presets and files are offered where they fit", () => {
  const { ids, offer, words } = worldWithRuns();
  const listed = ["nightly", "watcher", "twin-a", "twin-b", ids.done, ids.live, ids.tricky, ids.described, ids.twin];
  for (const line of ["diff ", "diff --stat ", "rm nightly ", "run --from ", "verify ", "blame "]) {
    expect(words(line).sort(), line).toEqual(listed.sort());
  }
  for (const line of ["stop ", "exec ", "policy reload "]) expect(words(line)).toEqual(["watcher", ids.live]);
  expect(words("run --allow p")).toEqual(["pypi"]);
  expect(words("allow watcher n")).toEqual(["npm"]);
  expect(words("run --quiet --agent ")).toEqual(["claude", "codex", "gemini", "opencode", "mine", "none"]);
  expect(words("help token c")).toEqual(["create"]);
  expect(words("completion ")).toEqual(["bash", "zsh", "fish"]);
  for (const [kind, ...lines] of [
    ["files", "diff -- ", "blame nightly ", "run --policy ", "run ./", "run ls --", "check -- cat "],
    ["programs", "run ", "run --name x -- ", "exec watcher ", "check -- "],
    ["folders", "mcp --project "],
    ["words", "run --name ", "ls ", "nonsense x "],
  ]) {
    for (const line of lines) expect(offer(line), line).toEqual({ kind, candidates: [] });
  }
});

const SHELLS = {
  bash: { start: "bash --norc -i", load: "source <(cordon completion bash)" },
  zsh: { start: "zsh -f -i", load: "autoload -Uz compinit; compinit -u -D; source <(cordon completion zsh)" },
  fish: { start: "fish --no-config -i", load: "cordon completion fish | source" },
};

describe.each(Object.entries(SHELLS))("%s", (_, { start, load }) => {
  test("completes at a press of Tab, and takes no text of a run for code", async () => {
    const { world, ids } = worldWithRuns();
    // Writes down a command line in place of running it.
    const script = `#!/bin/sh\ncase $1 in __complete | completion) exec ${world.bin} "$@" ;; esac\necho "$*" >> ~/lines\n`;
    world.write({ "../tools/cordon": script, "../tools/some-program": "#!/bin/sh\n", "../lines": "" });
    world.env.PATH = `${world.path("../tools")}:${world.env.PATH}`;
    const shell = world.onTerminal(start);
    const enter = async (keys: string, line: string) => {
      shell.type(`${keys}\r`);
      await eventually(() => expect(world.read("../lines").split("\n").at(-2), shell.stdout).toBe(line));
    };
    await enter(`${load}; cordon loaded`, "loaded");
    await enter("cordon dif\tnig\t--sta\t", "diff nightly --stat");
    await enter("cordon report --format=sa\t", "report --format=sarif");
    const typed = "cordon run --env 'A=b c' --allow a:1 --allow py\t--policy some-p\t-- some-pr\t";
    await enter(typed, "run --env A=b c --allow a:1 --allow pypi --policy some-policy.yaml -- some-program");
    await enter(`cordon log ${ids.tricky.slice(0, 8)}\t`, `log ${ids.tricky}`);
    await enter("cordon log trick\t", "log trick");
    // A list, with descriptions where the shell has them.
    shell.type("cordon log twin-\t");
    if (start.startsWith("bash")) shell.type("\t");
    await shell.sees("twin-b");
    await enter("a", "log twin-a");
    expect(world.has("canary")).toBe(false);
    expect(shell.stdout).not.toContain("\x1b]0;x");
  });
});
