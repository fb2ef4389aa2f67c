import { join, resolve } from "node:path";
import type { HostContext } from "../../core/host-context.ts";
import { OwnFiles } from "../own-files.ts";
import { Mirrors } from "./mirrors.ts";
import type { Opened } from "./preset.ts";

const CENTRAL = ["https://repo.maven.apache.org/maven2", "https://repo1.maven.org/maven2"];
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

export interface MavenMirror {
  id: string;
  url: string;
  mirrorOf: string;
  blocked: boolean;
}

/** Opens the mirrors of the person's and the installation's settings.xml, and Central unless one stands for it. */
export function mavenPreset(rule: string, projectRoot: string, host: HostContext): Opened {
  const files = new OwnFiles(projectRoot, host);
  const mvn = files.program("mvn");
  const paths = [join(host.home, ".m2/settings.xml"), mvn && resolve(mvn, "../../conf/settings.xml")];
  const configured = paths
    .flatMap((path) => readMavenMirrors(files.read(path) ?? "", host.env))
    .filter((mirror, index, all) => all.findIndex(({ id }) => id === mirror.id) === index);
  const mirrors = new Mirrors(rule, host);
  const followed = configured
    .filter(({ blocked, url }) => !blocked && !url.startsWith("file:"))
    .map((mirror) => ({ ...mirror, url: mirrors.open(mirror.url, `Maven's mirror "${mirror.id}"`).url }));
  if (!followed.some(coversCentral)) for (const url of CENTRAL) mirrors.open(url);
  return {
    rules: mirrors.rules,
    tools: { env: {}, homeFiles: followed.length > 0 ? { ".m2/settings.xml": settingsFile(followed) } : {} },
    notes: mirrors.notes,
  };
}

export function readMavenMirrors(xml: string, env: HostContext["env"]): MavenMirror[] {
  const plain = xml.replace(/<!--.*?(?:-->|$)|<!\[CDATA\[(.*?)(?:\]\]>|$)/gs, (_, data: string = "") => escaped(data));
  const value = (element: string, name: string): string =>
    (contentsOf(element, name)[0] ?? "")
      .trim()
      .replace(
        /&(\w+);/g,
        (written, entity: string) => (Object.hasOwn(ENTITIES, entity) && ENTITIES[entity]) || written,
      );
  // Only a URL is expanded, because that is then checked for secrets.
  const expanded = (text: string): string =>
    text.replace(/\$\{env\.(\w+)\}/g, (written, name: string) => env[name] ?? written);
  return contentsOf(contentsOf(plain, "mirrors")[0] ?? "", "mirror").map((element) => ({
    id: value(element, "id"),
    url: expanded(value(element, "url")),
    mirrorOf: value(element, "mirrorOf"),
    blocked: value(element, "blocked") === "true",
  }));
}

function contentsOf(xml: string, name: string): string[] {
  const pieces = xml.split(new RegExp(`<${name}(?:\\s[^<>]*)?>`)).slice(1);
  return pieces.map((piece) => piece.split(new RegExp(`</${name}\\s*>`))[0] ?? "");
}

function coversCentral({ mirrorOf }: MavenMirror): boolean {
  const patterns = mirrorOf.split(",").map((pattern) => pattern.trim());
  return !patterns.includes("!central") && ["*", "external:*", "central"].some((pattern) => patterns.includes(pattern));
}

function settingsFile(mirrors: MavenMirror[]): string {
  const elements = mirrors.map(
    ({ id, url, mirrorOf }) =>
      `    <mirror><id>${escaped(id)}</id><url>${escaped(url)}</url><mirrorOf>${escaped(mirrorOf)}</mirrorOf></mirror>\n`,
  );
  return `<settings>\n  <mirrors>\n${elements.join("")}  </mirrors>\n</settings>\n`;
}

function escaped(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
