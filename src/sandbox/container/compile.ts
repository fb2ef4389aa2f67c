import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CordonError, errorCode } from "../../core/errors.ts";
import { draftOf } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { PACKAGE_ROOT } from "../../core/package-root.ts";

const SOURCES = join(PACKAGE_ROOT, "native");
export const BUILT_LAUNCHER: string = builtPath("cordon-init");
export const BUILT_HOOK_CLIENT: string = builtPath("cordon-hook");
/** A VM's first process. The build makes it only along with a static launcher. */
export const BUILT_GUEST: string = builtPath("cordon-guest");
const SHARED_WITH_GUEST = ["wire.c", "system.c", "sensor-loader.c", "sensor-layout.c"];

const FLAGS = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-fstack-protector-strong"];
const DYNAMIC = ["-fPIE", "-pie"];
/** Runs whatever C library the machine has, and keeps its addresses random. */
export const STATIC: string[] = ["-fPIE", "-static-pie"];
const NO_LIBRARY = ["-static", "-nostdlib", "-ffreestanding", "-fno-stack-protector"];
const HARDENING = ["-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2", "-Wl,-z,relro,-z,now", "-s"];
export const GET_A_COMPILER =
  "Install one, then try again: apt install gcc libc6-dev (Debian, Ubuntu), or dnf install gcc glibc-static (Fedora). CC names another.";

/** Where the build puts a program. One package can hold them for several processors. */
export function builtPath(name: string, arch: string = process.arch): string {
  return join(PACKAGE_ROOT, "dist/native", arch === "x64" ? name : `${name}-${arch}`);
}

/** The launcher that the build made, or else one compiled now and kept in the state folder. */
export function findLauncher(host: HostContext): Promise<string> {
  return findBuilt(BUILT_LAUNCHER, compileLauncher, host);
}

export function findHookClient(host: HostContext): Promise<string> {
  return findBuilt(BUILT_HOOK_CLIENT, compileHookClient, host);
}

async function findBuilt(built: string, build: typeof compileHookClient, host: HostContext): Promise<string> {
  if (existsSync(built)) return built;
  const cached = join(host.stateDir, "cache", `${basename(built)}-${await hashOfSources()}`);
  if (!existsSync(cached)) build(cached, host.env);
  return cached;
}

export async function hashOfSources(): Promise<string> {
  const hash = (await import("node:crypto")).createHash("sha256");
  for (const path of sourcesIn([".", "bpf", "jail", "guest", "hook"], /\.[ch]$/))
    hash.update(readFileSync(join(SOURCES, path)));
  return hash.digest("hex").slice(0, 16);
}

export function sourcesIn(folders: string[], pattern: RegExp = /\.c$/): string[] {
  const paths = folders.flatMap((folder) => readdirSync(join(SOURCES, folder)).map((name) => join(folder, name)));
  return paths.filter((path) => pattern.test(path)).sort();
}

/** Returns the compiler's warnings. */
export function compileLauncher(output: string, env: HostContext["env"], linking: string[] = DYNAMIC): string {
  return compile(output, [...linking, ...sourcesIn([".", "jail"])], env);
}

export function compileHookClient(output: string, env: HostContext["env"]): string {
  return compile(output, [...NO_LIBRARY, ...sourcesIn(["hook"])], env);
}

export function compileGuest(output: string, env: HostContext["env"]): string {
  return compile(output, ["-static", "-pthread", ...sourcesIn(["guest"]), ...SHARED_WITH_GUEST], env);
}

export function compile(output: string, inputs: string[], env: HostContext["env"]): string {
  const [compiler = "cc", ...options] = (env.CC?.trim() || "cc").split(/\s+/);
  const draft = draftOf(output);
  mkdirSync(dirname(output), { recursive: true });
  const result = spawnSync(compiler, [...options, ...FLAGS, ...HARDENING, "-o", draft, ...inputs], {
    cwd: SOURCES,
    env,
    encoding: "utf8",
  });
  if (errorCode(result.error) === "ENOENT") {
    throw new CordonError(
      `This Cordon has no prebuilt launcher for ${process.arch}. It needs a C compiler to build one, and ${compiler} was not found.`,
      { remedy: GET_A_COMPILER },
    );
  }
  if (result.status !== 0) {
    rmSync(draft, { force: true });
    const details = (result.error?.message ?? result.stderr).trim().split("\n").slice(0, 8).join("\n");
    throw new CordonError(`The C compiler (${compiler}) could not build Cordon's launcher:\n${details}`, {
      remedy: `It needs a working compiler, with the C library's and the kernel's headers. ${GET_A_COMPILER}`,
    });
  }
  renameSync(draft, output);
  return result.stderr;
}
