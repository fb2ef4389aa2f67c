// OpenTelemetry's standard variables. No error here shows a value: a header or a URL can hold a secret.
import { readFileSync } from "node:fs";
import { validateHeaderName, validateHeaderValue } from "node:http";
import { resolve } from "node:path";
import type { Attributes } from "../../audit/trace/span.ts";
import { CordonError, errorCode } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { LONGEST_TIMER_MS } from "../../core/wait.ts";

const PREFIX = "OTEL_EXPORTER_OTLP_";
const TRACES_PATH = "/v1/traces";
const DEFAULT_TIMEOUT_MS = 10_000;

export interface ReceiverSettings {
  url: URL;
  headers: Record<string, string>;
  protocol: "http/protobuf" | "http/json";
  gzip: boolean;
  /** For one attempt. 0 is no limit. */
  timeoutMs: number;
  tls: { ca?: Buffer; cert?: Buffer; key?: Buffer };
}

interface Variable {
  name: string;
  value: string;
}

/** `given` is the URL on the command line. There is no default: a record goes only where it is sent. */
export function receiverSettings(host: HostContext, given: string | undefined): ReceiverSettings {
  const setting = (suffix: string): Variable | undefined =>
    variable(host, `${PREFIX}TRACES_${suffix}`) ?? variable(host, PREFIX + suffix);
  const endpoint = given === undefined ? setting("ENDPOINT") : { name: "--otlp", value: given };
  if (!endpoint) {
    throw new CordonError("There is nowhere to export to.", {
      remedy: `Give --otlp URL or --output FILE, or set ${PREFIX}ENDPOINT.`,
    });
  }
  const file = (suffix: string): Buffer | undefined => fileOf(host, setting(suffix));
  return {
    url: urlOf(endpoint),
    headers: headersOf(setting("HEADERS")),
    protocol: oneOf(setting("PROTOCOL"), ["http/protobuf", "http/json"]),
    gzip: oneOf(setting("COMPRESSION"), ["none", "gzip"]) === "gzip",
    timeoutMs: timeoutOf(setting("TIMEOUT")),
    tls: { ca: file("CERTIFICATE"), cert: file("CLIENT_CERTIFICATE"), key: file("CLIENT_KEY") },
  };
}

export function resourceAttributes(host: HostContext): Attributes {
  const given = Object.fromEntries(pairsOf(variable(host, "OTEL_RESOURCE_ATTRIBUTES")));
  return { ...given, "service.name": variable(host, "OTEL_SERVICE_NAME")?.value ?? given["service.name"] ?? "cordon" };
}

/** An empty variable counts as unset. */
function variable(host: HostContext, name: string): Variable | undefined {
  const value = host.env[name]?.trim();
  return value ? { name, value } : undefined;
}

function urlOf({ name, value }: Variable): URL {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new CordonError(`${name} is not an http or https URL.`, { remedy: "Write it like http://localhost:4318" });
  }
  if (url.username || url.password) {
    throw new CordonError(`${name} holds a login.`, {
      remedy: `Give it as an Authorization header in ${PREFIX}HEADERS.`,
    });
  }
  const isWhole = name === `${PREFIX}TRACES_ENDPOINT` || (name === "--otlp" && url.pathname.endsWith(TRACES_PATH));
  if (!isWhole) url.pathname = url.pathname.replace(/\/$/, "") + TRACES_PATH;
  return url;
}

function headersOf(setting: Variable | undefined): Record<string, string> {
  const pairs = pairsOf(setting, (name, value) => {
    validateHeaderName(name);
    validateHeaderValue(name, value);
  });
  return Object.fromEntries(pairs.map(([name, value]) => [name.toLowerCase(), value]));
}

function pairsOf(setting: Variable | undefined, check?: (name: string, value: string) => void): [string, string][] {
  const entries = setting?.value.split(",").filter((entry) => entry.trim() !== "") ?? [];
  return entries.map((entry, index) => {
    try {
      const split = entry.indexOf("=");
      const [name, value] = [entry.slice(0, split).trim(), decodeURIComponent(entry.slice(split + 1).trim())];
      if (split === -1 || name === "") throw new Error("no name");
      check?.(name, value);
      return [name, value];
    } catch {
      throw new CordonError(`Entry ${index + 1} of ${setting?.name} is not a valid NAME=VALUE.`, {
        remedy: "Separate entries with commas. In a value, write a comma as %2C and a percent sign as %25.",
      });
    }
  });
}

/** The first choice is the default. */
function oneOf<const Choice extends string>(setting: Variable | undefined, choices: [Choice, Choice]): Choice {
  const choice = setting ? choices.find((one) => one === setting.value.toLowerCase()) : choices[0];
  if (choice) return choice;
  throw new CordonError(`Cordon does not support that ${setting?.name}.`, {
    remedy: `Set it to ${choices.join(" or ")}.`,
  });
}

function timeoutOf(setting: Variable | undefined): number {
  if (!setting) return DEFAULT_TIMEOUT_MS;
  if (/^\d+$/.test(setting.value)) return Math.min(Number(setting.value), LONGEST_TIMER_MS);
  throw new CordonError(`${setting.name} is not a number.`, { remedy: "Give it in milliseconds, such as 10000." });
}

function fileOf(host: HostContext, setting: Variable | undefined): Buffer | undefined {
  try {
    return setting && readFileSync(resolve(host.cwd, setting.value));
  } catch (cause) {
    throw new CordonError(`Cannot read the file that ${setting?.name} names (${errorCode(cause)}).`, {
      remedy: "Set it to the path of a PEM file.",
    });
  }
}
