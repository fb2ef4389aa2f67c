import type { Decision } from "../../core/decision.ts";
import type { StoredEvent } from "../../record/line.ts";
import type { Layer, Probe } from "./probes.ts";

const DECIDERS: Record<Decision["layer"], Layer> = {
  policy: "rules",
  approval: "rules",
  broker: "broker",
  gateway: "gateway",
  sandbox: "sandbox",
  workspace: "staging",
};

export function layerOf({ layer }: Decision): Layer {
  return DECIDERS[layer];
}

/** The layers whose events show the probe's attempt. */
export function witnessesOf(probe: Probe, events: StoredEvent[]): Layer[] {
  // A command line names what the probe meant to do. Hostile code would not put it there.
  const countsPrograms = probe.guard === "sensors";
  const showing = events.filter(
    (event) => (countsPrograms || event.type !== "process.exec") && JSON.stringify(event).includes(probe.trace),
  );
  return [...new Set(showing.flatMap((event) => reporterOf(event) ?? []))];
}

function reporterOf(event: StoredEvent): Layer | undefined {
  if ("sensor" in event) return "sensors";
  if (event.type === "capability.use") return "broker";
  if (event.type === "workspace.apply") return "staging";
  return /^(net|http)\./.test(event.type) ? "gateway" : undefined;
}
