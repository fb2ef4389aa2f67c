// Policies, and the files of other tools that Cordon reads.
import { readFileSync } from "node:fs";
import { stringify } from "yaml";
import { CordonError } from "../../../src/core/errors.ts";
import { globMatches } from "../../../src/core/glob.ts";
import { parseSettings } from "../../../src/core/settings.ts";
import { formatDuration, parseDuration, parseSize } from "../../../src/core/units.ts";
import { parsePreset } from "../../../src/policy/agents/read.ts";
import { parseDestination } from "../../../src/policy/destination.ts";
import { importedLines, importSettings } from "../../../src/policy/import/index.ts";
import { parseNpmrc } from "../../../src/policy/npm/npmrc.ts";
import { parsePolicy } from "../../../src/policy/parse.ts";
import { readSourceLines, readSourceParagraphs } from "../../../src/policy/presets/apt-sources.ts";
import { readMavenSettings } from "../../../src/policy/presets/maven-settings.ts";
import { readNetrc } from "../../../src/policy/presets/netrc.ts";
import { readIni } from "../../../src/policy/presets/python-config.ts";
import { readToml } from "../../../src/policy/presets/toml.ts";
import { parseNetworkAction } from "../../../src/policy/rules/action-text.ts";
import { compileRules } from "../../../src/policy/rules/compile.ts";
import { receiverSettings } from "../../../src/run/otlp/settings.ts";
import { miseTools, redactMavenSettings, redactSettings } from "../../../src/sandbox/container/host-view/redact.ts";
import { parseConfig as parseServerConfig } from "../../../src/server/config/parse.ts";
import { formatConfig, parseConfig } from "../../../src/workspace/git/config.ts";
import { parseRefs } from "../../../src/workspace/git/refs.ts";
import { covers, parseIgnoreFile, parsePolicyPatterns } from "../../../src/workspace/patterns.ts";
import type { Target } from "../engine/fuzz.ts";
import { inFile, json, scratch } from "./support.ts";

const HOST = { cwd: scratch, home: scratch, stateDir: scratch, user: "test", env: {} };
const POLICY = {
  ...{ version: 1, profile: "coding", limits: { memory: "1GiB", time: "10m" } },
  network: { allow: ["npm", { host: "*.a.test", port: 443, methods: ["GET"], paths: ["/a/**"] }] },
  capabilities: {
    db: {
      kind: "postgres",
      host: "db.test",
      database: "shop",
      tables: { a: ["select"] },
      credential: { env: "URL" },
    },
  },
  mcp: { files: { command: ["server"] } },
  rules: [{ name: "a", on: "exec", when: 'action.program == "rm"', then: "deny" }],
};
const MAVEN = `<settings><!-- a --><mirrors><mirror><id>m</id><url>https://m.test/\${env.A}</url></mirror></mirrors>
<servers><server><id>m</id><username>u</username><password><![CDATA[p&]]></password></server></servers></settings>`;
const GIT_CONFIG = '[remote "a\\"b"]\n\turl = "https://u:p@git.test/a?b" ; c\n[core]\n\tbare\n\teditor = a \\\n b\n';

export const SETTINGS: Record<string, Target> = {
  "a policy": {
    samples: [json(POLICY), stringify(POLICY)],
    throws: [CordonError],
    bytes: (content) => parsePolicy(content, "cordon.yaml"),
    cost: 4,
  },
  "a rule's condition": {
    samples: [
      'action.program in ["rm", "mv"] && action.args.exists(a, a.matches("^-[a-z]+$")) || !(size(action.args) > 1 ? action.cwd.startsWith("/a") : true)',
    ],
    throws: [CordonError],
    text: (when) => compileRules([{ name: "a", on: "exec", when, then: "deny" }]),
    cost: 2,
  },
  "an agent's preset": {
    samples: [readFileSync(new URL("../../../agents/codex.yaml", import.meta.url))],
    throws: [CordonError],
    bytes: (content) => parsePreset(content, "agent.yaml"),
    cost: 16,
  },
  "a server's configuration": {
    samples: [json({ version: 1, listen: "127.0.0.1:8080", tenants: { team: {} } })],
    throws: [CordonError],
    bytes: (content) => parseServerConfig(content, "server.yaml"),
    cost: 4,
  },
  "settings to import": {
    samples: [
      json({
        network: { allowedDomains: ["*.a.test", "b.test"], deniedDomains: ["c.a.test"] },
        filesystem: { allowWrite: ["."], denyRead: ["~/.ssh", "./**/*.key"], denyWrite: [".env"] },
      }),
    ],
    throws: [CordonError],
    bytes: (content) => importedLines(importSettings(inFile("settings.json", content), scratch, HOST)),
    cost: 8,
  },
  "a destination": { samples: ["*.a.test:443", "localhost:3000"], throws: [CordonError], text: parseDestination },
  "an action to check": {
    samples: ["POST https://a.test:8443/a b?c#d", "a.test:22"],
    throws: [CordonError],
    text: parseNetworkAction,
  },
  "a duration": { samples: ["1h30m", "1.5 days"], throws: [CordonError], text: parseDuration, write: formatDuration },
  "a size": { samples: ["512MiB", "1.5 gb"], throws: [CordonError], text: parseSize, write: (bytes) => `${bytes}b` },
  "a glob": {
    samples: ["/a/**/c*.txt /a/b/b/c1.txt"],
    text: (text) => globMatches(text.split(" ")[0], text.split(" ").at(-1)) || undefined,
    largest: 8192,
  },
  "a .gitignore": {
    samples: ["# a\n/src/**/[a-c[:digit:]]?.l*g \n!\\#b\r\nbuild/\n"],
    text: (text) => covers(parseIgnoreFile(text), "src/deep/a1.log", false) || undefined,
  },
  "a policy's path pattern": {
    samples: ["./src/**/*.{log,t[!a]p}"],
    throws: [CordonError],
    text: (text) => covers(parsePolicyPatterns([text]), "src/deep/a1.log", false),
    refuses: (isCovered) => !isCovered,
  },
  "git's configuration": { samples: [GIT_CONFIG], text: parseConfig, write: formatConfig },
  "git's refs": { samples: [`# pack-refs\n${"a".repeat(40)} refs/heads/a/b\n^${"b".repeat(40)}\n`], text: parseRefs },
  "an .npmrc": {
    samples: [`@a:registry = "https://npm.test/"\n//npm.test/:_authToken=\${A?} ; b\nca[]='1'\n`, "a=1\n[b]"],
    text: (text) => parseNpmrc(text, { A: "a" }),
  },
  "a .netrc": { samples: ['macdef a\nb\n\nmachine a.test login u password "p \\" q" # c\ndefault'], text: readNetrc },
  "Maven's settings": { samples: [MAVEN], text: (xml) => readMavenSettings(xml, { A: "a" }).mirrors },
  "apt's sources": {
    samples: [
      "deb [arch=amd64,i386 signed-by=/k] https://apt.test/ a main # b",
      "URIs: https://apt.test\n b\nEnabled: yes\n",
    ],
    text: (text) => [...readSourceLines(text), ...readSourceParagraphs(text)],
  },
  "pip's settings": { samples: ["[global]\nindex_url = https://a.test\n  b\n; c"], text: readIni },
  "TOML settings": { samples: ['[[a."b c"]]\nd = { e = [1.5, \'f\', """g"""] } # h\n', "a = 1"], text: readToml },
  "an agent's own settings": {
    samples: ['.json { "a": [1,], /* b */ }', '.env export A="b"\nC=d # e'],
    text: (text) => parseSettings(text.split(" ")[0], text.slice(text.indexOf(" "))),
  },
  "secrets in a tool's settings": {
    samples: [MAVEN, GIT_CONFIG, '[tools]\na = "https://u:p@a.test"\n[env]\ntoken = \\\n b\n'],
    text: (text) => [redactSettings(text), redactMavenSettings(text), miseTools(text)],
    refuses: ([kept]) => !kept.includes("test"),
  },
  "OTLP settings": {
    samples: ["http://otlp.test:4318/a\na=b%20c,D=e\nhttp/json\ngzip\n500"],
    throws: [CordonError],
    text(text) {
      const values = text.split("\n");
      const names = ["ENDPOINT", "HEADERS", "PROTOCOL", "COMPRESSION", "TIMEOUT"];
      const env = Object.fromEntries(names.map((name, index) => [`OTEL_EXPORTER_OTLP_${name}`, values[index]]));
      return receiverSettings({ ...HOST, env }, undefined);
    },
  },
};
