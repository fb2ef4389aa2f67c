// Why the command cannot start, and what to do. A very old Node must be able to read this file, and bin/cordon.
// biome-ignore-all lint/style/useNodejsImportProtocol: Node 14 and older lack it.
const { existsSync } = require("fs");
const { dirname, join } = require("path");

const ROOT = dirname(__dirname);
const SYSTEMS = { darwin: "macOS", win32: "Windows" };

function refuse(lines) {
  for (const line of lines) console.error(`cordon: ${line}`);
  process.exit(125);
}

exports.oldNode = () =>
  refuse([
    `Cordon needs Node 20.11 or later, and this is ${process.versions.node} (${process.execPath}).`,
    "Install a current one from https://nodejs.org, and put it first on PATH.",
  ]);

/** Help works on any system: returns the arguments that ask for it, and refuses all others. */
exports.onlyHelp = (args) => {
  if (args.length === 0 || ["help", "--version", "-V"].includes(args[0])) return args;
  if (args.includes("--help") || args.includes("-h")) {
    const firstFlag = args.findIndex((word) => word.startsWith("-"));
    return ["help"].concat(args.slice(0, firstFlag));
  }
  refuse([
    `Sandboxes need Linux, and this is ${SYSTEMS[process.platform] || process.platform}. These ways work:`,
    "  a Linux VM (Lima, UTM or Hyper-V, say): install Cordon in it, and keep the project on its disk",
    "  WSL2, on Windows: the same, inside the distribution",
    "  a remote server: run cordon serve on Linux, and use the SDK from here with CORDON_URL and CORDON_TOKEN",
    `See ${join(ROOT, "docs/install.md")}.`,
  ]);
};

exports.notBuilt = (file) =>
  refuse(
    existsSync(join(ROOT, "src"))
      ? [`${file} is missing. In ${ROOT}, run: npm ci && npm run build`]
      : [
          `${file} is missing. An install from git is built by a script, which npm did not run.`,
          "Uninstall it, and repeat the same npm install with --ignore-scripts=false.",
          "Or install a tarball, which runs no script. To make one, in a clone: npm pack --ignore-scripts=false",
        ],
  );
