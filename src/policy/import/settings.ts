import * as z from "zod";
import { decodePolicy } from "../decode.ts";
import { keyName, placeOf } from "../document.ts";
import { at, placed, refusal } from "../problems.ts";
import { readYaml } from "../yaml-tree.ts";
import type { Finding } from "./findings.ts";

const strings = z.array(z.string().min(1));
const settingsSchema = z.looseObject({
  network: z.looseObject({ allowedDomains: strings, deniedDomains: strings }),
  filesystem: z.looseObject({ denyRead: strings, allowWrite: strings, denyWrite: strings }),
});

/** The settings file of @anthropic-ai/sandbox-runtime. */
export type Settings = z.infer<typeof settingsSchema>;

const CARRIED = /^(network|filesystem|network\.(allowed|denied)Domains|filesystem\.(denyRead|allowWrite|denyWrite))$/;

/** Each of these does nothing while it is false or empty. */
const OTHERS: [keys: RegExp, effect: Finding["effect"], reason: string][] = [
  [
    /^network\.allow(UnixSockets|AllUnixSockets|MachLookup)$/,
    "narrower",
    "No socket or service of the host is reachable. Sockets made inside work.",
  ],
  [
    /^network\.allowLocalBinding$/,
    "narrower",
    "A server inside can listen, but the host reaches it only through network.publish.",
  ],
  [
    /^network\.((http|socks)ProxyPort|mitmProxy|parentProxy)$/,
    "wider",
    "Traffic does not pass that proxy, so its filtering is lost. See network.proxy.",
  ],
  [
    /^filesystem\.allowGitConfig$/,
    "narrower",
    "Git's configuration can be changed inside, but is never applied to the project.",
  ],
  [
    /^filesystem\.allowRead$/,
    "narrower",
    "Nothing is taken back from denyRead. List paths outside the project under mounts.",
  ],
  [
    /^credentials$/,
    "wider",
    "Its files are not hidden: list those in the project under workspace.hide. No variable is passed in unless pass_env names it.",
  ],
  [
    /^(enableWeaker(NestedSandbox|NetworkIsolation)|allowAppleEvents|filesystem\.disabled)$/,
    "narrower",
    "Cordon has no such exception.",
  ],
  [
    /^(ignoreViolations|network\.deniedDomainReasons)$/,
    "none",
    "It changes only messages. Cordon records every denial.",
  ],
  [
    /^(allowPty|ripgrep|mandatoryDenySearchDepth|seccomp|(bwrap|socat|javaAgentJar)Path|network\.httpProxyDualStack|\$schema)$/,
    "none",
    "It concerns only how that tool works.",
  ],
];

export function readSettings(content: Buffer, path: string): Settings {
  const text = at(path, () => decodePolicy(content));
  if (text.trim() === "") throw refusal(`${path} is empty.`, "Name a settings file of @anthropic-ai/sandbox-runtime.");
  // JSON is YAML, and this reader knows lines and refuses a repeated key.
  const { value, lines } = readYaml(text, path);
  const result = settingsSchema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw placed(
    placeOf({ path, lines }, keyName(issue?.path ?? [])),
    refusal(
      `${issue?.message}.`,
      "Name a settings file of @anthropic-ai/sandbox-runtime, which has the lists network.allowedDomains and deniedDomains, and filesystem.denyRead, allowWrite and denyWrite.",
    ),
  );
}

/** One finding for each setting that has no counterpart. An unknown one may have forbidden something. */
export function otherSettings(settings: Settings): Finding[] {
  const within = (parent: "network" | "filesystem"): [string, unknown][] =>
    Object.entries(settings[parent]).map(([key, value]) => [`${parent}.${key}`, value]);
  return [...within("network"), ...within("filesystem"), ...Object.entries(settings)].flatMap(
    ([setting, value]): Finding[] => {
      if (CARRIED.test(setting)) return [];
      const known = OTHERS.find(([keys]) => keys.test(setting));
      if (!known)
        return [
          {
            setting,
            effect: "wider",
            reason: "Cordon does not know this setting. Whatever it forbade is not forbidden.",
          },
        ];
      return /^(false|\[\]|\{\})$/.test(JSON.stringify(value)) ? [] : [{ setting, effect: known[1], reason: known[2] }];
    },
  );
}
