import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { CordonError } from "../../../core/errors.ts";
import { expandHome } from "../../../core/files.ts";
import type { HostContext } from "../../../core/host-context.ts";
import { readSettingsFile } from "../settings-file.ts";

export type Settings = Map<string, string>;

/** A profile's settings in each of the two shared files. */
export interface Profile {
  credentials: Settings;
  config: Settings;
}

export async function readProfile(name: string, host: HostContext): Promise<Profile> {
  const locate = (variable: string, file: string): string => {
    const path = host.env[variable] || `~/.aws/${file}`;
    return resolve(host.cwd, expandHome(path, host.home));
  };
  const paths = [locate("AWS_SHARED_CREDENTIALS_FILE", "credentials"), locate("AWS_CONFIG_FILE", "config")];
  const [credentialsFile, configFile] = await Promise.all(
    paths.map(async (path) => parseIni(existsSync(path) ? await readSettingsFile(path, "The AWS file") : "")),
  );
  const credentials = credentialsFile?.get(name);
  const config = configFile?.get(`profile ${name}`) ?? (name === "default" ? configFile?.get(name) : undefined);
  if (!credentials && !config) throw new CordonError(`The AWS profile ${name} is not in ${paths.join(" or ")}.`);
  return { credentials: credentials ?? new Map(), config: config ?? new Map() };
}

/** By section. Lines indented below a key, such as the settings under `s3 =`, are left out. */
export function parseIni(text: string): Map<string, Settings> {
  const sections = new Map<string, Settings>();
  let settings: Settings | undefined;
  let keyIndent = Infinity;
  for (const raw of text.split("\n")) {
    const line = raw.trim();
    const indent = raw.length - raw.trimStart().length;
    if (line === "" || /^[#;]/.test(line) || indent > keyIndent) continue;
    const header = /^\[([^\]]*)\]/.exec(line)?.[1];
    const split = line.search(/[=:]/);
    if (header !== undefined) {
      const name = header.trim().replace(/^profile\s+(["']?)(.*)\1$/, "profile $2");
      settings = sections.get(name) ?? new Map();
      sections.set(name, settings);
      keyIndent = Infinity;
    } else if (split > 0) {
      settings?.set(line.slice(0, split).trim().toLowerCase(), line.slice(split + 1).trim());
      keyIndent = indent;
    }
  }
  return sections;
}

/** Splits `credential_process` as the AWS command does: by quotes and backslashes, with nothing expanded. */
export function splitCommand(text: string): string[] | undefined {
  const part = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\])|\s+/y;
  const words: string[] = [];
  let isInWord = false;
  while (part.lastIndex < text.length) {
    const match = part.exec(text);
    if (!match) return undefined;
    const piece = match[1] ?? match[2]?.replace(/\\(["\\])/g, "$1") ?? match[3] ?? match[4];
    if (piece !== undefined) words.push((isInWord ? words.pop() : "") + piece);
    isInWord = piece !== undefined;
  }
  return words.length > 0 ? words : undefined;
}
