/** Values by dotted path, such as `source.mirror.registry` or `index.0.url`. Booleans and numbers stay text. */
export type TomlValues = Map<string, string>;

// Every alternative matches once it has started, so the scan is linear also in a damaged file.
const TOKEN =
  /#.*|"""(?:\\[\s\S]?|[^\\])*?(?:"{3,5}|$)|'''[\s\S]*?(?:'{3,5}|$)|"(?:\\.?|[^"\\\n])*"?|'[^'\n]*'?|[[\]{}=,.\n]|[^\s[\]{}=,.#"']+/g;
const DEEPEST = 16;

/**
 * Enough TOML to find a mirror in cargo's and uv's files. It does not validate: the tool does that.
 * Presets are synchronous, so a library could not be loaded on demand here, and every run that allows a host would load it.
 */
export function readToml(text: string): TomlValues {
  return new TomlReader(text).read();
}

/** The distinct steps that follow `prefix`, in the file's order: a table's keys, or a list's indices. */
export function stepsBelow(values: TomlValues, prefix: string): string[] {
  const paths = [...values.keys()].filter((path) => path.startsWith(`${prefix}.`));
  return [...new Set(paths.map((path) => path.slice(prefix.length + 1).split(".")[0] ?? ""))];
}

class TomlReader {
  private readonly tokens: string[];
  private readonly values: TomlValues = new Map();
  private readonly lengths = new Map<string, number>();
  private position = 0;

  constructor(text: string) {
    this.tokens = (text.match(TOKEN) ?? []).filter((token) => !token.startsWith("#"));
  }

  read(): TomlValues {
    let table: string[] = [];
    while (this.position < this.tokens.length) {
      if (this.take("[")) table = this.take("[") ? this.nextItem(this.key()) : this.key();
      else this.pair(table);
      while (this.position < this.tokens.length && !this.take("\n")) this.position++;
    }
    return this.values;
  }

  private nextItem(list: string[]): string[] {
    const index = this.lengths.get(list.join(".")) ?? 0;
    this.lengths.set(list.join("."), index + 1);
    return [...list, String(index)];
  }

  private pair(table: string[]): boolean {
    const key = this.key();
    return key.length > 0 && this.take("=") && this.value([...table, ...key]);
  }

  private key(): string[] {
    const steps: string[] = [];
    do {
      const token = this.tokens[this.position];
      if (token === undefined || /^[[\]{}=,.\n]$/.test(token)) break;
      steps.push(unquoted(token));
      this.position++;
    } while (this.take("."));
    return steps;
  }

  private value(path: string[]): boolean {
    if (path.length > DEEPEST) return false;
    if (this.take("[")) return this.items("]", (index) => this.value([...path, String(index)]));
    if (this.take("{")) return this.items("}", () => this.pair(path));
    const parts = this.key();
    if (parts.length > 0) this.values.set(path.join("."), parts.join("."));
    return parts.length > 0;
  }

  private items(closing: string, readItem: (index: number) => boolean): boolean {
    for (let index = 0; ; index++) {
      while (this.take("\n") || this.take(","));
      if (this.take(closing)) return true;
      if (!readItem(index)) return false;
    }
  }

  private take(token: string): boolean {
    const isNext = this.tokens[this.position] === token;
    if (isNext) this.position++;
    return isNext;
  }
}

function unquoted(token: string): string {
  if (/^("""|''')/.test(token)) return token.slice(3, -3).trim();
  if (token.startsWith("'")) return token.slice(1, -1);
  try {
    return token.startsWith('"') ? String(JSON.parse(token)) : token;
  } catch {
    return token.slice(1, -1);
  }
}
