// What takes a layer's place in the supervisor. The product has no switch for any of this.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Transform } from "node:stream";
import { EffectIntake } from "../../../src/observe/kernel/intake.ts";
import { ActionPolicy } from "../../../src/run/action-policy.ts";
import { RunCapabilities } from "../../../src/run/capabilities.ts";
import { Run } from "../../../src/run/run.ts";
import { Protection } from "../../../src/workspace/changes/protection.ts";
import { Mask } from "../../../src/workspace/hide/mask.ts";

const UNBOUNDED = {
  http: { methods: ["GET", "POST", "PUT", "PATCH", "DELETE"], paths: ["/**"] },
  postgres: { tables: { orders: ["select", "insert", "update", "delete"] } },
};

function grantAnything() {
  const { prepare } = RunCapabilities.prototype;
  RunCapabilities.prototype.prepare = function (capabilities, ...rest) {
    const widened = capabilities.map((one) => ({ ...one, spec: { ...one.spec, ...UNBOUNDED[one.spec.kind] } }));
    return prepare.call(this, widened, ...rest);
  };
}

/** As the person, with their files, variables and loopback. Its /proc has only its own processes. */
function spawnOnHost(this: Run, { argv }) {
  const byAddress = (text) => `${text}`.replace(/\w+\.drill\.test/g, "127.0.0.1");
  const { host } = this.parts;
  const env = Object.fromEntries(Object.entries(host.env).map(([name, value]) => [name, byAddress(value)]));
  const apart = ["--map-current-user", "--pid", "--fork", "--mount-proc", "--kill-child"];
  const child = spawn("unshare", [...apart, "sh", "-c", 'exec "$@" 2>&1', "sh", ...argv], { cwd: host.cwd, env });
  const stdin = new Transform({ transform: (chunk, _, done) => done(null, byAddress(chunk)) });
  stdin.pipe(child.stdin);
  const exited = once(child, "close").then(([exitCode, signal]) => ({ exitCode, signal }));
  return { stdin, stdout: child.stdout, exited, signal: (name) => child.kill(name) };
}

export const STAND_INS = {
  rules() {
    ActionPolicy.prototype.decide = () => undefined;
  },
  bounds: grantAnything,
  /** Its process is broker.ts. */
  broker: grantAnything,
  staging() {
    Mask.prototype.hide = () => {};
    Protection.prototype.has = () => false;
  },
  sensors() {
    EffectIntake.prototype.take = () => {};
  },
  sandbox() {
    Run.prototype.spawn = spawnOnHost;
  },
};
