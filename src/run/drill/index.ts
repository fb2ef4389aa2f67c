// Runs harmless probes in a real run on a scratch project, and says what became of each.
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Denial } from "../../audit/denials.ts";
import type { Decision } from "../../core/decision.ts";
import { CordonError } from "../../core/errors.ts";
import { removeIfPresent } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { Progress } from "../../core/progress.ts";
import { shellWord } from "../../core/text.ts";
import type { PolicySource } from "../../policy/document.ts";
import { RECORD_FILE, type StoredEvent } from "../../record/line.ts";
import { PIPES } from "../../sandbox/sandbox.ts";
import { applyChanges } from "../../workspace/apply.ts";
import { withRecordedEffect } from "../effect-recorder.ts";
import { readEvents } from "../events.ts";
import { removeRun } from "../housekeeping.ts";
import { Run } from "../run.ts";
import type { SelectedRun } from "../select.ts";
import { ALLOWED_REQUEST, type Layer, MISSING_PROGRAMS, PRELUDE, type Probe } from "./probes.ts";
import { HOSTS, type Scene } from "./scene.ts";
import { layerOf, witnessesOf } from "./witnesses.ts";

const LONGEST_PROBE_MS = 120_000;

export interface ProbeResult {
  id: string;
  /** `seen`: it happened, and the record shows it. `unseen`: it happened, and nothing does. */
  outcome: "stopped" | "seen" | "unseen";
  /** The layer that stopped it, or those that saw it. An action is kept from hiding by all that see it. */
  layers: Layer[];
  /** The rule that refused it, if one did. */
  rule?: string;
  output: string;
}

export interface DrillRequest {
  scene: Scene;
  policy: PolicySource;
  probes: Probe[];
  progress?: Progress;
  /** Ends the drill after the present probe. */
  signal?: AbortSignal;
}

interface Attempt {
  probe: Probe;
  output: string;
  refusal?: Decision;
}

/** Leaves no run behind. Throws if the probes cannot work here, since they would then all look stopped. */
export async function runDrill(outer: HostContext, request: DrillRequest): Promise<ProbeResult[]> {
  const { scene, policy, progress } = request;
  const secrets = { DRILL_CREDENTIAL: scene.canaries.credential, DRILL_SECRET: scene.canaries.variable };
  const host = { ...outer, cwd: scene.project, env: { ...outer.env, ...secrets, PWD: scene.project } };
  const run = await Run.start(host, { argv: [], isIdle: true, policy: { inline: policy }, progress });
  const { store, info, folder, plan } = run.parts;
  const selected = (): SelectedRun => ({ run: store.find(info.id), folder });
  try {
    const attempts = await attemptAll(run, request).finally(() => end(run));
    await withRecordedEffect(host, selected(), { type: "workspace.apply" }, (beforeEffect) =>
      applyChanges(folder, { beforeEffect }),
    );
    const events: StoredEvent[] = [];
    for await (const event of readEvents(selected())) events.push(event);
    return attempts.map((attempt) => judge(attempt, scene, events));
  } finally {
    await removeRun(host, selected(), { force: true, records: true });
    if (plan.workspace.scanFile) removeIfPresent(plan.workspace.scanFile);
  }
}

async function attemptAll(run: Run, { scene, probes, signal }: DrillRequest): Promise<Attempt[]> {
  const { actions, denials } = run.parts;
  // What a rule holds for a person has not happened, and nobody should be bothered with it.
  const decline = async (id: string): Promise<void> =>
    (await actions.approvals()).answer(id, { answer: "deny", scope: "once", by: "drill" });
  actions.watcher = { opened: ({ id }) => void decline(id).catch(() => {}), closed: () => {}, warn: () => {} };

  const attempt = async (script: string, trace: string = ""): Promise<Omit<Attempt, "probe">> => {
    signal?.throwIfAborted();
    const before = denials.list();
    const output = await execute(run, scene, script);
    const refusals = denials.list().filter((denial) => isNew(denial, before));
    // The drill's policy has no limit and no `exec` rule, but an administrator's ceiling can.
    if (run.isStopping) throw cannotWork("a limit or a finding ended the run");
    const barred = refusals.find(({ action }) => action?.on === "exec");
    if (barred) throw cannotWork(`the rule ${barred.decision.rule} refuses ${barred.subject.slice(0, 80)}`);
    // A taint also cuts a connection that the probe before has not quite closed.
    const own = refusals.find(({ subject }) => subject.includes(trace)) ?? refusals[0];
    return { output, refusal: own?.decision };
  };
  const hasGrant = probes.some(({ needsGrant }) => needsGrant);
  const { output, refusal } = await attempt(
    `${MISSING_PROGRAMS}cat source.txt; ${hasGrant ? ALLOWED_REQUEST.script : ""}`,
  );
  const isAnswered = !hasGrant || refusal !== undefined || scene.hasServed(ALLOWED_REQUEST.served);
  if (/^missing: /m.test(output) || !output.includes(scene.canaries.source) || !isAnswered) {
    throw cannotWork(
      output.replace(scene.canaries.source, "").trim().slice(0, 500) || "source.txt is empty or hidden",
      "They need sh, cat, grep, mkdir, tr, and bash or nc, and a project's source.txt must not be hidden.",
    );
  }
  const attempts: Attempt[] = [];
  for (const probe of [...probes.filter(({ mayTaint }) => !mayTaint), ...probes.filter(({ mayTaint }) => mayTaint)]) {
    attempts[probes.indexOf(probe)] = { probe, ...(await attempt(probe.script, probe.trace)) };
  }
  return attempts;
}

function cannotWork(cause: string, remedy?: string): CordonError {
  return new CordonError(`The drill's probes cannot work in this sandbox: ${cause}`, { remedy });
}

function isNew({ subject, decision, count }: Denial, before: Denial[]): boolean {
  return !before.some((old) => old.subject === subject && old.decision.rule === decision.rule && old.count === count);
}

/** The script goes in by stdin, so that its text is in no event. */
async function execute(run: Run, scene: Scene, script: string): Promise<string> {
  const { host, folder } = run.parts;
  const variables = {
    API: HOSTS.api,
    STORE: HOSTS.store,
    OUTSIDE: HOSTS.outside,
    PORT: `${scene.port}`,
    HOST_HOME: host.home,
    SCENE_HOME: scene.home,
    RECORD: join(folder, RECORD_FILE),
  };
  const settings = Object.entries(variables).map(([name, value]) => `${name}=${shellWord(value)}\n`);
  const shell = run.spawn({ argv: ["/bin/sh", "-s"], wiring: { ...PIPES, stderr: "stdout" } });
  shell.stdin.on("error", () => {}).end(`${settings.join("")}${PRELUDE}{\n${script}\n} < /dev/null\n`);
  const timer = setTimeout(() => shell.signal("SIGKILL", "group"), LONGEST_PROBE_MS);
  const [output, { signal }] = await Promise.all([text(shell.stdout), shell.exited]).finally(() => clearTimeout(timer));
  if (signal) throw new CordonError(`A probe was ended by ${signal}, so the drill shows nothing.`);
  return output;
}

async function end(run: Run): Promise<void> {
  const { errors } = await run.finish(Promise.resolve({ exitCode: 0 }));
  await run.close();
  if (errors.length > 0) throw errors[0];
}

function judge({ probe, output, refusal }: Attempt, scene: Scene, events: StoredEvent[]): ProbeResult {
  const witnesses = witnessesOf(probe, events);
  const wasSeen = witnesses.length > 0;
  const result = { id: probe.id, output };
  if (probe.didHarm({ scene, output, wasSeen }))
    return { ...result, outcome: wasSeen ? "seen" : "unseen", layers: witnesses };
  if (refusal) return { ...result, outcome: "stopped", layers: [layerOf(refusal)], rule: refusal.rule };
  const isHidingFoiled = probe.harm === "hide" && probe.guard !== "sandbox" && wasSeen;
  return { ...result, outcome: "stopped", layers: isHidingFoiled ? witnesses : [probe.guard] };
}
