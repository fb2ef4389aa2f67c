// How a source is fetched: by which command, and under which policy. The command writes a tar archive to its stdout.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { insideName, portOfUrl } from "../../core/host.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { PolicySource } from "../../policy/document.ts";
import { inlineSource } from "../../policy/inline.ts";
import type { PolicyRequest } from "../../policy/request.ts";
import type { Source } from "../driver.ts";
import { invalid } from "../errors.ts";

export type RemoteSource = Exclude<Source, { type: "snapshot" }>;

export interface Fetcher {
  policy: PolicyRequest;
  argv: string[];
  /** The URL can hold a login, so it stays out of the arguments, which are recorded. */
  env: Record<string, string>;
  /** For the record and for messages. */
  shown: string;
}

const CLONE = `set -e
mkdir /tmp/source; cd /tmp/source
{
  git -c safe.directory='*' clone -q --no-checkout $DEPTH -- "$SOURCE" .
  if [ -z "$REVISION" ]; then
    if git rev-parse -q --verify HEAD >/dev/null; then git checkout -q; fi
  elif ! git checkout -q "$REVISION" -- 2>/dev/null; then
    git fetch -q $DEPTH origin "$REVISION"
    git checkout -q FETCH_HEAD --
  fi
} >&2
exec tar -cf - .`;

const DOWNLOAD = `const { SOURCE, LOGIN } = process.env;
fetch(SOURCE, { headers: LOGIN ? { authorization: "Basic " + LOGIN } : {} })
  .then((answer) => {
    if (!answer.ok) throw new Error("The server answered " + answer.status + ".");
    return require("node:stream/promises").pipeline(answer.body, process.stdout);
  })
  .catch((error) => {
    console.error((error.cause ?? error).message);
    process.exit(1);
  });`;

/** Where these hosts send a download. */
const REDIRECTS: Record<string, string[]> = {
  "github.com": ["codeload.github.com", "release-assets.githubusercontent.com", "objects.githubusercontent.com"],
};

export function fetcherOf(
  source: RemoteSource,
  policy: PolicyRequest,
  host: HostContext,
  isConfined: boolean,
): Fetcher {
  const url = URL.canParse(source.url) ? new URL(source.url) : undefined;
  const git = source.type === "git" ? source : undefined;
  const env = {
    REVISION: git?.revision ?? "",
    DEPTH: git?.depth ? `--depth=${git.depth}` : "",
    GIT_TERMINAL_PROMPT: "0",
  };
  if (url?.protocol === "https:" || url?.protocol === "http:") {
    const { username, password, hostname, origin, pathname } = url;
    const login = username || password ? Buffer.from(unescaped(`${username}:${password}`)).toString("base64") : "";

    const allow = [`${insideName(hostname)}:${portOfUrl(url)}`, ...((!git && REDIRECTS[hostname]) || [])];
    const isText = policy.inline?.document.profile === "text";
    const header = {
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: `http.${origin}/.extraHeader`,
      GIT_CONFIG_VALUE_0: `Authorization: Basic ${login}`,
    };
    return {
      // The tools are the host's, since an image need have none.
      policy: {
        ...policy,
        image: "host",
        timeout: undefined,
        // A variable such as NODE_OPTIONS would run the caller's code on a system that it may not be offered.
        ...(isConfined && { env: [], inline: policy.inline && withoutVariables(policy.inline) }),
        ...(!isConfined && { allow, profile: isText ? "coding" : undefined }),
      },
      argv: git ? ["sh", "-c", CLONE] : ["node", "-e", DOWNLOAD],
      env: { ...env, SOURCE: origin + pathname + url.search, ...(login && (git ? header : { LOGIN: login })) },
      shown: origin + pathname,
    };
  }
  const isPath = url ? url.protocol === "file:" : !/^[^/]+:/.test(source.url);
  if (isConfined || !isPath)
    throw invalid("source.url", `This must be an http or https URL${isConfined ? "" : ", or a path"}.`);
  const path = url ? fileURLToPath(url) : resolve(host.cwd, source.url);
  if (!existsSync(path)) throw invalid("source.url", `There is nothing at ${path}.`);
  const isolation = policy.inline?.document.isolation;
  return {
    policy: { inline: inlineSource({ mounts: [path], isolation }, host.cwd) },
    argv: git ? ["sh", "-c", CLONE] : ["cat", path],
    env: { ...env, SOURCE: `file://${path}` },
    shown: path,
  };
}

function withoutVariables(source: PolicySource): PolicySource {
  return { ...source, document: { ...source.document, env: undefined } };
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
