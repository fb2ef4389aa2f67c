import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isWithin } from "../../src/core/files.ts";
import { homeWith } from "./host-view-support.ts";

const ELF = "\x7fELF";
const python = (prefix: string) => ({ [`${prefix}/bin/python3`]: ELF, [`${prefix}/lib/python3.12/os.py`]: "" });
const venv = (target: string, home: string = "/absent") => ({
  "code/app/.venv/pyvenv.cfg": `home = ${home}\n`,
  "code/app/.venv/bin/python": `->${target}`,
});

test.each([
  ["its link", venv("~/python/bin/python3")],
  ["pyvenv.cfg", venv("copied", "~/python/bin")],
])("a virtualenv brings along the Python that %s names", (_, files) => {
  const view = homeWith({ ...python("python"), "python/notes": "", ...files }).plan({});
  const needed = Object.keys(python("python"));
  expect(view.shown([...needed, "python/notes"])).toEqual(needed);
});

test("a Python in ~/.local comes without its neighbours", () => {
  const files = { ...python(".local"), ".local/bin/other": "", ".local/lib/other": "" };
  const view = homeWith({ ...files, ...venv("~/.local/bin/python3") }).plan({});
  expect(view.shown(Object.keys(files))).toEqual(Object.keys(python(".local")));
});

test.each([
  ["a private file", { "notes/a": "", ...venv("~/notes/a", "~/notes") }],
  [
    "a program without a standard library",
    { "x/bin/python3": ELF, "x/lib/a": "", ...venv("~/x/bin/python3", "~/x/bin") },
  ],
  ["a script", { ...python("x"), "x/bin/python3": "#!/bin/sh", ...venv("~/x/bin/python3") }],
  ["a detour through a link", { ...python("x"), "y/a": "", link: "->y", ...venv("~/link/../x/bin/python3") }],
  [
    "a Python in the project",
    { ...python("code/app/x"), "code/app/x/include": "->~/y", "y/a": "", ...venv("~/code/app/x/bin/python3") },
  ],
])("a virtualenv cannot pull in %s", (_, files) => {
  const machine = homeWith(files);
  const view = machine.plan({ VIRTUAL_ENV: "~/code/app/.venv", PATH: "~/code/app/.venv/bin" });
  expect(view.entries.filter(({ path }) => isWithin(path, machine.home))).toEqual([]);
});

test("a FIFO in place of a project's settings does not stall the start", () => {
  const machine = homeWith(["code/app/.venv/a", "code/app/node_modules/a"]);
  execFileSync("mkfifo", [".venv/pyvenv.cfg", "node_modules/.modules.yaml"], { cwd: machine.project });
  expect(machine.plan({}).env).toEqual({});
});

test.each([
  ["storeDir: ~/store/v3\n", "npm_config_store_dir"],
  ['{\n  "storeDir": "~/store/v10",\n}', "npm_config_store_dir"],
  ['{\n  "storeDir": "~/store/v11",\n}', "pnpm_config_store_dir"],
])("pnpm is told the store's path from %j, and is not shown the store", (modules, variable) => {
  const machine = homeWith({ "code/app/node_modules/.modules.yaml": modules, "store/v10/a": "" });
  const view = machine.plan({});
  expect(view.env).toEqual({ [variable]: join(machine.home, "store") });
  expect(view.shows("store/v10/a")).toBe(false);
});

test("only pnpm's own place for a store outside HOME gets a writable stand-in", () => {
  const added = (store: string) =>
    homeWith({ "code/app/node_modules/.modules.yaml": `storeDir: ${store}/v3` })
      .plan({})
      .entries.filter(({ path }) => path === store);
  expect(added("/.pnpm-store")).toEqual([{ kind: "symlink", path: "/.pnpm-store", target: "/var/tmp" }]);
  expect(added("/etc/planted")).toEqual([]);
});
