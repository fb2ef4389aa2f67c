import { dirname, join } from "node:path";
import type { HostContext } from "../../core/host-context.ts";
import { OwnFiles } from "../own-files.ts";
import { refusal } from "../problems.ts";
import { rootsOfSetting } from "../upstream/roots.ts";
import { Mirrors } from "./mirrors.ts";
import type { Opened } from "./preset.ts";
import { readToml, stepsBelow, type TomlValues } from "./toml.ts";

const CRATES_IO = "crates-io";
const SPARSE = "sparse+";

/** Opens crates.io or what replaces it, and the other registries of the person's cargo configuration. */
export function cratesPreset(rule: string, projectRoot: string, host: HostContext): Opened {
  const files = new OwnFiles(projectRoot, host);
  const config = cargoConfig(files, projectRoot, host);
  const mirrors = new Mirrors(rule, host);
  const lines: string[] = [];
  const notes: string[] = [];
  const follow = (table: string, key: string, index: string): boolean => {
    if (!/^(sparse\+)?https?:/i.test(index)) return false;
    lines.push(`[${table}]`, `${key} = ${JSON.stringify(openIndex(mirrors, index, `cargo's ${table}.${key}`))}`);
    return true;
  };

  for (const name of stepsBelow(config, "registries").filter((step) => /^[\w-]+$/.test(step))) {
    const index = config.get(`registries.${name}.index`);
    if (index && !follow(`registries.${name}`, "index", index))
      notes.push(`cargo's registry ${name} is not served over HTTP, so it is not opened.`);
  }
  const name = replacementOf(config);
  if (name === CRATES_IO) {
    mirrors.open("https://index.crates.io/");
    mirrors.open("https://static.crates.io/");
  } else if (
    follow(
      "source.mirror",
      "registry",
      config.get(`source.${name}.registry`) ?? config.get(`registries.${name}.index`) ?? "",
    )
  ) {
    const isRegistry = !config.has(`source.${name}.registry`);
    // cargo refuses two sources with one URL.
    if (isRegistry) lines.length -= 2;
    lines.push(`[source.${CRATES_IO}]`, `replace-with = ${JSON.stringify(isRegistry ? name : "mirror")}`);
  } else {
    throw refusal(
      `cargo's source "${name}" replaces crates.io, but is not a registry served over HTTP.`,
      "Leave out the crates preset, or allow index.crates.io and static.crates.io.",
    );
  }
  return {
    rules: mirrors.rules,
    tools: { env: {}, homeFiles: lines.length > 0 ? { ".cargo/config.toml": `${lines.join("\n")}\n` } : {} },
    roots: rootsOfSetting("cargo's http.cainfo", host.env.CARGO_HTTP_CAINFO || config.get("http.cainfo"), files),
    notes: [...notes, ...mirrors.notes],
  };
}

/** Returns the index as the inside spells it. */
function openIndex(mirrors: Mirrors, index: string, setting: string): string {
  const prefix = index.startsWith(SPARSE) ? SPARSE : "";
  const mirror = mirrors.parse(index.slice(prefix.length), setting);
  // Only the index knows where its crates are. Repository managers keep them beside a folder named index.
  mirrors.allowReading(mirror, mirror.path.replace(/\/index$/, ""));
  if (!prefix) mirrors.allowQueries(mirror, ["/git-upload-pack"]);
  return prefix + mirror.url;
}

/** CARGO_HOME's file, then those of the folders above the project, then variables. Later ones win. */
function cargoConfig(files: OwnFiles, projectRoot: string, { env, home }: HostContext): TomlValues {
  const folders: string[] = [];
  for (let folder = projectRoot; folder !== "/"; folder = dirname(folder))
    folders.unshift(join(dirname(folder), ".cargo"));
  const inFiles = [env.CARGO_HOME || join(home, ".cargo"), ...folders].flatMap((folder) => [
    ...readToml(files.read(join(folder, "config")) ?? files.read(join(folder, "config.toml")) ?? ""),
  ]);
  const config: TomlValues = new Map(inFiles);
  for (const [variable, value] of Object.entries(env)) {
    const spelled = /^CARGO_REGISTRIES_(\w+)_INDEX$/.exec(variable)?.[1]?.toLowerCase();
    if (!spelled || !value) continue;
    // A variable cannot tell a dash from an underscore.
    const known = [...stepsBelow(config, "registries"), ...config.values()].find(
      (name) => name.replaceAll("-", "_") === spelled,
    );
    config.set(`registries.${known ?? spelled.replaceAll("_", "-")}.index`, value);
  }
  return config;
}

function replacementOf(config: TomlValues): string {
  const seen = new Set<string>();
  for (let name = CRATES_IO; !seen.has(name); ) {
    const next = config.get(`source.${name}.replace-with`);
    if (next === undefined) return name;
    seen.add(name);
    name = next;
  }
  throw refusal("cargo's sources replace each other in a circle.", "Correct replace-with in cargo's config.toml.");
}
