import { type ConfigEntry, formatConfig, parseConfig } from "../git/config.ts";

// Each function returns its text unchanged if there is nothing to take out.

const URL_LOGIN = /\b(?:(https?:\/\/)[^\s/"']+|([a-z][a-z+]{1,15}:\/\/)[^\s/:"']*:[^\s/"']+)@/gi;
const TOKEN_LINE = /(_authtoken|_auth|_password|npmauthtoken|npmauthident|(^|[\s:])key(\[\])?)["']?[\s=:]/i;
const ONLY_A_VARIABLE = /^\s*[^\s=]+\s*[=:]\s*["']?\$\{\w+(\?|:?-)?\}["']?\s*$/;
const SECRET_SETTING =
  /^credential\.|\.(extraheader|cookiefile|sslkey|askpass|[\w-]*(token|password|passwd|secret|apikey|api-key)|[\w-]*pass)$/;
/** Signing needs a key that the sandbox does not have, so every commit would fail. */
const SIGNING_SETTING = /^(commit|tag|push)\.gpgsign$|^tag\.forcesignannotated$/;

export function withoutUrlLogins(text: string): string {
  return text.includes("@") ? text.replace(URL_LOGIN, "$1$2") : text;
}

/** For `.npmrc`, `.yarnrc` and `.yarnrc.yml`. */
export function withoutRegistryTokens(text: string): string {
  const kept: string[] = [];
  let droppedIndent = Number.POSITIVE_INFINITY;
  for (const line of text.split(/(?<=\n|\r(?!\n))/)) {
    const indent = line.length - line.trimStart().length;
    // In YAML a value can go on in the deeper lines below its key.
    if (indent > droppedIndent) continue;
    droppedIndent = Number.POSITIVE_INFINITY;
    if (TOKEN_LINE.test(line) && !ONLY_A_VARIABLE.test(line)) droppedIndent = indent;
    else kept.push(withoutUrlLogins(line));
  }
  return kept.join("");
}

export function withoutGitCredentials(text: string): string {
  const entries = parseConfig(text);
  const kept = entries
    .filter(({ name }) => !SECRET_SETTING.test(name) && !SIGNING_SETTING.test(name) && withoutUrlLogins(name) === name)
    .map(({ name, value }): ConfigEntry => ({ name, value: withoutUrlLogins(value) }));
  const isSame = kept.length === entries.length && kept.every(({ value }, index) => value === entries[index]?.value);
  // An old token often stays behind in a comment.
  const hasRemnant = withoutUrlLogins(text) !== text || /[#;].*(extraheader|token|password)/i.test(text);
  return isSame && !hasRemnant ? text : formatConfig(kept);
}
