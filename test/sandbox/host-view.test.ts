import { readdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { isWithin } from "../../src/core/files.ts";
import { homeWith } from "./host-view-support.ts";

const PRIVATE = [".ssh/id_ed25519", ".config/gh/hosts.yml", ".local/share/keyrings/login", "lib/notes", "code/other/a"];

afterEach(() => vi.useRealTimers());

test("the system is shown, and the machine's secrets in /etc are not", () => {
  const view = homeWith([]).plan({});
  expect(view.shows("/bin/sh")).toBe(true);
  const secrets = [
    "shadow",
    "machine-id",
    "ssh/ssh_host_rsa_key",
    "ssl/private",
    "pki/tls/private",
    "environment",
    "profile.d",
  ];
  const paths = secrets.map((name) => `/etc/${name}`);
  expect(
    view.entries.filter((entry) => paths.some((path) => isWithin(path, entry.path) || isWithin(entry.path, path))),
  ).toEqual([]);
});

// The folder on PATH, what must come along, and what must not.
test.each([
  ["nvm", ".nvm/versions/node/v20/bin", [".nvm/versions/node/v20/lib/a"], [".nvm/versions/node/v20/etc/npmrc"]],
  ["pyenv", ".pyenv/shims", [".pyenv/versions/3.12/bin/python", ".pyenv/libexec/pyenv"], [".pyenv/.git/config"]],
  ["rbenv", ".rbenv/shims", [".rbenv/versions/3.3/bin/ruby"], []],
  ["asdf", ".asdf/shims", [".asdf/installs/go/1/bin/go", ".tool-versions"], [".asdf/installs/go/1/.env"]],
  ["mise", ".local/share/mise/shims", [".local/share/mise/installs/a"], [".config/mise/config.toml"]],
  ["volta", ".volta/bin", [".volta/tools/image/a"], [".volta/log/a"]],
  ["sdkman", ".sdkman/candidates/java/21/bin", [".sdkman/candidates/java/21/conf/a"], [".sdkman/var/a"]],
  [
    "rustup",
    ".cargo/bin",
    [".cargo/bin/rustup", ".rustup/toolchains/a"],
    [".cargo/credentials.toml", ".cargo/config.toml"],
  ],
  ["conda", "conda/condabin", ["conda/conda-meta/a", "conda/envs/a/bin/python"], ["conda/.condarc"]],
  ["Go", "sdk/go/bin", ["sdk/go/pkg/tool/a", "sdk/go/src/a"], ["sdk/other"]],
  ["GOPATH", "go/bin", [], ["go/src/private/a.go", "go/pkg/mod/a"]],
  ["pnpm", ".local/share/pnpm", [".local/share/pnpm/global/5/a"], [".local/share/pnpm/store/v10/a"]],
  ["Homebrew", "brew/bin", ["brew/Cellar/a", "brew/opt/a"], ["brew/var/postgres/a", "brew/etc/ssl/server.key"]],
  ["pip --user", ".local/bin", [".local/lib/python3.12/site-packages/a.py"], []],
  ["~/bin", "bin", [], ["bin/.env", "bin/id_rsa"]],
  ["an unknown tool", "tool/bin", ["tool/lib/a", "tool/libexec/a", "tool/share/a"], ["tool/data", "tool/share/a.key"]],
])("%s comes along, and the rest of HOME does not", (_, folder, needed, withheld) => {
  const wanted = [`${folder}/program`, ...needed];
  const all = [...wanted, ...withheld, ...PRIVATE];
  const machine = homeWith(Object.fromEntries(all.map((path) => [path, path.endsWith("npmrc") ? "_auth=canary" : ""])));
  expect(machine.plan({ PATH: `~/${folder}` }).shown(all)).toEqual(wanted);
  expect(machine.plan({}).shown(all)).toEqual([]);
});

test("links and interpreters of programs on PATH are followed, and no further", () => {
  const needed = [
    ".local/share/uv/tools/ruff/pyvenv.cfg",
    ".local/share/uv/tools/ruff/bin/ruff",
    ".local/share/uv/python/3.12/bin/python3",
    ".local/share/uv/python/3.12/lib/os.py",
    ".bun/install/global/node_modules/tool/cli.js",
    ".bun/install/global/node_modules/dependency/index.js",
    "dotfiles/script",
    "ruby/bin/ruby",
  ];
  const withheld = ["dotfiles/notes", ".ssh/config", ".local/share/uv/credentials/a", ...PRIVATE];
  const view = homeWith({
    ...Object.fromEntries([...needed, ...withheld].map((path) => [path, ""])),
    ".local/share/uv/tools/ruff/bin/python": "->~/.local/share/uv/python/3.12/bin/python3",
    ".local/bin/ruff": "->../share/uv/tools/ruff/bin/ruff",
    ".local/bin/tool": "->~/.bun/install/global/node_modules/tool/cli.js",
    ".local/bin/script": "->~/dotfiles/script",
    ".local/bin/gem": "#!~/ruby/bin/ruby -w\n",
    ".local/bin/config": "->~/.ssh/config",
    ".local/bin/folder": "->~/code/other",
    ".local/bin/loop": "->loop",
  }).plan({ PATH: "~/.local/bin" });
  expect(view.shown([...needed, ...withheld])).toEqual(needed);
});

test("a folder reached through links is mounted at its real path, and keeps its other spelling", () => {
  const view = homeWith({ "fnm/v20/bin/node": "", "fnm/default": "->v20", "shells/1": "->~/fnm/default" }).plan({
    PATH: "~/shells/1/bin",
  });
  expect(view.shows("shells/1/bin/node")).toBe(true);
  const mounted = view.entries.filter(({ kind }) => kind === "view" || kind === "system").map(({ path }) => path);
  expect(mounted.map((path) => realpathSync(path))).toEqual(mounted);
});

test("a HOME that is spelled through a link stays a folder, and its toolchains have both spellings", () => {
  const machine = homeWith(["bin/tool"]);
  const alias = join(dirname(machine.home), "alias");
  symlinkSync(machine.home, alias);
  const view = machine.plan({ HOME: alias, PATH: `${alias}/bin` });
  expect([view.shows(`${alias}/bin/tool`), view.shows("bin/tool")]).toEqual([true, true]);
  expect(view.entries.map(({ path }) => path)).not.toContain(alias);
});

test("no PATH shows HOME, the state folder or the project's neighbours, and parents come first", () => {
  const all = [...PRIVATE, ".local/state/cordon/bin/key", "code/lib/a"];
  const machine = homeWith({
    ...Object.fromEntries(all.map((path) => [path, ""])),
    "code/bin/a": "",
    "bin/a": "",
    up: "->..",
  });
  const entries = [
    "",
    ".",
    "..",
    "/",
    "~",
    "~/",
    "~/..",
    "~/up",
    "~/bin/..",
    "~/bin",
    "~/.ssh",
    "~/.config",
    "~/.local",
  ];
  entries.push(
    "~/.local/share",
    "~/.local/state",
    "~/.local/state/cordon/bin",
    "~/code",
    "~/code/bin",
    "/proc/self/root",
  );
  const entry = fc.constantFrom(...entries);
  fc.assert(
    fc.property(fc.array(entry), entry, entry, (path, PYENV_ROOT, JAVA_HOME) => {
      const view = machine.plan({ PATH: path.join(":"), PYENV_ROOT, JAVA_HOME });
      expect(view.shown(all)).toEqual([]);
      const paths = view.entries.map((root) => root.path);
      expect(paths.filter((path, index) => paths.slice(0, index).some((earlier) => isWithin(earlier, path)))).toEqual(
        [],
      );
    }),
    { numRuns: 60 },
  );
});

test("a PATH entry that holds the project shows its programs only", () => {
  const view = homeWith(["code/tool", "code/other/a"]).plan({ PATH: "~/code" });
  expect(view.shown(["code/tool", "code/other/a"])).toEqual(["code/tool"]);
});

test("a PATH entry in the project stays on PATH, and its links pull in nothing", () => {
  const machine = homeWith({
    "code/other/bin/a": "",
    "code/app/bin": "->../other/bin",
    "code/app/tools/a": "->../../other/bin/a",
  });
  const view = machine.plan({ PATH: "~/code/app/bin::~/code/app/tools" });
  expect(view.path).toBe(`${machine.project}/bin:${machine.project}/tools`);
  expect(view.entries.filter(({ path }) => isWithin(path, machine.home))).toEqual([]);
});

test("a mount is shown without Cordon's state and keys, and a secret only if it is named", () => {
  const all = ["data/set.csv", "data/named.key", "data/other.key", "data/deep/state/runs/a", "data/signer"];
  const view = homeWith(all).plan({ CORDON_HOME: "~/data/deep/state", CORDON_SIGNING_KEY: "~/data/signer" }, [
    "~/data",
    "~/data/named.key",
  ]);
  expect(view.shown(all)).toEqual(["data/set.csv", "data/named.key"]);
});

test.each([
  ["~/absent", "does not exist"],
  ["~", "all of HOME"],
  ["/", "all of HOME"],
  ["~/.local/state/cordon/runs", "own state"],
  ["~/code/app/data", "a link in the project"],
  ["/proc/sys", "has its own"],
])("a mount of %s is refused", (path, cause) => {
  const machine = homeWith({ ".local/state/cordon/runs/a": "", "code/other/a": "", "code/app/data": "->../other" });
  expect(() => machine.plan({}, [path])).toThrow(cause);
});

test("a plan is stored, and made anew when a secret or a program appears or the file is damaged", () => {
  vi.useFakeTimers({ now: Date.now() + 60_000 });
  const machine = homeWith({ "bin/a": "", "elsewhere/tool": "", ".local/state/cordon/a": "" });
  const plan = () => machine.plan({ PATH: "~/bin" });
  const { entries } = plan();
  const cache = join(machine.home, ".local/state/cordon/cache/host-view");
  expect(readdirSync(cache)).toHaveLength(1);
  expect(plan().entries).toEqual(entries);
  writeFileSync(join(cache, readdirSync(cache)[0] ?? ""), "{");
  expect(plan().entries).toEqual(entries);
  machine.add("bin/.env");
  machine.add("bin/tool", "->~/elsewhere/tool");
  expect(plan().shown(["bin/.env", "elsewhere/tool"])).toEqual(["elsewhere/tool"]);
  rmSync(join(machine.home, "elsewhere"), { recursive: true });
  expect(plan().shows("elsewhere/tool")).toBe(false);
});
