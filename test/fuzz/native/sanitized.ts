// Builds the C under AddressSanitizer and UndefinedBehaviorSanitizer, and collects what they report.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, join, relative } from "node:path";
import { BUILT_LAUNCHER } from "../../../src/sandbox/container/compile.ts";

const ROOT = join(import.meta.dirname, "../../..");
const NATIVE = join(ROOT, "native");
const OBJECTS = join(ROOT, "node_modules/.cache/sanitized");
const SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
/** Without optimising, the compiler drops no access, and takes half the time. */
const COMPILE = ["-std=gnu11", "-O0", "-g1", "-D_GNU_SOURCE", "-fno-pie", ...SANITIZE];
/** Fixed addresses can be looked up later. */
const LINK = ["-no-pie", "-static-libasan", "-static-libubsan", ...SANITIZE];

/** As in reports.c. */
export const PLACES = { init: 1, "a command's start": 2, "the file service": 3 };
export const FAULTS = { "heap-buffer-overflow": 0, "signed integer overflow": 1 };
const AT = { starts: 0, used: 4, place: 8, fault: 12, text: 16 };

function filesIn(folder: string, ending: string) {
  return fs.readdirSync(folder).flatMap((name) => (name.endsWith(ending) ? [join(folder, name)] : []));
}

function cc(...args: string[]) {
  const [compiler, ...options] = (process.env.CC?.trim() || "cc").split(/\s+/);
  execFileSync(compiler, [...options, ...args], { stdio: "pipe" });
}

/** An object is kept for as long as its source and the headers stay the same. */
function objectsOf(sources: string[], flags: string[] = []) {
  const folders = [
    NATIVE,
    ...["bpf", "jail", "guest"].map((name) => join(NATIVE, name)),
    join(import.meta.dirname, "harness"),
  ];
  const headers = folders.flatMap((folder) => filesIn(folder, ".h")).map((path) => fs.readFileSync(path));
  const common = createHash("sha256").update([process.env.CC, ...COMPILE, ...flags, ...headers].join(" "));
  fs.mkdirSync(OBJECTS, { recursive: true });
  return sources.map((source) => {
    const object = join(
      OBJECTS,
      `${basename(source)}.${common.copy().update(fs.readFileSync(source)).digest("hex")}.o`,
    );
    if (fs.existsSync(object)) return object;
    cc(...COMPILE, ...flags, "-c", source, "-o", `${object}.${process.pid}`);
    fs.renameSync(`${object}.${process.pid}`, object);
    return object;
  });
}

/** Each function that reports.c or the `standIns` name `__wrap_…` takes the place of the real one. */
function link(program: string, objects: string[], standIns: string[] = []) {
  const reports = `${program}.reports`;
  fs.writeFileSync(reports, Buffer.alloc(AT.text + 65_536));
  // The launcher also runs as other users.
  fs.chmodSync(reports, 0o666);
  const reporter = join(import.meta.dirname, "reports.c");
  const wrapped = [reporter, ...standIns].flatMap(
    (path) => fs.readFileSync(path, "utf8").match(/(?<=__wrap_)\w+/g) ?? [],
  );
  const wraps = wrapped.map((name) => `-Wl,--wrap=${name}`);
  cc(...COMPILE, ...LINK, ...wraps, `-DREPORTS=${JSON.stringify(reports)}`, reporter, ...objects, "-o", program);
  return program;
}

const launcherSources = () => [NATIVE, join(NATIVE, "jail")].flatMap((folder) => filesIn(folder, ".c"));

/** Replaces the launcher in a copy of the package. */
export function sanitizeLauncher(installation: string) {
  return link(join(installation, relative(ROOT, BUILT_LAUNCHER)), objectsOf(launcherSources()));
}

/** The launcher's code behind the `main` of harness/. */
export function buildHarness(folder: string) {
  const own = filesIn(join(import.meta.dirname, "harness"), ".c");
  // Away from its own system.h, the hook's client finds the harness's.
  fs.copyFileSync(join(NATIVE, "hook/client.c"), join(folder, "client.c"));
  const objects = [
    ...objectsOf([...launcherSources().filter((path) => basename(path) !== "main.c"), join(NATIVE, "guest/channel.c")]),
    ...objectsOf(own, ["-I", ROOT]),
    ...objectsOf([join(folder, "client.c")], ["-I", join(import.meta.dirname, "harness")]),
  ];
  return link(join(folder, "harness"), objects, own);
}

function write(program: string, at: number, value: number) {
  const file = fs.openSync(`${program}.reports`, "r+");
  fs.writeSync(file, Uint32Array.of(value), 0, 4, at);
  fs.closeSync(file);
}

export function plantFault(program: string, place: number, fault: number) {
  write(program, AT.place, place);
  write(program, AT.fault, fault);
}

export function startsOf(program: string) {
  return fs.readFileSync(`${program}.reports`).readUInt32LE(AT.starts);
}

/** What the sanitizers have said since the last call, with the source's lines for the addresses. */
export function takeReports(program: string) {
  const page = fs.readFileSync(`${program}.reports`);
  const text = page.toString("latin1", AT.text, AT.text + page.readUInt32LE(AT.used));
  if (text === "") return "";
  write(program, AT.used, 0);
  const frames = [...text.matchAll(/#\d+ (0x[0-9a-f]+)/g)].slice(0, 8).map(([, address]) => address);
  return `${text.slice(0, 1200)}\n${execFileSync("addr2line", ["-fpse", program, ...frames], { input: "" })}`;
}
