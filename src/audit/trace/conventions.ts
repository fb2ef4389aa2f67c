// Each event in the words of OpenTelemetry's semantic conventions. What they have no name for is under `cordon.`.
import { posix } from "node:path";
import type { RecordedEvent } from "../../core/event.ts";
import type { DecodedApi } from "../../core/intent.ts";
import { type Attributes, clip, type Description, type Value } from "./span.ts";

const PROVIDERS: Record<DecodedApi, string> = {
  anthropic: "anthropic",
  "openai-chat": "openai",
  "openai-responses": "openai",
  gemini: "gcp.gemini",
};

/** Short enough that the JSON around it is never cut, however it is escaped. */
const LONGEST_MESSAGE = 600;

/** Fields of other events that are passed on by name. One that is not listed stays in the record. */
const PLAIN_FIELDS = [
  "answer",
  "below",
  "by",
  "capability",
  "count",
  "entry",
  "expires",
  "grant",
  "host",
  "id",
  "kind",
  "limit",
  "parent",
  "path",
  "paths",
  "port",
  "reason",
  "refs",
  "scope",
  "server",
  "source",
  "state",
  "tool",
  "tornBytes",
  "unsigned",
  "user",
  "uses",
];

/** `withContent` adds what can hold secrets or private text: prompts, arguments, results and statements. */
export function describe(event: RecordedEvent, withContent: boolean): Description {
  const description = particulars(event, withContent);
  const { attributes } = description;
  attributes["cordon.seq"] = event.seq;
  attributes["cordon.witness"] = event.witness;
  if ("decision" in event && event.decision) {
    const { effect, layer, rule, reason } = event.decision;
    attributes["cordon.decision.effect"] = effect;
    attributes["cordon.decision.layer"] = layer;
    attributes["cordon.decision.rule"] = rule;
    attributes["cordon.decision.reason"] = reason;
    if (effect === "deny") description.error = "denied";
  }
  return description;
}

function particulars(event: RecordedEvent, withContent: boolean): Description {
  const content = <T>(value: T): T | undefined => (withContent ? value : undefined);
  switch (event.type) {
    case "run.start":
      return {
        name: `run ${programOf(event.argv[0])}`,
        attributes: {
          "process.executable.name": programOf(event.argv[0]),
          "process.command_args": content(event.argv),
          "user.name": event.user,
          "vcs.ref.base.revision": event.commit,
          "cordon.project": event.project,
          "cordon.run.name": event.name,
          "cordon.run.from": event.from,
          "cordon.profile": event.policy.profile,
          "cordon.isolation": event.enforced.isolation,
          "cordon.vm.accelerator": event.enforced.vm?.accelerator,
          "cordon.image": event.enforced.image,
          "cordon.sensor": event.enforced.sensor,
        },
      };
    case "run.end":
      return {
        name: event.type,
        attributes: { "process.exit.code": event.exitCode, "cordon.run.end": event.reason },
        error: event.reason === "exit" ? exitError(event.exitCode) : event.reason,
      };
    case "resource.sample":
      return {
        name: event.type,
        attributes: {
          "cordon.cpu_ms": event.cpuMs,
          "cordon.memory_bytes": event.memoryBytes,
          "cordon.processes": event.processes,
          "cordon.read_bytes": event.readBytes,
          "cordon.written_bytes": event.writtenBytes,
        },
      };
    case "model.call": {
      const operation = event.api === "gemini" ? "generate_content" : "chat";
      return {
        name: `${operation} ${event.model}`,
        isClient: true,
        attributes: {
          "gen_ai.operation.name": operation,
          "gen_ai.provider.name": PROVIDERS[event.api],
          "gen_ai.request.model": event.model,
          "gen_ai.usage.input_tokens": event.inputTokens,
          "gen_ai.usage.output_tokens": event.outputTokens,
          "gen_ai.input.messages": messages(content(event.prompt), { role: "user" }),
          "gen_ai.output.messages": messages(content(event.reply), { role: "assistant", finish_reason: "unknown" }),
          "server.address": event.host,
        },
      };
    }
    case "tool.call":
      return {
        name: `execute_tool ${event.tool}`,
        attributes: {
          "gen_ai.operation.name": "execute_tool",
          "gen_ai.tool.name": event.tool,
          "gen_ai.tool.type": "function",
          "gen_ai.tool.call.id": event.id,
          "gen_ai.tool.call.arguments": withContent ? JSON.stringify(event.arguments) : undefined,
          ...("via" in event && { "cordon.tool.via": event.via, "cordon.server": event.server }),
        },
      };
    case "tool.result":
      return {
        name: event.type,
        attributes:
          "via" in event
            ? { "cordon.result_bytes": event.bytes }
            : {
                "gen_ai.tool.call.result": content(event.text),
                "cordon.tool.reported_exit_code": event.exitCode,
              },
        error: event.isError ? "tool_error" : undefined,
      };
    case "mcp.request":
      return {
        name: event.method,
        attributes: {
          "mcp.method.name": event.method,
          "cordon.server": event.server,
          "cordon.target": content(event.target),
        },
      };
    case "mcp.result":
      return {
        name: event.type,
        attributes: { "cordon.result_bytes": event.bytes },
        error: event.error && "mcp_error",
      };
    case "process.fork":
      return { name: "fork", attributes: { "process.pid": event.pid, "process.parent_pid": event.ppid } };
    case "process.exec": {
      const seen = "sensor" in event ? event : undefined;
      const program = event.program ?? programOf(seen?.file ?? event.argv[0]);
      return {
        name: `${seen ? "process" : event.decision ? "judge" : "command"} ${program}`,
        attributes: {
          "process.pid": event.pid,
          "process.parent_pid": seen?.ppid,
          "process.executable.name": program,
          "process.executable.path": seen?.file,
          "process.working_directory": event.cwd,
          "process.command_args": content(event.argv),
          "user.name": event.user,
          "cordon.outcome": seen?.outcome,
        },
      };
    }
    case "process.exit":
      return {
        name: event.type,
        attributes: { "process.exit.code": event.exitCode },
        error: exitError(event.exitCode),
      };
    case "process.connect":
      return { name: event.type, attributes: { "server.address": event.host, "server.port": event.port } };
    case "file.read":
    case "file.write":
    case "file.delete":
    case "file.rename":
      return {
        name: event.type,
        attributes: {
          "file.path": event.path,
          "cordon.to": event.type === "file.rename" ? event.to : undefined,
          "cordon.outcome": event.outcome,
          "error.type": event.error,
        },
      };
    case "file.folded":
      return {
        name: event.type,
        attributes: { "file.directory": event.folder, "cordon.access": event.access, "cordon.count": event.count },
      };
    case "net.dns":
      return { name: "dns", isClient: true, attributes: { "dns.question.name": event.host } };
    case "net.connect":
      return {
        name: "connect",
        isClient: true,
        attributes: { "server.address": event.host, "server.port": event.port },
      };
    case "net.close":
      return {
        name: event.type,
        attributes: {
          "network.peer.address": event.address,
          "cordon.bytes_sent": event.bytesSent,
          "cordon.bytes_received": event.bytesReceived,
          "cordon.error": event.error,
        },
        error: event.error ? "_OTHER" : undefined,
      };
    case "http.begin":
    case "http.request": {
      const { status, error } = event.type === "http.request" ? event : { status: undefined, error: undefined };
      return {
        name: event.method,
        isClient: true,
        attributes: {
          "http.request.method": event.method,
          "http.response.status_code": status,
          "server.address": event.host,
          "server.port": event.port,
          "url.scheme": event.scheme,
          "url.path": event.path,
          "url.query": content(event.query || undefined),
          "cordon.error": error,
        },
        error: status !== undefined && status >= 400 ? String(status) : error ? "_OTHER" : undefined,
      };
    }
    case "capability.use":
      return {
        name: `capability.use ${event.capability}`,
        attributes: {
          ...plainFields(event),
          "cordon.operation": event.operation,
          "cordon.writes": event.writes,
          "cordon.target": content(event.target),
        },
      };
    case "finding":
      return {
        name: `finding ${event.kind}`,
        attributes: {
          "cordon.finding.kind": event.kind,
          "cordon.finding.severity": event.severity,
          "cordon.finding.message": content(event.message),
          "cordon.finding.evidence": event.evidence,
          "cordon.finding.response": event.response,
          "file.path": event.path,
        },
      };
    default:
      return { name: event.type, attributes: plainFields(event) };
  }
}

function plainFields(event: object): Attributes {
  const entries = Object.entries(event).filter(([name, value]) => PLAIN_FIELDS.includes(name) && isValue(value));
  return Object.fromEntries(entries.map(([name, value]) => [`cordon.${name}`, value]));
}

function isValue(value: unknown): value is Value {
  return Array.isArray(value) ? value.every((item) => typeof item === "string") : typeof value !== "object";
}

function messages(text: string | undefined, sender: object): string | undefined {
  return text && JSON.stringify([{ ...sender, parts: [{ type: "text", content: clip(text, LONGEST_MESSAGE) }] }]);
}

function exitError(exitCode: number | undefined): string | undefined {
  return exitCode ? String(exitCode) : undefined;
}

function programOf(file: string = ""): string {
  return posix.basename(file);
}
