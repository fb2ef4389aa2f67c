import type { HostContext } from "../../core/host-context.ts";
import { Mirrors } from "./mirrors.ts";
import type { Opened } from "./preset.ts";

const PUBLIC_HOST = "github.com";
/** The API, archives, single files and release downloads. */
const PUBLIC_SERVICES = [
  "api.github.com",
  "codeload.github.com",
  "raw.githubusercontent.com",
  "objects.githubusercontent.com",
  "release-assets.githubusercontent.com",
];

/** Opens GitHub for reading, and the server that GH_HOST names. A fetch is a POST, and so is a push, to another path. */
export function githubPreset(rule: string, _projectRoot: string, host: HostContext): Opened {
  const mirrors = new Mirrors(rule, host);
  const rewrites = [...new Set([PUBLIC_HOST, host.env.GH_HOST || PUBLIC_HOST])].map((name) => {
    const server = mirrors.open(`https://${name}/`, "GH_HOST");
    mirrors.allowQueries(server, ["/*/*/git-upload-pack"]);
    // No SSH key is inside.
    return `[url "${server.url}"]\n\tinsteadOf = git@${server.host}:\n\tinsteadOf = ssh://git@${server.host}/\n`;
  });
  for (const name of PUBLIC_SERVICES) mirrors.open(`https://${name}/`);
  return { rules: mirrors.rules, tools: { env: {}, homeFiles: { ".config/git/config": rewrites.join("") } } };
}
