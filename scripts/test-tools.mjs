// Installs the real servers and clients that the tests run against.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { step } from "./steps.mjs";

const NOBODY = 65_534;

/** Debian's packages, each with a command that shows it to be there for every user. */
const DEBIAN = {
  "gcc libc6-dev": "cc --version",
  git: "git --version",
  curl: "curl --version",
  openssl: "openssl version",
  iproute2: "ip -V",
  bpftool: "/usr/sbin/bpftool version",
  procps: "pgrep -V",
  "util-linux bsdutils": "unshare -V && setpriv -V && script -V",
  "python3 python3-venv python3-pip python3-requests": "python3 -c 'import ensurepip, pip, requests'",
  "golang-go": "go version",
  ruby: "ruby --version",
  "default-jdk-headless": "javac -version",
  "postgresql postgresql-client": "ls /usr/lib/postgresql/*/bin/initdb",
  "docker-registry skopeo umoci zstd": "docker-registry --version && skopeo --version && umoci --version && zstd -V",
  chromium: "chromium --version",
  "zsh fish": "zsh --version && fish --version",
  "lz4 xz-utils": "lz4 -V && xz -V",
  "qemu-system-x86 e2fsprogs": "qemu-system-x86_64 --version && command -v mke2fs",
};

/** conda-forge's packages, each with the program that it brings. */
const CONDA_FORGE = {
  gh: "gh",
  gitea: "gitea",
  "kubernetes-server": "kube-apiserver",
  "kubernetes-client": "kubectl",
  etcd: "etcd",
  "kubernetes-helm": "helm",
  seaweedfs: "weed",
  awscli: "aws",
  "actionlint shellcheck": "actionlint",
  // MLflow's server, as a receiver of OTLP. The full package would hold awscli's libraries back.
  "mlflow-skinny>=3.10 flask flask-cors sqlalchemy alembic pandas huey": "mlflow",
};

/** The coding agents on npm, at the versions that the presets were written for. */
const AGENTS = {
  "@anthropic-ai/claude-code": "2.1.358",
  "@openai/codex": "0.177.3",
  "@google/gemini-cli": "0.72.0",
  "opencode-ai": "1.19.5",
};

/** These two put their native program in place with an install script. No other package's script is run. */
const AGENTS_WITH_SCRIPTS = ["@anthropic-ai/claude-code", "opencode-ai"];

/** Where conda-forge's programs go. Root's tests also run as `nobody`, who cannot read root's HOME. */
export const TOOLS_FOLDER =
  process.env.CORDON_TEST_TOOLS ??
  (process.getuid() === 0 ? "/opt/cordon-test-tools" : join(homedir(), ".cache/cordon-test-tools"));

export function installDebianTools(wanted = Object.keys(DEBIAN), checks = DEBIAN) {
  const env = { PATH: "/usr/bin:/bin:/usr/sbin:/sbin", DEBIAN_FRONTEND: "noninteractive" };
  const works = (command) => spawnSync("sh", ["-c", command], { env }).status === 0;
  const missing = wanted.flatMap((packages) => (works(checks[packages]) ? [] : packages.split(" ")));
  if (missing.length === 0) return;
  if (process.getuid() !== 0 || !works("apt-get --version")) {
    console.error(`More programs are needed. On Debian or Ubuntu: sudo apt-get install ${missing.join(" ")}`);
    process.exit(1);
  }
  step("apt-get", ["update", "-qq"]);
  step("apt-get", ["install", "-qq", "--no-install-recommends", ...missing], { env: { ...process.env, ...env } });
}

/** False without an installer. The tests that need these programs are then skipped, but in CI that is an error. */
export function installCondaTools(wanted = Object.keys(CONDA_FORGE)) {
  const missing = wanted.filter((name) => !existsSync(join(TOOLS_FOLDER, "bin", CONDA_FORGE[name])));
  if (missing.length === 0) return true;
  return installFromCondaForge(TOOLS_FOLDER, missing);
}

/** The MCP conformance suite needs Node 22. In a prefix of its own, it never stands in for the Node under test. */
export const NODE_22 = `${TOOLS_FOLDER}-node22/bin/node`;

export function installNode22() {
  return existsSync(NODE_22) || installFromCondaForge(dirname(dirname(NODE_22)), ["nodejs=22"]);
}

/** The current long-term release, on which the installed package is tested too. */
export const NODE_LTS = `${TOOLS_FOLDER}-node26/bin/node`;

export function installNodeLts() {
  return existsSync(NODE_LTS) || installFromCondaForge(dirname(dirname(NODE_LTS)), ["nodejs=26"]);
}

function installFromCondaForge(prefix, missing) {
  const installer = ["micromamba", "mamba", "conda"].find((name) => spawnSync(name, ["--version"]).status === 0);
  if (!installer) {
    console.error(`Install micromamba, so that these can be fetched from conda-forge: ${missing.join(", ")}.`);
    if (process.env.CI) process.exit(1);
    return false;
  }
  const verb = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  step(installer, [
    verb,
    "-y",
    "-q",
    "-p",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    ...missing.flatMap((names) => names.split(" ")),
  ]);
  return true;
}

/** The prefix of a global npm install, as users have one. The agents' commands are in its `bin`. */
export const AGENTS_FOLDER = `${TOOLS_FOLDER}-agents`;

export function installAgents() {
  const installed = (name) => {
    const manifest = join(AGENTS_FOLDER, "lib/node_modules", name, "package.json");
    return existsSync(manifest) && JSON.parse(readFileSync(manifest, "utf8")).version === AGENTS[name];
  };
  const missing = Object.keys(AGENTS).filter((name) => !installed(name));
  if (missing.length === 0) return;
  const global = ["--global", "--prefix", AGENTS_FOLDER, "--loglevel=error"];
  step("npm", ["install", ...global, "--ignore-scripts", ...missing.map((name) => `${name}@${AGENTS[name]}`)]);
  step("npm", ["rebuild", ...global, ...AGENTS_WITH_SCRIPTS]);
}

/** A state folder whose VM cache one user's tests share. It is beside the tools, since conda wants their folder to itself. */
export function vmTestState(uid) {
  return `${TOOLS_FOLDER}-vm/${uid}`;
}

/** The tests have no network, so the guest's kernel is fetched first. This also boots and saves a guest. */
export function prepareVm() {
  const state = vmTestState(process.getuid());
  mkdirSync(dirname(state), { recursive: true });
  step("bin/cordon", ["doctor", "--fix"], { env: { ...process.env, CORDON_HOME: state } });
  if (process.getuid() !== 0) return;
  // Root's tests also run as nobody.
  const kernel = "cache/vm/kernel";
  if (existsSync(join(state, kernel)))
    cpSync(join(state, kernel), join(vmTestState(NOBODY), kernel), { recursive: true });
  if (existsSync(vmTestState(NOBODY))) step("chown", ["-R", "--from=0", `${NOBODY}:${NOBODY}`, vmTestState(NOBODY)]);
}
