// Proxies go too: the sandbox's network needs none, and could not reach one.
const SECRET_SETTING = /auth(?!or\b|or[-.])|token|passw|passphrase|secret|credential|key|header|cookie|otp|proxy/i;
const URL_USER = /(\w:\/\/)[^\s/]*@/g;
const URL_QUERY = /(\w:\/\/[^\s?"<]{0,2048})\?[^\s"<]*/g;

function withoutUrlSecrets(text: string): string {
  return text.replace(URL_USER, "$1").replace(URL_QUERY, "$1");
}

/** An npmrc, gitconfig or pip.conf without comments, secret settings, and the user and query parts of URLs. */
export function redactSettings(text: string): string {
  const kept: string[] = [];
  let inSecretSection = false;
  let inSecretValue = false;
  let continued = false;
  for (const line of text.split(/\r\n|\r|\n/)) {
    const content = line.trim();
    if (!continued && /^([#;]|$)/.test(content)) continue;
    if (!continued && content.startsWith("[")) {
      // Git allows a setting on the line of its section.
      inSecretValue = SECRET_SETTING.test(content.slice(content.indexOf("]")).split("=")[0] ?? "");
      inSecretSection = inSecretValue || /^\[\s*(credential|sendemail)/i.test(content);
    } else if (!continued && (/^\S/.test(line) || /^[\w.-]+\s*=/.test(content))) {
      inSecretValue = SECRET_SETTING.test(content.split("=")[0] ?? "");
    } else if (!continued) {
      // An indented line is more of the value above in pip.conf, and a setting of its own in an npmrc.
      inSecretValue ||= content.includes("=") && SECRET_SETTING.test(content.split("=")[0] ?? "");
    }
    continued = line.endsWith("\\");
    if (!inSecretSection && !inSecretValue) kept.push(`${withoutUrlSecrets(line)}\n`);
  }
  return kept.join("");
}

/** Maven's settings without the elements that can hold a password. */
export function redactMavenSettings(text: string): string {
  const withoutComments = text.replace(/<!--[\s\S]*?(-->|$)/g, "");
  return withoutUrlSecrets(
    withoutComments.replace(/<(servers|proxies|properties)(\s[^>]*)?(?<!\/)>[\s\S]*?(<\/\1\s*>|$)/g, ""),
  );
}

/** Only the `[tools]` table of mise's configuration: `[env]` is where people keep tokens. */
export function miseTools(text: string): string {
  const tables = text.split(/^(?=[ \t]*\[)/m);
  return withoutUrlSecrets(tables.filter((table) => /^\s*\[tools[\].]/.test(table)).join(""));
}
