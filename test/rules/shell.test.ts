import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { CordonError } from "../../src/core/errors.ts";
import { shellWord } from "../../src/core/text.ts";
import { execActions } from "../../src/policy/rules/exec.ts";
import { commandsInArgv, commandsInText } from "../../src/policy/shell/commands.ts";

const folder = mkdtempSync(join(tmpdir(), "cordon-shell-"));
afterAll(() => rmSync(folder, { recursive: true }));
const log = join(folder, "calls");
writeFileSync(join(folder, "canary"), `#!/bin/sh\nprintf '%s\\0' canary "$@" > ${shellWord(log)}\n`, { mode: 0o755 });

/** The arguments that the canary gets when bash runs the text. */
function underBash(text: string): string[] {
  writeFileSync(log, "");
  spawnSync("bash", ["-c", text], { cwd: folder, env: { PATH: `${folder}:/usr/bin:/bin`, HOME: folder } });
  return readFileSync(log, "utf8").split("\0").slice(0, -1);
}

const found = (text: string): (string | undefined)[][] =>
  commandsInText(text).commands.map((words) => words.map((word) => (word.isKnown ? word.text : undefined)));

test.each([
  "true && canary x | cat",
  "false || (true; { canary x; })",
  'echo "a $(echo `canary x`)"',
  "cat <(canary x)",
  "$'canary\\0z' x",
  "f() { canary x; }; f",
  "cat <<E\n$(canary x)\nE",
  "sh <<'E'\ncanary x\nE",
  "sh <<E\ncanary \\\\x\nE",
  "bash <<< 'canary x'",
  "A=$(canary x) true",
  "declare a=($(canary x))",
  "echo $((1 + $(canary x) 1)) $\u007bU:-$(canary x)}",
  "[[ -z $(canary x) ]]",
  "for i in 1; do case a in a) if true; then canary x; fi;; esac; done",
  "true > /dev/null$(canary x)",
  "time ! c'an'\\ary $'\\x78'",
  "env -u A B=1 nohup timeout -s KILL 5 nice -n 1 canary x",
  "sh -c 'bash -ec \"canary x\"'",
  "bash -o pipefail -c -- 'canary x'",
  "find . -maxdepth 0 -exec canary x \\;",
  "eval canary 'x;' true",
  "command exec canary x",
  "trap 'canary x' EXIT",
  "stdbuf -oL setsid -w canary x",
  "flock . -c 'canary x'",
])("the command that bash runs for %j is found", (text) => {
  expect(underBash(text)).toEqual(["canary", "x"]);
  expect(found(text)).toContainEqual(["canary", "x"]);
});

test.each([
  "C=canary; $C x",
  "$(echo canary) x",
  "can?ry x",
  "{canary,x}",
  "echo 'canary x' | sh",
  "C='canary x'; eval \"$C\"",
  "env -S 'canary x'",
  "T='5 canary'; timeout $T x",
  "echo canary | xargs -I{} env {} x",
  "echo canary x | xargs env",
  "source <(echo canary x)",
  "shopt -s expand_aliases; alias c=canary\nc x",
])("the program that bash runs for %j is marked as unknown", (text) => {
  expect(underBash(text)).toEqual(["canary", "x"]);
  expect(found(text).map(([program]) => program)).toContain(undefined);
});

test("text that is only data is not a command", () => {
  for (const text of ["echo 'canary x' # ; canary x", "cat <<'E'\n$(canary x)\nE", "command -v canary", "cd canary"]) {
    expect(underBash(text)).toEqual([]);
    expect(found(text).filter(([program]) => program === "canary" || program === undefined)).toEqual([]);
  }
});

test("several words are one argv, in which only a wrapper starts another command", () => {
  const texts = (...argv: string[]) => commandsInArgv(argv).commands.map((words) => words.map((word) => word.text));
  expect(texts("echo", "a; b", "$(c)")).toEqual([["echo", "a; b", "$(c)"]]);
  expect(texts("sudo", "-u", "me", "bash", "-lc", "a; b").slice(2)).toEqual([["a"], ["b"]]);
  expect(found("xargs -n1 rm -f").at(-1)).toEqual(["rm", "-f", undefined]);
});

test.each(["a &&", "echo 'x", "echo $(if)", "sh -c 'a | | b'", "echo `(`", `${"env ".repeat(99)}x`, "$(".repeat(5000)])(
  "text that does not parse is an error, however deep the fault lies (%#)",
  (text) => expect(() => commandsInText(text)).toThrow(/does not parse/),
);

test("quoted words come back as they were, through any number of shells", () => {
  const args = fc.array(fc.string(), { maxLength: 4 });
  fc.assert(
    fc.property(args, fc.nat(3), (words, shells) => {
      let text = ["canary", ...words].map(shellWord).join(" ");
      for (let count = 0; count < shells; count++) text = `sh -c ${shellWord(text)}`;
      expect(found(text).at(-1)).toEqual(["canary", ...words]);
    }),
  );
});

test("any text gives commands, or an error that is explained", () => {
  const piece = fc.constantFrom(
    ..."sh -c eval env xargs find -exec a $( ) ` ' \" <<E E \n ; | $\u007b } (( \\ <( -".split(" "),
    " ",
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 20 }), (pieces) => {
      try {
        for (const words of commandsInText(pieces.join(" ")).commands) expect(words).not.toEqual([]);
      } catch (error) {
        expect(error).toBeInstanceOf(CordonError);
      }
    }),
    { numRuns: 2000 },
  );
});

test.each([
  ["/usr/bin/node", "node /x/bin/npm publish", "npm publish"],
  ["/usr/bin/node", "node -r pre.js --no-warnings /x/npm-cli.js publish", "npm publish"],
  ["/usr/bin/python3.11", "python3.11 -W ignore -m pip install x", "pip install x"],
  ["/usr/bin/python3", "python3 -Impip install", "pip install"],
  ["/usr/bin/python3", "python3 /usr/bin/pip3 install", "pip install"],
  ["/usr/lib/git-core/git-push", "git-push origin", "git push origin"],
  ["/bin/busybox", "rm -rf x", "rm -rf x"],
  ["/bin/busybox", "busybox rm -rf x", "rm -rf x"],
  ["/usr/bin/git", "harmless push", "git push"],
  ["/bin/sh", "sh -e ./deploy.sh now", "deploy.sh now"],
])("%s, started as %j, is also read as %j", (path, argv, reading) => {
  const readings = execActions(path, argv.split(" "), "/").map(({ program, args }) => [program, ...args].join(" "));
  expect(readings).toContain(reading);
  expect(readings[0]).toBe([path.split("/").at(-1), ...argv.split(" ").slice(1)].join(" "));
});

test("an argument that is no script is not read as a program", () => {
  const programs = (...argv: string[]) =>
    execActions(`/bin/${argv[0] ?? "x"}`, argv, "/").map(({ program }) => program);
  expect([programs("node", "-e", "npm"), programs("sh", "-c", "npm"), programs("cat", "npm"), programs()]).toEqual([
    ["node"],
    ["sh"],
    ["cat"],
    ["x"],
  ]);
});
