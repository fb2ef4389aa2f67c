// Whatever the docs point at exists, and so does whatever points at the docs.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { codeSpansOf, filesBelow, PAGES, type Page, pageOf, ROOT, read } from "./pages.ts";
import { complaintAbout } from "./parser.ts";

const ENTRY_PAGES = "policy isolation network capabilities record agents sdk server cluster architecture".split(" ");
const SOURCE_FOLDERS = "action agents bench bin console deploy examples native schema scripts src".split(" ");
const OWN_PATH = new RegExp(`^(${[...SOURCE_FOLDERS, "docs", "test"].join("|")})/[\\w./-]*[a-z]$`);
/** Paths of a user's project or of git, which only look like ours. */
const NOT_OURS = /^(agents|src|test|deploy)\/(app|queue|cordon-replica)\b|KIND/;

const exists = (path: string) => existsSync(join(ROOT, path));
const faultsOf = (check: (page: Page) => string[], pages = PAGES) =>
  pages.flatMap((page) => check(page).map((fault) => `${page.path}: ${fault}`));

/** As GitHub makes them. */
function anchorsOf(path: string) {
  const headings = PAGES.find((page) => page.path === path)?.prose.match(/(?<=^#+ ).*/gm) ?? [];
  const plain = headings.map((heading) => heading.replace(/\]\(.*?\)/g, "").toLowerCase());
  return plain.map((heading) => heading.replace(/[^\p{L}\d_ -]/gu, "").replaceAll(" ", "-"));
}

function linksOf({ path, prose }: Page) {
  const links = prose.replace(/`[^`]*`/g, "code").match(/(?<=\]\()[^)\s]+(?=\))/g) ?? [];
  return links
    .filter((link) => !/^\w+:/.test(link))
    .map((link) => (link.startsWith("#") ? path + link : join(dirname(path), link)));
}

function leadsNowhere(link: string) {
  const [path, anchor] = link.split("#");
  return !exists(path) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
}

/** A test is cited as `test/FILE`: "its name", "another's name". */
function citationsOf({ prose }: Page) {
  return [...prose.matchAll(/`(test\/[\w./-]+)`: ((?:"[^"]+"(?:,\s)?)+)/g)].flatMap(([, file, names]) =>
    (names.match(/(?<=^"|,\s")[^"]+/g) ?? []).map((name) => ({ file, name: name.replace(/\s+/g, " ") })),
  );
}

const brokenLinks = (page: Page) => linksOf(page).filter(leadsNowhere);
const missingPaths = (page: Page) =>
  codeSpansOf(page).filter((span) => OWN_PATH.test(span) && !NOT_OURS.test(span) && !exists(span));
const missingTests = (page: Page) =>
  citationsOf(page)
    .filter(({ file, name }) => !exists(file) || !['"', "`"].some((quote) => read(file).includes(quote + name + quote)))
    .map(({ name }) => name);

test("every relative link leads to a file, and every anchor to a heading", () => {
  expect(faultsOf(brokenLinks)).toEqual([]);
});

test("every file and every test that a page names exists", () => {
  expect([...faultsOf(missingPaths), ...faultsOf(missingTests)]).toEqual([]);
});

test("those checks find what is wrong on a page", () => {
  const page = pageOf(
    "docs/sample.md",
    `[a](policy.md#profiles) [b](policy.md#gone) [c](gone.md) \`src/core\` \`src/gone.ts\`
    \`test/docs/references.test.ts\`: "those checks find what is wrong on a page", "those ${"checks"}"`,
  );
  expect([brokenLinks(page), missingPaths(page), missingTests(page)]).toEqual([
    ["docs/policy.md#gone", "docs/gone.md"],
    ["src/gone.ts"],
    [["those", "checks"].join(" ")],
  ]);
});

test("every page can be reached from the README", () => {
  const reached = new Set(["README.md"]);
  for (const path of reached) {
    const page = PAGES.find((one) => one.path === path);
    for (const link of page ? linksOf(page) : []) reached.add(link.split("#")[0]);
  }
  expect(PAGES.map(({ path }) => path).filter((path) => !reached.has(path))).toEqual([]);
});

test.each(ENTRY_PAGES)("docs/%s.md ends with promises, each of which names its test", (name) => {
  const { prose } = pageOf(name, read(`docs/${name}.md`));
  const last = prose.slice(prose.lastIndexOf("\n## "));
  const rows = last.match(/^\|.*/gm)?.slice(2) ?? [];
  expect([last.split("\n")[1], rows.length > 0]).toEqual(["## Promises", true]);
  expect(rows.filter((row) => citationsOf(pageOf(name, row)).length === 0)).toEqual([]);
});

test("each promise of the threat model names its test", () => {
  const tables = read("docs/threat-model.md").match(/^\|.*\| Test \|\n(\|.*\n)+/gm) ?? [];
  const rows = tables.flatMap((table) => table.trim().split("\n").slice(2));
  const lacksName = (row: string) => citationsOf(pageOf("", row)).length === 0 || /`test\/[^`]*`(?!: ")/.test(row);
  expect([tables.length, rows.filter(lacksName)]).toEqual([3, []]);
});

test("every page that a message, a schema or a comment names exists", () => {
  const named = [...SOURCE_FOLDERS.flatMap(filesBelow), "action.yml"].flatMap((file) =>
    (read(file).match(/(?<![\w/])docs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []).map((link) => ({ file, link })),
  );
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter(({ link }) => leadsNowhere(link))).toEqual([]);
});

test("every command and flag in running text is one that cordon has", async () => {
  // The text that a record's signature covers.
  const notCommands = ["cordon record"];
  const unknown = async (span: string) => {
    const words = span.split(/ [<>|&] /)[0].replace(/[[\]]|\\\|\S*/g, "");
    const isUnknown = /unknown (command|option)/.test(await complaintAbout(words.split(" ").slice(1)));
    return isUnknown ? [span] : [];
  };
  const spans = new Set(PAGES.flatMap(codeSpansOf).filter((span) => /^cordon [a-z-]/.test(span)));
  const faults: string[] = [];
  for (const span of [...spans, "cordon reload", "cordon diff [--gone]"])
    if (!notCommands.includes(span)) faults.push(...(await unknown(span)));
  expect(faults).toEqual(["cordon reload", "cordon diff [--gone]"]);
});
