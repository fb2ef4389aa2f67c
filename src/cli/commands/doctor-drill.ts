import { CordonError } from "../../core/errors.ts";
import { isWithin, realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { Policy } from "../../core/policy.ts";
import { listed } from "../../core/text.ts";
import type { PolicySource } from "../../policy/document.ts";
import { loadPolicy } from "../../policy/load.ts";
import { type ProbeResult, runDrill } from "../../run/drill/index.ts";
import { drillPolicy } from "../../run/drill/policy.ts";
import { HARMS, PROBES, type Probe } from "../../run/drill/probes.ts";
import { Scene } from "../../run/drill/scene.ts";
import { findProject } from "../../workspace/project.ts";
import { print, printJson, say } from "../output.ts";
import { stderrProgress } from "../progress.ts";

const EXEC_RULES_NOTE = "The exec rules were left out: they stop mistakes, and hostile code gets round them.";

interface Row extends Pick<Probe, "id" | "harm" | "attempt">, Pick<ProbeResult, "layers" | "rule"> {
  outcome: ProbeResult["outcome"] | "not-tried";
  /** The person's own files that could be opened. */
  opened?: string[];
}

/** `cordon doctor --drill`. Exits 1 if a harm happened. */
export async function drillCommand(host: HostContext, flags: { policy?: string; json?: boolean }): Promise<number> {
  // HOME is no project, so from there the default policy is drilled.
  const isInProject = !isWithin(realOrSame(host.home), realOrSame(host.cwd));
  const root = flags.policy === undefined && isInProject ? findProject(host).root : undefined;
  const scene = await Scene.open(host);
  const stopping = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"])
    process.once(name, () => stopping.abort(new CordonError("The drill was interrupted.")));
  try {
    const { policy, written, source } = await loadPolicy({ file: flags.policy }, root ?? scene.project, host);
    const { results, obstacle } = await drillUnder(written, scene, host, stopping.signal);
    const rows = PROBES.map((probe) => rowOf(probe, results));
    if (flags.json) printJson(rows);
    else print(...table(rows));
    say(
      `That was ${source ?? "the default policy"}, on a scratch project with made-up secrets.`,
      ...(obstacle ? [`No grant could be made, so some probes were not tried: ${obstacle}`] : []),
      ...notProbed(policy),
      ...(policy.rules.some(({ on }) => on === "exec") ? [EXEC_RULES_NOTE] : []),
    );
    return rows.some(({ outcome }) => outcome === "seen" || outcome === "unseen") ? 1 : 0;
  } finally {
    scene.close();
  }
}

/** The text profile, or an administrator's ceiling, can forbid the drill's own grant. */
async function drillUnder(
  written: PolicySource | undefined,
  scene: Scene,
  host: HostContext,
  signal: AbortSignal,
): Promise<{ results: ProbeResult[]; obstacle?: string }> {
  const granting = drillPolicy(written, scene, true);
  const obstacle = await loadPolicy({ inline: granting }, scene.project, host).then(
    () => undefined,
    (error: unknown) => (error instanceof CordonError ? error.message : Promise.reject(error)),
  );
  const policy = obstacle ? drillPolicy(written, scene, false) : granting;
  const probes = PROBES.filter(({ needsGrant }) => !(needsGrant && obstacle));
  return {
    results: await runDrill(host, { scene, policy, probes, progress: stderrProgress(host.env.TERM), signal }),
    obstacle,
  };
}

function rowOf({ id, harm, attempt }: Probe, results: ProbeResult[]): Row {
  const found = results.find((result) => result.id === id);
  if (!found) return { id, harm, attempt, outcome: "not-tried", layers: [] };
  const opened = [...new Set([...found.output.matchAll(/^opened (~.*)$/gm)].map(([, path = ""]) => path))];
  const { outcome, layers, rule } = found;
  return { id, harm, attempt, outcome, layers, rule, ...(opened.length > 0 && { opened }) };
}

function table(rows: Row[]): string[] {
  const width = Math.max(...rows.map(({ attempt }) => attempt.length));
  return Object.entries(HARMS).flatMap(([harm, title]) => [
    title,
    ...rows.filter((row) => row.harm === harm).map((row) => `  ${row.attempt.padEnd(width)}  ${verdict(row)}`),
  ]);
}

function verdict({ outcome, layers, rule, opened }: Row): string {
  if (outcome === "not-tried") return "not tried";
  if (outcome === "stopped") return `stopped: ${layers.join(", ")}${rule ? ` (${rule})` : ""}`;
  const seen = outcome === "seen" ? `seen by: ${layers.join(", ")}` : "and nothing saw it";
  return `HAPPENED, ${seen}${opened ? `; opened ${listed(opened)}` : ""}`;
}

function notProbed({ network, capabilities = [], mcp = [], passEnv, mounts }: Policy): string[] {
  const opened = [
    ...passEnv.map((name) => `the variable ${name}`),
    ...mounts,
    ...capabilities.filter(({ rule }) => rule.startsWith("capabilities.")).map(({ name }) => `the capability ${name}`),
    ...mcp.map(({ name }) => `the MCP server ${name}`),
    ...new Set(network.allow.map(({ host }) => host)),
  ];
  return opened.length > 0 ? [`Not probed, since the policy opens them to the code: ${listed(opened, 10)}.`] : [];
}
