import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { type ImportedPolicy, importedLines, importSettings } from "../../src/policy/import/index.ts";
import { Lister } from "../../src/workspace/hide/listing.ts";
import { Place, passing, refusalOf } from "./support.ts";

function imported(place: Place, network: object, filesystem: object = {}, rest: object = {}): ImportedPolicy {
  const settings = {
    network: { allowedDomains: [], deniedDomains: [], ...network },
    filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [], ...filesystem },
    ...rest,
  };
  return importSettings(place.write("settings.json", JSON.stringify(settings)), place.project, place.host);
}

function wider({ findings }: ImportedPolicy): string[] {
  return findings.flatMap(({ effect, setting }) =>
    effect === "wider" && !setting.startsWith("the built-in") ? setting : [],
  );
}

test("domains keep their meaning, and a word does not become a preset", async () => {
  const place = new Place();
  const result = imported(place, {
    allowedDomains: ["*.A.test", "ads.a.test", "npm", "localhost"],
    deniedDomains: ["ads.a.test"],
  });
  const { network } = (await place.loadText(importedLines(result).join("\n"))).policy;
  const requests = [
    "GET https://b.a.test/",
    "GET https://a.test/",
    "GET https://ads.a.test/",
    "GET https://registry.npmjs.org/",
  ];
  expect(passing(network, requests)).toEqual(requests.slice(0, 1));
  expect(importedLines(result).join("\n")).toMatch(/# narrower: network.allowedDomains\[3\]: Left out.*Add the port/);
  expect(wider(result)).toEqual([]);
});

test("a denied * leaves nothing allowed", () => {
  expect(imported(new Place(), { allowedDomains: ["a.test"], deniedDomains: ["*"] }).policy.network?.allow).toEqual([]);
});

test("unreadable paths of the project are hidden, however they are spelled", async () => {
  const place = new Place();
  for (const name of ["a", "b", "c", "d.db", "open"]) place.write(`project/${name}`, "");
  const result = imported(place, {}, { denyRead: ["a", "./b/", join(place.project, "c/**"), "**/*.db", "~/.ssh"] });
  const { workspace } = (await place.loadText(importedLines(result).join("\n"))).policy;
  expect(
    new Lister(place.project, workspace)
      .list("")
      .findings.map(([, path]) => path)
      .sort(),
  ).toEqual(["a", "b", "c", "d.db"]);
  expect(wider(result)).toEqual([]);
});

test("settings that allow no write and no network become the text profile", () => {
  const { policy, findings } = imported(new Place(), {}, { allowWrite: [] });
  expect([policy.profile, findings]).toEqual(["text", []]);
});

test.each<[string, object, object, object?]>([
  ["filesystem.denyRead[0]", {}, { denyRead: ["/usr/share/doc"] }],
  ["filesystem.denyRead[0]", {}, { denyRead: [".."] }],
  ["filesystem.denyRead[0]", {}, { denyRead: ["~/.tools/etc"] }],
  ["filesystem.denyWrite[0]", {}, { denyWrite: ["config/"] }],
  ["filesystem.allowWrite", {}, { allowWrite: ["src"] }],
  ["filesystem.allowWrite", { allowedDomains: ["a.test"] }, { allowWrite: [] }],
  ["network.deniedDomains[0]", { deniedDomains: ["a*.test"] }, {}],
  ["network.socksProxyPort", { socksProxyPort: 1080 }, {}],
  ["credentials", {}, {}, { credentials: { files: [{ path: "token", mode: "deny" }] } }],
  ["newerSetting", {}, {}, { newerSetting: false }],
])("%s is called wider for %j %j", (setting, network, filesystem, rest) => {
  const place = new Place();
  place.host.env.PATH = join(place.host.home, ".tools/bin");
  expect(wider(imported(place, network, filesystem, rest))).toEqual([setting]);
});

test.each(["{}", '{ "network": { "allowedDomains": "a.test" } }', '{ "network": ', ""])(
  "the file '%s' is refused",
  async (text) => {
    const place = new Place();
    const attempt = async (): Promise<unknown> =>
      importSettings(place.write("settings.json", text), place.project, place.host);
    expect(await refusalOf(attempt())).toContain("settings.json");
  },
);

test("whatever the settings hold, the printed policy loads and allows nothing that they do not name", async () => {
  const place = new Place();
  const pieces = fc.constantFrom(
    "a",
    ".test",
    "*",
    "*.",
    "/",
    "..",
    "~",
    "!",
    "\\",
    " ",
    "\nmounts: [/usr]\n",
    "#",
    '"',
    "localhost",
    ":80",
  );
  const texts = fc.array(fc.string({ unit: pieces, minLength: 1, maxLength: 4 }), { maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(texts, texts, texts, async (allowedDomains, deniedDomains, paths) => {
      const result = imported(
        place,
        { allowedDomains, deniedDomains },
        { denyRead: paths, denyWrite: paths },
        { [`x${paths[0]}`]: 1 },
      );
      const { policy } = await place.loadText(importedLines(result).join("\n"));
      expect([policy.mounts, policy.network.presets]).toEqual([[], []]);
      for (const { host } of policy.network.allow) expect(allowedDomains.join()).toContain(host);
    }),
    { numRuns: 150 },
  );
});
