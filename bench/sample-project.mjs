// A TypeScript project with real dependencies, made of this repository's own, and a registry on loopback that serves them.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ROOT } from "../scripts/steps.mjs";
import { TOOLS_FOLDER } from "../scripts/test-tools.mjs";
import { env, newProject, scratch } from "./support.mjs";

const DEPENDENCIES = [
  ..."typescript vitest fast-check @types/node zod yaml graphql hono ajv commander".split(" "),
  ..."eventsource-parser smol-toml strip-json-comments fzstd".split(" "),
];
const SOURCES = ["src/core", "test/core", "test/support/seed.ts"];
const TARBALLS = `${TOOLS_FOLDER}-tarballs`;
/** The peer keeps the first away from its proxy, and Cordon forwards no other. */
export const ADDRESSES = ["127.0.0.1", "127.0.0.2"];

const locked = JSON.parse(readFileSync(join(ROOT, "package-lock.json"))).packages;
const tarballOf = (place) => `${place.replaceAll(/\W+/g, "-")}-${locked[place].version}.tgz`;

/** Where Node finds a package from a place in the tree. */
function placeOf(name, from) {
  const place = join(from, "node_modules", name);
  if (locked[place]) return place;
  return from === "." ? undefined : placeOf(name, dirname(from));
}

/** Optional packages for other systems are locked too, or npm would take the lockfile for outdated. */
function placesNeeded() {
  const places = new Set(DEPENDENCIES.map((name) => placeOf(name, ".")));
  for (const place of places) {
    const { dependencies, optionalDependencies } = locked[place];
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) places.add(placeOf(name, place));
    places.delete(undefined);
  }
  return [...places].sort();
}

/** Returns the tarball's integrity, or nothing for a package that is not installed here. */
function pack(place) {
  const [folder, file] = [join(ROOT, place), join(TARBALLS, tarballOf(place))];
  if (!existsSync(folder)) return undefined;
  if (!existsSync(file)) {
    mkdirSync(TARBALLS, { recursive: true });
    const contents = ["-C", dirname(folder), "--exclude", `${basename(folder)}/node_modules`, basename(folder)];
    execFileSync("tar", ["--hard-dereference", "-czf", `${file}.draft`, ...contents]);
    renameSync(`${file}.draft`, file);
  }
  return `sha512-${createHash("sha512").update(readFileSync(file)).digest("base64")}`;
}

const integrities = new Map(placesNeeded().map((place) => [place, pack(place)]));
const [key, cert] = ["registry.key", "registry.crt"].map((name) => join(scratch, name));
const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=registry".split(" ");
const names = ["-addext", `subjectAltName=DNS:localhost,${ADDRESSES.map((address) => `IP:${address}`)}`];
execFileSync("openssl", [...request, ...names, "-keyout", key, "-out", cert], { stdio: "ignore" });

const program = join(import.meta.dirname, "programs/npm-registry.mjs");
const registry = spawn(process.execPath, [program, TARBALLS, key, cert, ...ADDRESSES], {
  env,
  stdio: ["ignore", "pipe", "inherit"],
});
process.on("exit", () => registry.kill());
export const port = Number(await once(registry.stdout, "data"));
registry.stdout.destroy();
registry.unref();

/** A committed project, and a HOME whose npm uses the registry at `address`. */
export function newSampleProject(name, address = ADDRESSES[0]) {
  const [project, home] = [newProject(name), join(scratch, `${name}-home`)];
  const url = `https://${address}:${port}`;
  const devDependencies = Object.fromEntries(DEPENDENCIES.map((it) => [it, locked[placeOf(it, ".")].version]));
  const packages = [...integrities].map(([place, integrity]) => [
    place,
    { ...locked[place], dev: true, integrity, resolved: `${url}/-/${tarballOf(place)}` },
  ]);
  const { compilerOptions } = JSON.parse(readFileSync(join(ROOT, "tsconfig.json")));
  const emitting = { noEmit: false, declaration: true, rewriteRelativeImportExtensions: true, outDir: "dist" };
  const files = {
    "package.json": { name, type: "module", scripts: { build: "tsc", test: "vitest run" }, devDependencies },
    "package-lock.json": {
      lockfileVersion: 3,
      packages: { "": { name, devDependencies }, ...Object.fromEntries(packages) },
    },
    "tsconfig.json": { compilerOptions: { ...compilerOptions, ...emitting, rootDir: "src" }, include: ["src"] },
  };
  for (const [file, value] of Object.entries(files)) writeFileSync(join(project, file), JSON.stringify(value));
  writeFileSync(join(project, ".gitignore"), "node_modules\ndist\n");
  for (const part of SOURCES) cpSync(join(ROOT, part), join(project, part), { recursive: true });
  const git = (...args) => execFileSync("git", args, { cwd: project, env });
  git("add", "--all");
  git("-c", "user.name=bench", "-c", "user.email=bench@example.test", "commit", "--quiet", "--message=Begin");

  mkdirSync(home);
  cpSync(cert, join(home, "registry.crt"));
  const settings = { registry: url, cafile: join(home, "registry.crt"), audit: false, fund: false };
  const lines = Object.entries({ ...settings, "update-notifier": false }).map((pair) => `${pair.join("=")}\n`);
  writeFileSync(join(home, ".npmrc"), lines.join(""));
  return { project, home };
}
