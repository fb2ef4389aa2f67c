// How long `cordon run -- true` takes, from start to exit, beside Node's own start and the other sandboxes.
import { execFileSync, spawnSync } from "node:child_process";
import { chownSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { report } from "./figures.mjs";
import { underBubblewrap, underPeer } from "./other-sandboxes.mjs";
import { CORDON, env, newProject, scratch, timeInTurns } from "./support.mjs";

const [FOLDERS, FILES_EACH] = [2500, 20];
const [ROUNDS, ROUNDS_WITH_PEER] = [61, 15];
const NOBODY = 65_534;
const TOKEN = "a-made-up-token";

const project = newProject("empty");
const inProject = (argv, more) => ({ argv, cwd: project, env: more });
const node = inProject([process.execPath, "-e", "0"]);
const cordon = (...flags) => inProject([process.execPath, CORDON, "run", ...flags, "--", "true"]);

function cordonWith(name, policy) {
  writeFileSync(join(scratch, name), JSON.stringify(policy));
  return cordon("--policy", join(scratch, name));
}

const withPolicy = cordonWith("policy.json", { network: { allow: ["example.com"] }, limits: { time: "10m" } });

/** The medians, under the commands' own keys. */
function timeEach(commands, rounds, warmUps) {
  const times = timeInTurns(Object.values(commands), rounds, warmUps);
  return Object.fromEntries(Object.keys(commands).map((name, index) => [name, times[index]]));
}

function largeProject() {
  const large = newProject("large");
  for (let index = 0; index < FOLDERS; index++) {
    const folder = join(large, `package-${index % 50}`, index < 50 ? "" : `module-${index}`);
    mkdirSync(folder, { recursive: true });
    for (let file = 0; file < FILES_EACH; file++) writeFileSync(join(folder, `file-${file}.js`), "");
  }
  // Or the disk would still be busy with these during the rounds.
  execFileSync("sync", ["--file-system", large]);
  return large;
}

function reportAgainstNode(times, who = "") {
  const goal = { against: times.node, unit: "ms", atMost: 2.5 };
  report(`\`cordon run -- true\`${who}, against \`node -e 0\``, times.plain, goal);
  report(`With a policy file${who}, against \`node -e 0\``, times.withPolicy, goal);
}

function besideNode() {
  const bubblewrap = inProject(underBubblewrap(project, ["true"]));
  const large = { ...cordon(), cwd: largeProject() };
  const times = timeEach(
    { process: inProject(["true"]), bubblewrap, node, plain: cordon(), withPolicy, large },
    ROUNDS,
  );
  report("A plain process, `true`, against `node -e 0`", times.process, { against: times.node, unit: "ms" });
  report("bubblewrap, against `node -e 0`", times.bubblewrap, { against: times.node, unit: "ms" });
  reportAgainstNode(times);
  report("In 50,000 files and 2,500 folders, against an empty project", times.large, {
    against: times.plain,
    unit: "ms",
    atMost: 1.25,
  });
}

/** Like Cordon, the peer makes an authority for each run. It can also be given one. */
function savedAuthority() {
  const [caKeyPath, caCertPath] = [join(scratch, "authority.key"), join(scratch, "authority.crt")];
  const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=bench".split(" ");
  execFileSync("openssl", [...request, "-keyout", caKeyPath, "-out", caCertPath], { stdio: "ignore" });
  return { caKeyPath, caCertPath };
}

/** With TLS, each keeps one token out of the sandbox, to add it to the requests for one host. */
function besidePeer() {
  const api = { kind: "http", url: "https://api.test", credential: { env: "API_TOKEN" } };
  const holdingToken = (command) => ({ ...command, env: { API_TOKEN: TOKEN } });
  const credentials = { envVars: [{ name: "API_TOKEN", mode: "mask" }] };
  const peerWithTls = (tlsTerminate) =>
    holdingToken(
      inProject(underPeer(project, ["true"], { allow: ["api.test"], network: { tlsTerminate }, credentials })),
    );
  const commands = {
    node,
    peer: inProject(underPeer(project, ["true"])),
    plain: cordon(),
    peerWithTls: peerWithTls({}),
    withCapability: holdingToken(cordonWith("capability.json", { capabilities: { api } })),
    peerWithAuthority: peerWithTls(savedAuthority()),
  };
  const times = timeEach(commands, ROUNDS_WITH_PEER, 2);
  const compare = (name, time, against, atLeast) => report(name, time, { against, unit: "ms", atLeast });
  compare("The peer's `srt`, against `node -e 0`", times.peer, times.node);
  compare("The peer, against `cordon run -- true`", times.peer, times.plain, 3);
  compare("With a capability and opened TLS, against a plain run", times.withCapability, times.plain);
  compare("The peer with TLS termination, against that", times.peerWithTls, times.withCapability, 3);
  compare("The same if the peer is given a ready authority", times.peerWithAuthority, times.withCapability);
}

/** This file again, as nobody, who gets the seccomp sensor and no cgroup. */
function asOrdinaryUser() {
  const home = mkdtempSync(join(tmpdir(), "cordon-bench-home-"));
  chownSync(home, NOBODY, NOBODY);
  const options = { uid: NOBODY, gid: NOBODY, cwd: home, env: { PATH: env.PATH, HOME: home }, encoding: "utf8" };
  try {
    if (spawnSync(process.execPath, ["--check", import.meta.filename], options).status !== 0) {
      console.log("An ordinary user's start is left out: nobody but root can reach this checkout, or this Node.");
      return;
    }
    const times = execFileSync(process.execPath, [import.meta.filename, "--times-only"], options);
    reportAgainstNode(JSON.parse(times), " as an ordinary user");
  } finally {
    rmSync(home, { recursive: true });
  }
}

if (process.argv.includes("--times-only")) {
  console.log(JSON.stringify(timeEach({ node, plain: cordon(), withPolicy }, ROUNDS)));
} else {
  besideNode();
  if (process.getuid() === 0) asOrdinaryUser();
  besidePeer();
}
