// A user's home and state at /srv. Records, trust and pins name their project's path, so a stored one opens only there.
// Each command gets a mount namespace of its own, in which a temporary folder lies at that path.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const ENTER = 'mount --bind "$0" /srv && cd /srv/home/app && exec';
const UNSHARE =
  process.getuid() === 0
    ? ["--mount", "sh", "-c", `${ENTER} "$@"`]
    : [
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-c",
        `${ENTER} setpriv --inh-caps=-all --ambient-caps=-all "$@"`,
      ];

export class Place {
  root = mkdtempSync(join(tmpdir(), "cordon-formats-"));

  constructor(installation) {
    const PATH = [...new Set([dirname(process.execPath), "/usr/bin", "/bin"])].join(":");
    // Not on PATH, which runs store.
    const [CORDON, SDK] = ["bin/cordon", "dist/sdk/index.js"].map((path) => join(installation, path));
    this.env = { PATH, HOME: "/srv/home", CORDON_HOME: "/srv/state", CORDON, SDK };
  }

  /** Shell text in the project, which must succeed. */
  sh(script, env = {}) {
    const options = { env: { ...this.env, ...env }, encoding: "utf8", stdio: "pipe" };
    return execFileSync(
      "unshare",
      [...UNSHARE, this.root, "sh", "-ec", `cordon() { "$CORDON" "$@"; }\n${script}`],
      options,
    );
  }

  /** A module that has the SDK's `Sandbox` and `Snapshot`. */
  sdk(text, env = {}) {
    const PROGRAM = `const { Sandbox, Snapshot } = await import(process.env.SDK); ${text}`;
    return this.sh('node --input-type=module -e "$PROGRAM"', { ...env, PROGRAM });
  }

  /** Calls `use` with the URL of a server that has ~/server.yaml. */
  async whileServing(env, use) {
    const serve = [...UNSHARE, this.root, this.env.CORDON, "serve", "--config", "../server.yaml"];
    const server = spawn("unshare", serve, { env: { ...this.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    const closed = once(server, "close");
    let said = "";
    const listening = new Promise((resolve, reject) => {
      server.stderr.on("data", (chunk) => {
        said += chunk;
      });
      server.stdout.on("data", (chunk) => {
        said += chunk;
        const [, url] = /Listening on (\S+)\n/.exec(said) ?? [];
        if (url) resolve(url);
      });
      closed.then(() => reject(new Error(said)));
    });
    try {
      return await use(await listening);
    } finally {
      server.kill();
      await closed;
    }
  }

  read(path) {
    return readFileSync(join(this.root, path), "utf8");
  }

  /** A line of JSON for each file, since git would keep no modes, empty folders or inner repository. */
  pack(isKept, folder = "") {
    const paths = readdirSync(join(this.root, folder)).map((name) => join(folder, name));
    const lines = paths.filter(isKept).map((path) => {
      const stats = lstatSync(join(this.root, path));
      const line = (more) => `${JSON.stringify({ path, mode: (stats.mode & 0o777).toString(8), ...more })}\n`;
      if (stats.isDirectory()) return line({}) + this.pack(isKept, path);
      if (stats.isSymbolicLink()) return line({ link: readlinkSync(join(this.root, path)) });
      const bytes = readFileSync(join(this.root, path));
      const isText = !bytes.includes(0) && Buffer.from(bytes.toString()).equals(bytes);
      return line(isText ? { text: bytes.toString() } : { base64: bytes.toString("base64") });
    });
    return lines.join("");
  }

  unpack(lines) {
    for (const { path, mode, link, text, base64 } of lines
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))) {
      const target = join(this.root, path);
      if (link !== undefined) symlinkSync(link, target);
      else if ((text ?? base64) === undefined) mkdirSync(target);
      else writeFileSync(target, text ?? Buffer.from(base64, "base64"));
      if (link === undefined) chmodSync(target, Number.parseInt(mode, 8));
    }
    return this;
  }

  remove() {
    execFileSync("sh", ["-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', this.root]);
  }
}
