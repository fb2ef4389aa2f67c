// Public names last. surface.txt lists them, and CORDON_ADD_SURFACE=1 adds the new ones to it, and takes none away.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandsByPath } from "../../src/cli/help/index.ts";
import { createProgram } from "../../src/cli/program.ts";
import { BUILT_IN } from "../../src/policy/agents/find.ts";
import { PRESETS } from "../../src/policy/presets/index.ts";
import { currentHost } from "../../src/run/host-context.ts";
import { ERROR_STATUS } from "../../src/sdk/errors.ts";
import * as sdk from "../../src/sdk/index.ts";
import { openApiDocument } from "../../src/server/api/openapi.ts";

const FILE = join(import.meta.dirname, "surface.txt");
const read = (path: string) => readFileSync(join(import.meta.dirname, "../..", path), "utf8");

function commandNames() {
  return commandsByPath(createProgram(currentHost())).flatMap(([path, command]) => {
    const flags = command.options.flatMap(({ long, short, required, argChoices = [] }) => [
      required ? `${long} VALUE` : long,
      ...(short ? [short] : []),
      ...argChoices.map((choice) => `${long} ${choice}`),
    ]);
    const aliases = command.aliases().map((alias) => `alias ${alias}`);
    return ["", ...aliases, ...flags].map((rest) => ["cordon", path, rest].filter(Boolean).join(" "));
  });
}

function sdkNames() {
  // Types leave no trace at run time.
  const lists = read("src/sdk/index.ts").match(/(?<=\{)[^}]*/g);
  const exported = lists.flatMap((list) => list.match(/\w+(?=\s*(,|$))/g));
  const own = (object: object) =>
    Object.getOwnPropertyNames(object).filter((name) => !/^(length|name|prototype|constructor)$/.test(name));
  const members = Object.entries(sdk).flatMap(([name, value]) => [
    ...own(value).map((member) => `${name}.${member}`),
    ...own(value.prototype).map((member) => `${name}#${member}`),
  ]);
  return [...exported, ...members].map((name) => `sdk ${name}`);
}

function routeNames() {
  const { paths } = openApiDocument({ json: 1, file: 1 });
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `route ${method.toUpperCase()} ${path}`),
  );
}

function keysOf(schema, path: string): string[] {
  const kind = schema.properties?.kind?.const;
  const here = kind ? `${path}(${kind})` : path;
  // A server's own capabilities, and its MCP servers, are a policy's.
  if (/^server.*\.(capabilities|mcp)$/.test(path)) return [];
  return [
    ...(schema.enum ?? []).map((word) => `${here}: ${word}`),
    ...[...(schema.anyOf ?? schema.oneOf ?? []), ...(schema.items ? [schema.items] : [])].flatMap((one) =>
      keysOf(one, here),
    ),
    ...Object.entries(schema.properties ?? {}).flatMap(([key, one]) => [
      `${here}.${key}`,
      ...keysOf(one, `${here}.${key}`),
    ]),
    ...(schema.additionalProperties ? keysOf(schema.additionalProperties, `${here}.NAME`) : []),
  ];
}

test("no command, flag, export, route, key or preset is gone, and each new one is listed", () => {
  const present = new Set([
    ...commandNames(),
    ...sdkNames(),
    ...routeNames(),
    ...Object.entries(ERROR_STATUS).map(([code, status]) => `error ${code} ${status}`),
    ...["policy", "server"].flatMap((name) => keysOf(JSON.parse(read(`schema/${name}.schema.json`)), name)),
    ...[...PRESETS.keys()].map((name) => `preset ${name}`),
    ...BUILT_IN.map((name) => `agent ${name}`),
  ]);
  const listed = () => readFileSync(FILE, "utf8").split("\n").filter(Boolean);
  if (process.env.CORDON_ADD_SURFACE)
    writeFileSync(FILE, `${[...new Set([...listed(), ...present])].sort().join("\n")}\n`);
  const promised = new Set(listed());
  expect(
    [...promised].filter((name) => !present.has(name)),
    "users rely on these",
  ).toEqual([]);
  expect(
    [...present].filter((name) => !promised.has(name)),
    "add these with CORDON_ADD_SURFACE=1",
  ).toEqual([]);
});
