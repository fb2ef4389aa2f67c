import type { PostgresSpec } from "../../../core/capabilities/postgres.ts";
import { CordonError } from "../../../core/errors.ts";
import { canonicalHost, insideName } from "../../../core/host.ts";

export interface Login {
  user: string;
  password: string;
  /** The password as the URL spells it. */
  encodedPassword: string;
  port: number;
  tls: "never" | "if offered" | "always";
  /** Paths of PEM files. */
  files: { ca?: string; cert?: string; key?: string };
}

const TLS_BY_MODE = new Map<string, Login["tls"]>([
  ["disable", "never"],
  ["allow", "if offered"],
  ["prefer", "if offered"],
  ["require", "always"],
  ["verify-ca", "always"],
  ["verify-full", "always"],
]);

/** libpq lets these replace parts of the URL. */
const OVERRIDES = ["host", "hostaddr", "port", "user", "password", "service"];

function sourceOf({ credential }: PostgresSpec): string {
  if ("env" in credential) return `the variable ${credential.env}`;
  return "file" in credential ? `the file ${credential.file}` : "its command";
}

/** No error quotes the URL: where it is malformed, any part of it may be the password. */
export function readLoginUrl(text: string, spec: PostgresSpec): Login {
  const problem = (what: string, remedy: string): CordonError =>
    new CordonError(`The credential, from ${sourceOf(spec)}, ${what}.`, { remedy });
  const form = "Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode signs in the password.";
  const decoded = (part: string): string => {
    try {
      if (!part.includes("%00")) return decodeURIComponent(part);
    } catch {}
    throw problem("has a malformed percent sign", form);
  };

  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  if (!url || !/^postgres(ql)?:$/.test(url.protocol) || !url.username || url.hash) {
    throw problem("is not a connection URL with a user", form);
  }
  const query = url.searchParams;
  const override = OVERRIDES.find((key) => query.has(key));
  if (override) throw problem(`has the parameter ${override}`, form);
  if (insideName(canonicalHost(url.hostname) ?? "") !== insideName(canonicalHost(spec.host) ?? spec.host)) {
    throw problem(`is for another host than ${spec.host}`, "Name the same host in the policy and in the URL.");
  }
  const port = Number(url.port || (spec.port ?? 5432));
  if (port !== (spec.port ?? port) || port === 0) {
    throw problem(`is for another port than ${spec.port ?? 5432}`, "Name the same port in the policy and in the URL.");
  }
  const asksForTls = query.get("ssl") === "true" || query.get("channel_binding") === "require";
  const tls = TLS_BY_MODE.get(query.get("sslmode") ?? "prefer");
  if (!tls) throw problem("has an unknown sslmode", `Use one of: ${[...TLS_BY_MODE.keys()].join(", ")}.`);
  const [ca, cert, key] = ["sslrootcert", "sslcert", "sslkey"].map((parameter) => {
    const path = query.get(parameter) ?? undefined;
    if (path === undefined || path.startsWith("/")) return path;
    if (parameter === "sslrootcert" && path === "system") return undefined;
    throw problem(`has a relative path in ${parameter}`, "Make it absolute.");
  });
  return {
    user: decoded(url.username),
    password: decoded(url.password),
    encodedPassword: url.password,
    port,
    tls: asksForTls || (tls === "if offered" && query.has("sslrootcert")) ? "always" : tls,
    files: { ca, cert, key },
  };
}
