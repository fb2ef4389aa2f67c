// Installs what the tests need, and runs them. Arguments go to vitest.
import { spawnSync } from "node:child_process";
import { installAndBuild, step } from "./steps.mjs";

/** Debian's packages, each with a command that shows it to be there for every user. */
const TOOLS = {
  "gcc libc6-dev": "cc --version",
  git: "git --version",
  curl: "curl --version",
  openssl: "openssl version",
  iproute2: "ip -V",
  procps: "pgrep -V",
  "util-linux bsdutils": "unshare -V && setpriv -V && script -V",
  "python3 python3-venv python3-pip python3-requests": "python3 -c 'import ensurepip, pip, requests'",
  "golang-go": "go version",
  ruby: "ruby --version",
  "default-jdk-headless": "javac -version",
};

function installTools() {
  const env = { PATH: "/usr/bin:/bin:/usr/sbin:/sbin", DEBIAN_FRONTEND: "noninteractive" };
  const works = (command) => spawnSync("sh", ["-c", command], { env }).status === 0;
  const missing = Object.keys(TOOLS).flatMap((packages) => (works(TOOLS[packages]) ? [] : packages.split(" ")));
  if (missing.length === 0) return;
  if (process.getuid() !== 0 || !works("apt-get --version")) {
    console.error(`The tests need more programs. On Debian or Ubuntu: sudo apt-get install ${missing.join(" ")}`);
    process.exit(1);
  }
  step("apt-get", ["update", "-qq"]);
  step("apt-get", ["install", "-qq", "--no-install-recommends", ...missing], { env: { ...process.env, ...env } });
}

installTools();
installAndBuild();
const filters = process.argv.slice(2);
const vitest = [
  "node_modules/vitest/vitest.mjs",
  "run",
  ...filters,
  ...(filters.length > 0 ? ["--passWithNoTests"] : []),
];
const shown = { stdio: "inherit" };
step("scripts/offline", [process.execPath, ...vitest, "--exclude", "test/online/**"], shown);
step(process.execPath, [...vitest, "--exclude", "test/!(online)/**"], shown);
