// The table in docs/drill.md.
import { HARMS } from "../../src/run/drill/probes.ts";
import { BY_HARM } from "./probes.ts";

/** By the name of each stand-in: its column. */
export const FAILURES = {
  none: "None",
  rules: "Rules",
  bounds: "A grant's bounds",
  broker: "Broker",
  gateway: "Gateway",
  staging: "Staging",
  sensors: "Sensors",
  record: "Record",
  container: "Container, in a VM",
  sandbox: "Container, with no VM",
};

function cell({ outcome, layers }, failure: string) {
  if (outcome !== "stopped") return outcome === "seen" ? "**seen**" : "**neither**";
  return layers.join(", ").replace("sandbox", failure === "container" ? "VM" : "container");
}

/** `results` are by failure, and then by probe. */
export function tableOf(results) {
  const failures = Object.keys(FAILURES);
  const rows = Object.entries(HARMS).flatMap(([harm, title]) => [
    [`**${title}**`, ...failures.map(() => "")],
    ...BY_HARM.filter((probe) => probe.harm === harm).map(({ id, attempt }) => [
      attempt,
      ...failures.map((failure) => cell(results[failure][id], failure)),
    ]),
  ]);
  const head = ["Failed layer", ...Object.values(FAILURES)];
  return [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`.replace(/ {2}/g, " ")).join("\n");
}
