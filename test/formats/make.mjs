// Has this build write what a user would store, and keeps it in stored/VERSION. Run it once for each release that
// changes a format, after a build: scripts/offline node test/formats/make.mjs
// The signing key, the tokens and the certificate in it are made here, and guard nothing.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/steps.mjs";
import { postgresProgram, startPostgres } from "../servers/postgres.mjs";
import { Place } from "./place.mjs";

const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const FOLDER = join(import.meta.dirname, "stored", version);
const LEFT_OUT = /^state\/(.*\/)?(cache|policy-cache)$|^replica$|\/\.git\/hooks$/;

const PROJECT_POLICY = `mounts: [~/tools]
network: { allow: [api.example.com] }
mcp: { shell: { command: [sh, /srv/home/tools/mcp-shell.sh], tools: [run] } }
rules: [{ name: no-id, on: exec, when: "action.program == 'id'", then: deny }]
`;
const JOB = `echo second >> edited.txt; rm deleted.txt; git commit -qm 'From the sandbox' edited.txt deleted.txt
printf '#!/bin/sh\\n' > tool; chmod +x tool; ln -s edited.txt link; printf '\\0\\377' > bytes; echo kept > ~/note
id; curl -s http://unlisted.test/ > /dev/null`;

function writeHome(place) {
  const home = join(place.root, "home");
  mkdirSync(join(home, "app"), { recursive: true });
  cpSync(join(import.meta.dirname, "written"), home, { recursive: true });
  cpSync(join(ROOT, "agents/opencode.yaml"), join(home, ".config/cordon/agents/mine.yaml"));
  cpSync(join(ROOT, "test/servers/mcp-shell.sh"), join(home, "tools/mcp-shell.sh"));
  writeFileSync(join(home, "app/cordon.yaml"), PROJECT_POLICY);
  place.sh(`git config --global user.name 'Test User'; git config --global user.email user@example.com
    mkdir ~/data; touch ~/data/vmlinuz; echo '{"billing": "made-up"}' > ~/tokens.json
    openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -days 36500 -subj /CN=test -out ~/ca.pem
    for name in edited deleted undone; do echo first > $name.txt; done; printf Runs. > description
    git init -qb main; git add -A; git commit -qm First; echo KEY=made-up > .env`);
}

function useTheCommand(place) {
  place.sh(
    `cordon trust
    cordon run --name earlier --apply -- sh -c 'echo applied > undone.txt'
    cordon run --name job -- sh -c "$JOB"
    cordon diff job > ~/changes.patch; cordon receipt job > ~/receipt.json
    cordon doctor | grep -o 'ed25519:[^ ]*' > ~/signer.pub
    cordon mcp tools; printf 'Runs anything.' > description; cordon mcp tools || true; git checkout description
    cordon policy show --policy ~/every-key.yaml --json > ~/every-key.json`,
    { JOB },
  );
  place.sdk(`const sandbox = await Sandbox.create();
    await sandbox.runCommand("sh", ["-c", "echo in the snapshot > saved.txt"]);
    await sandbox.snapshot();
    await sandbox.stop();`);
}

function useAServer(place, name, env) {
  const token = place.sh(
    `cordon token create tester --role run --role audit --expires never --config ../server.yaml | tee ~/${name}`,
    env,
  );
  // The large files in HOME hold this machine's roots for TLS.
  const program = `const sandbox = await Sandbox.create({ name: "served", project: "app" });
    await sandbox.runCommand("sh", ["-c", "echo through the server > served.txt; find ~ -type f -size +16k -delete"]);
    await sandbox.stop();`;
  return place.whileServing(env, (url) => place.sdk(program, { CORDON_URL: url, CORDON_TOKEN: token.trim() }));
}

if (existsSync(FOLDER)) throw new Error(`${FOLDER} exists. What a release has stored is never made again.`);
const place = new Place(ROOT);
const postgres = await startPostgres({ host: "127.0.0.1", setup: "select" });
try {
  writeHome(place);
  useTheCommand(place);
  await useAServer(place, "files.token", {});
  await useAServer(place, "postgres.token", { CORDON_HOME: "/srv/replica", CORDON_DATABASE_URL: postgres.url });
  const dump = execFileSync(postgresProgram("pg_dump"), ["--no-owner", postgres.url], { encoding: "utf8" });
  const files = place.pack((path) => !LEFT_OUT.test(path));
  if (files.includes(ROOT) || (files + dump).length > 500_000) throw new Error("It holds something of this machine.");
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, "files.jsonl"), files);
  writeFileSync(join(FOLDER, "postgres.sql"), dump.replace(/^(--|\\(un)?restrict ).*\n|^\n/gm, ""));
} finally {
  await postgres.stop();
  place.remove();
}
