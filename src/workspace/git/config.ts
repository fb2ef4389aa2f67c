import { readRegularFile } from "../paths.ts";

export interface ConfigEntry {
  /** `section.key` or `section.subsection.key`. Only the subsection keeps its case. */
  name: string;
  value: string;
}

const HEADER = /\[([\w.-]+)(?:[ \t]+"((?:\\.|[^"\\\n])*)")?\]/y;
const KEY = /([A-Za-z][\w-]*)[ \t]*(=?)/y;
const ESCAPES: Record<string, string> = { n: "\n", t: "\t", b: "\b", "\n": "" };

/** Reads git's configuration syntax. A line that cannot be read is left out. */
export function parseConfig(source: string): ConfigEntry[] {
  const text = source.replace(/^(\ufeff|\xef\xbb\xbf)/, "").replaceAll("\r\n", "\n");
  const entries: ConfigEntry[] = [];
  let section = "";
  for (let at = 0; at < text.length; ) {
    if (" \t\n".includes(text.charAt(at))) {
      at++;
      continue;
    }
    HEADER.lastIndex = KEY.lastIndex = at;
    const header = HEADER.exec(text);
    const key = header ? null : KEY.exec(text);
    if (header) {
      const subsection = header[2] === undefined ? "" : `.${header[2].replace(/\\(.)/g, "$1")}`;
      section = header[1]?.toLowerCase() + subsection;
      at = HEADER.lastIndex;
    } else if (key) {
      const { value, end } = readValue(text, KEY.lastIndex);
      if (section) entries.push({ name: `${section}.${key[1]?.toLowerCase()}`, value: key[2] ? value : "true" });
      at = end;
    } else {
      at = lineEnd(text, at);
    }
  }
  return entries;
}

export function readConfig(path: string): ConfigEntry[] {
  return parseConfig(readRegularFile(path) ?? "");
}

export function configValue(entries: readonly ConfigEntry[], name: string): string | undefined {
  return entries.findLast((entry) => entry.name === name)?.value;
}

export function formatConfig(entries: readonly ConfigEntry[]): string {
  let text = "";
  let open = "";
  for (const { name, value } of entries) {
    const [first, last] = [name.indexOf("."), name.lastIndexOf(".")];
    const subsection = first === last ? "" : ` ${quoted(name.slice(first + 1, last))}`;
    const header = `[${name.slice(0, first)}${subsection}]\n`;
    if (header !== open) text += header;
    open = header;
    text += `\t${name.slice(last + 1)} = ${/^[\w@:/.+*~-]+( [\w@:/.+*~-]+)*$/.test(value) ? value : quoted(value)}\n`;
  }
  return text;
}

function quoted(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

function lineEnd(text: string, from: number): number {
  const end = text.indexOf("\n", from);
  return end < 0 ? text.length : end;
}

function readValue(text: string, from: number): { value: string; end: number } {
  let value = "";
  let spaces = "";
  let inQuotes = false;
  let at = from;
  for (; at < text.length && text[at] !== "\n"; at++) {
    const character = text.charAt(at);
    if (!inQuotes && "#;".includes(character)) break;
    if (!inQuotes && " \t".includes(character)) {
      if (value) spaces += character;
      continue;
    }
    value += spaces;
    spaces = "";
    if (character === '"') inQuotes = !inQuotes;
    else if (character === "\\") value += ESCAPES[text.charAt(++at)] ?? text.charAt(at);
    else value += character;
  }
  return { value, end: lineEnd(text, at) };
}
