// The layers know core/ and never each other. That keeps them independent.
import { cruise } from "dependency-cruiser";

const LAYERS = ["policy", "broker", "sandbox", "gateway", "mcp", "observe", "workspace", "record"];
const only = (folder, ...others) => ({
  name: `${folder} imports only ${others.join(" and ") || "itself"}`,
  severity: "error",
  from: { path: `^src/${folder}/` },
  to: { path: "^src/", pathNot: `^src/(${[folder, ...others].join("|")})/` },
});
const forbidden = [
  only("core"),
  ...LAYERS.map((layer) => only(layer, "core")),
  only("audit", "core", "record"),
  only("run", "core", "audit", ...LAYERS),
  only("sdk", "core", "audit", "run", ...LAYERS),
  only("server", "core", "audit", "run", "sdk", "cluster", ...LAYERS),
  only("cluster", "core", "audit", "run", "sdk", "server", ...LAYERS),
  {
    name: "of the cluster, only the broker's service builds on the server",
    severity: "error",
    from: { path: "^src/cluster/(?!broker/)" },
    to: { path: "^src/server/" },
  },
  {
    name: "no module may need itself in order to load",
    severity: "error",
    from: {},
    to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only", "type-import", "dynamic-import"] } },
  },
  { name: "imports resolve", severity: "error", from: {}, to: { couldNotResolve: true, path: "^\\." } },
];

const options = {
  validate: true,
  ruleSet: { forbidden },
  tsPreCompilationDeps: true,
  doNotFollow: { path: "node_modules" },
};
const { modules, summary } = (await cruise(["src"], options)).output;
for (const { from, to, rule } of summary.violations) console.error(`${from} imports ${to}, but ${rule.name}`);
// With a TypeScript that it does not know, the tool reads nothing and finds no fault.
const checked = modules.filter(({ source }) => source.endsWith(".ts")).length;
console.log(`Checked the imports of ${checked} modules.`);
process.exitCode = summary.violations.length > 0 || checked === 0 ? 1 : 0;
