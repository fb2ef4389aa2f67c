import type { EventBody, RecordedEvent } from "../core/event.ts";
import { isDeeperThan } from "../core/json.ts";
import { counted, listed, shellWord } from "../core/text.ts";
import { formatSize } from "../core/units.ts";
import { describeAction } from "./actions.ts";
import { describeGuarded } from "./describe-guarded.ts";
import { describeIntent } from "./describe-intent.ts";

const DEEPEST_SHOWN = 100;
const MAX_DETAIL_LENGTH = 500;
const COMMON_FIELDS = new Set(["version", "seq", "time", "type", "witness", "prev", "key", "signature", "decision"]);

/** `net` covers `net` and `net.dns`, but not `network`. */
export function typeMatches(wanted: string, type: string): boolean {
  const prefix = wanted.replace(/\.\*?$/, "");
  return type === prefix || type.startsWith(`${prefix}.`);
}

/** An event as one line of a listing. It can hold hostile text, which the caller escapes. */
export function describeEvent(event: RecordedEvent): string {
  const shown = eventDetail(event);
  const decision = "decision" in event && event.decision ? `  ${event.decision.effect} (${event.decision.rule})` : "";
  return `${String(event.seq).padStart(5)}  ${event.time}  ${event.type.padEnd(15)}  ${shown}${decision}`.trimEnd();
}

/** What an event is about, cut short. It can hold hostile text. */
export function eventDetail(event: EventBody): string {
  const detail = detailOrFields(event);
  return detail.length > MAX_DETAIL_LENGTH ? `${detail.slice(0, MAX_DETAIL_LENGTH)}…` : detail;
}

function detailOrFields(event: EventBody): string {
  try {
    return detailOf(event) ?? fieldsOf(event);
  } catch {
    // An edited record can hold anything under a known type.
    return fieldsOf(event);
  }
}

function detailOf(event: EventBody): string | undefined {
  switch (event.type) {
    case "run.start":
      return `${event.argv.map(shellWord).join(" ")} in ${event.project}`;
    case "run.end":
      return [`exit ${event.exitCode}`, event.reason === "exit" ? "" : event.reason, event.signal, event.error]
        .filter(Boolean)
        .join(", ");
    case "process.exec":
      return `pid ${event.pid}: ${event.argv.map(shellWord).join(" ")}`;
    case "process.exit":
      return `pid ${event.pid}: exit ${event.exitCode ?? "unknown"}`;
    case "process.fork":
      return `pid ${event.pid}: from ${event.ppid}`;
    case "process.connect":
      return `pid ${event.pid}: ${event.host}:${event.port}`;
    case "file.read":
    case "file.write":
    case "file.delete":
    case "file.rename": {
      const paths = event.type === "file.rename" ? `${event.path} to ${event.to}` : event.path;
      return `pid ${event.pid}: ${paths}${{ ok: "", failed: `  ${event.error}`, unknown: "  attempt" }[event.outcome]}`;
    }
    case "file.folded":
      return `pid ${event.pid}: ${counted(event.count, event.access)} in ${event.folder}`;
    case "resource.sample":
      return [
        event.cpuMs !== undefined && `${event.cpuMs} ms of CPU`,
        event.memoryBytes !== undefined && `${formatSize(event.memoryBytes)} of memory`,
        event.processes !== undefined && counted(event.processes, "process", "processes"),
        event.readBytes !== undefined && `${formatSize(event.readBytes)} read`,
        event.writtenBytes !== undefined && `${formatSize(event.writtenBytes)} written`,
      ]
        .filter(Boolean)
        .join(", ");
    case "finding":
      return `${event.severity} ${event.kind}${event.response ? ` (${event.response})` : ""}: ${event.message}`;
    case "run.resume":
      return `taken over by another replica, with ${counted(event.ended.length, "command")} cut short`;
    case "run.taint":
      return [event.reason, event.path, event.pid && `pid ${event.pid}`].filter(Boolean).join(", ");
    case "workspace.hide":
      return event.count === 0 ? "nothing in the project" : listed(event.paths, 3, event.count);
    case "workspace.apply":
    case "workspace.undo":
      return `${counted(event.paths.length, "path")} and ${counted(event.refs.length, "ref")}, by ${event.user}`;
    case "net.dns":
      return `${event.host}`;
    case "net.connect":
      return `${event.host}:${event.port}`;
    case "net.close":
      return `${event.host}:${event.port}  ${event.bytesSent} bytes out, ${event.bytesReceived} in${event.error ? `, ${event.error}` : ""}`;
    case "net.undecoded":
      return `${event.host}:${event.port}  ${event.reason}`;
    case "http.begin":
      return describeAction({ ...event, on: "http" });
    case "http.request":
      return `${describeAction({ ...event, on: "http" })}  ${[event.status, event.error].filter(Boolean).join(", ") || "no response"}`;
    case "approval.request":
      return `${event.id}: ${describeAction(event.action)}, until ${event.expires}`;
    case "approval.answer":
      return `${event.id}: ${event.answer}${event.scope === "run" ? " for the run" : ""}, by ${event.by}`;
    case "capability.grant": {
      const { grant, kind, bounds, uses, expires, by } = event;
      const terms = [uses && counted(uses, "use"), expires && `until ${expires}`, by && `by ${by}`];
      return [`${grant} (${kind})`, ...terms, JSON.stringify(bounds)].filter(Boolean).join(", ");
    }
    case "capability.use":
      return describeAction({ ...event, on: "capability", capability: event.grant ?? event.capability });
    case "capability.revoke":
      return `${listed([event.grant, ...event.below], 10)}, by ${event.by}`;
    case "tool.call":
    case "tool.result":
      return "via" in event ? describeGuarded(event) : describeIntent(event);
    case "mcp.request":
    case "mcp.result":
    case "mcp.server":
    case "mcp.withhold":
      return describeGuarded(event);
    case "model.call":
    case "model.undecoded":
      return describeIntent(event);
    case "file.call":
      return `${event.operation} ${event.path}, by ${event.user}`;
    case "policy.allow":
      return `${event.entry}, by ${event.user}`;
    case "policy.reload":
      return `${counted(event.policy.rules.length, "rule")}, by ${event.user}`;
    case "sensor.lost":
      return `${counted(event.count, "event")} of ${event.source}`;
    default:
      return undefined;
  }
}

function fieldsOf(event: EventBody): string {
  return Object.entries(event)
    .filter(([name]) => !COMMON_FIELDS.has(name))
    .map(([name, value]) => `${name}=${isDeeperThan(DEEPEST_SHOWN, value) ? "…" : JSON.stringify(value)}`)
    .join(" ");
}
