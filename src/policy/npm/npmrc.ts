/** npm's settings by name. A value is a list, because `key[]=` lines add up. */
export type NpmSettings = Map<string, string[]>;

type Environment = Record<string, string | undefined>;

/** Reads the top-level keys of an `.npmrc` as npm does, with `${NAME}` expanded. */
export function parseNpmrc(text: string, env: Environment): NpmSettings {
  const settings: NpmSettings = new Map();
  const lists = new Set<string>();
  for (const line of text.split(/[\r\n]+/)) {
    // Every key from here on belongs to some section, and npm looks in none.
    if (/^\[[^\]]*\]\s*$/.test(line)) break;
    const equals = line.indexOf("=");
    const written = expand(unquote(equals < 0 ? line : line.slice(0, equals)), env);
    if (written === "") continue;
    const key = written.replace(/\[\]$/, "");
    const value = equals < 0 ? "true" : expand(unquote(line.slice(equals + 1)).trim(), env);
    if (key !== written) lists.add(key);
    const values = (lists.has(key) && settings.get(key)) || [];
    values.push(value);
    settings.set(key, values);
  }
  return settings;
}

/** The `npm_config_*` variables, in either case. Of two spellings of one key, the later wins. */
export function settingsFromEnvironment(env: Environment): NpmSettings {
  const settings: NpmSettings = new Map();
  for (const [name, value] of Object.entries(env)) {
    if (value && /^npm_config_/i.test(name)) {
      settings.set(environmentKey(name.slice("npm_config_".length)), [expand(value.trim(), env)]);
    }
  }
  return settings;
}

/** The key that a name becomes on its way through a variable. */
export function environmentKey(name: string): string {
  return name.startsWith("//")
    ? name
    : name.slice(0, 1).toLowerCase() + name.slice(1).replaceAll("_", "-").toLowerCase();
}

function unquote(written: string): string {
  const text = written.trim();
  const quote = text[0];
  if ((quote === '"' || quote === "'") && text.endsWith(quote)) {
    const json = quote === '"' ? text : text.slice(1, -1);
    try {
      return String(JSON.parse(json));
    } catch {
      return json;
    }
  }
  return text.replace(/\\([\\;#])|[;#].*/gs, "$1").trim();
}

/** An unset variable stays as it was written, unless it is `${NAME?}`. A backslash escapes the next character. */
function expand(text: string, env: Environment): string {
  if (!text.includes("${")) return text;
  return text.replace(
    /\\([\\$])|\$\{([^${}?]+)(\?)?\}/g,
    (written, escaped?: string, name?: string, optional?: string) => {
      if (name === undefined) return escaped ?? written;
      return (Object.hasOwn(env, name) ? env[name] : undefined) ?? (optional ? "" : written);
    },
  );
}
