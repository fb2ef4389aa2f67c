/** One source of apt's: its fields as the `.sources` format names them, in lower case. */
export type AptSource = Map<string, string>;

const OPTION_FIELDS = new Map([
  ["arch", "architectures"],
  ["lang", "languages"],
  ["target", "targets"],
]);

/** Reads lines such as `deb [signed-by=FILE] URI SUITE COMPONENT…`. */
export function readSourceLines(text: string): AptSource[] {
  return text.split("\n").flatMap((line) => {
    const content = line.replace(/#.*/s, "").trim();
    const [, type, options = "", rest = ""] = /^(deb|deb-src)\s+(?:\[([^\]]*)\])?(.*)$/s.exec(content) ?? [];
    const [uri, suite, ...components] = rest.trim().split(/\s+/);
    if (!type || !uri || !suite) return [];
    const source: AptSource = new Map();
    for (const [, name = "", value = ""] of options.matchAll(/(?:^|\s)([\w-]+)=(\S*)/g)) {
      source.set(OPTION_FIELDS.get(name) ?? name, value.replaceAll(",", " "));
    }
    return [source.set("types", type).set("uris", uri).set("suites", suite).set("components", components.join(" "))];
  });
}

/** Reads paragraphs of `Field: value` lines. A value keeps its continuation lines, as an embedded key needs. */
export function readSourceParagraphs(text: string): AptSource[] {
  const sources: AptSource[] = [new Map()];
  let field = "";
  for (const line of text.split(/\r?\n/).filter((candidate) => !candidate.startsWith("#"))) {
    const source = sources.at(-1) as AptSource;
    if (line.trim() === "") sources.push(new Map());
    else if (/^\s/.test(line)) source.set(field, `${source.get(field) ?? ""}\n${line}`);
    else {
      const colon = line.indexOf(":");
      field = line.slice(0, Math.max(colon, 0)).trim().toLowerCase();
      source.set(field, line.slice(colon + 1).trim());
    }
  }
  return sources.filter(
    (source) => source.has("uris") && !/^(no|false|off|0|disable|without)$/i.test(source.get("enabled") ?? ""),
  );
}

export function formatSources(sources: AptSource[]): string {
  const paragraph = (source: AptSource): string =>
    [...source].map(([field, value]) => (field && value ? `${field}: ${value}\n` : "")).join("");
  return sources.map(paragraph).join("\n");
}
