import { canonicalHost, portOfUrl } from "../../core/host.ts";
import type { HostContext } from "../../core/host-context.ts";
import { pathPatternProblem } from "../../core/http-path.ts";
import type { HostRule } from "../../core/policy.ts";
import { refusal } from "../problems.ts";
import { webUrl } from "../web-url.ts";
import { withoutLogin } from "./logins.ts";

const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];
const SECRET_VARIABLE = /token|secret|passw|auth|key/i;
const SHORTEST_SECRET = 12;
/** A setting that names one of these is no reason to let it lead to a private address. */
const PUBLIC_HOST =
  /(^|\.)(npmjs\.org|yarnpkg\.com|pypi\.org|pythonhosted\.org|crates\.io|golang\.org|googleapis\.com|maven\.org|maven\.apache\.org|debian\.org|ubuntu\.com|github\.com|githubusercontent\.com)$/;

export interface Mirror {
  /** Without user, password, query or fragment. */
  url: string;
  /** As a rule spells it. */
  host: string;
  port: number;
  /** Without a final slash, so empty at the top. */
  path: string;
}

/** Undefined unless `text` is an http or https URL that a sandbox could reach. */
export function parseMirror(text: string): Mirror | undefined {
  const url = webUrl(withoutLogin(text));
  if (!url) return undefined;
  const isLoopback = LOOPBACK_NAMES.includes(url.hostname);
  const host = isLoopback ? "localhost" : canonicalHost(url.hostname);
  const path = url.pathname.replace(/\/{2,}/g, "/").replace(/\/$/, "");
  if (!host || path.includes("*") || pathPatternProblem(`${path}/`)) return undefined;
  // Inside, the forwarded port is on 127.0.0.1 only.
  if (isLoopback && url.hostname !== "127.0.0.1") url.hostname = "localhost";
  return {
    url: url.origin + path + (url.pathname.endsWith("/") ? "/" : ""),
    host,
    port: portOfUrl(url),
    path,
  };
}

/** Collects the entries of one preset. */
export class Mirrors {
  private readonly rule: string;
  private readonly secrets: string[];
  private readonly entries = new Map<string, HostRule>();

  constructor(rule: string, host: HostContext, toolSecrets: string[] = []) {
    const variables = Object.entries(host.env).flatMap(([name, value]) =>
      value && SECRET_VARIABLE.test(name) ? [value] : [],
    );
    this.rule = rule;
    this.secrets = [...toolSecrets, ...variables].filter((secret) => secret.length >= SHORTEST_SECRET);
  }

  get rules(): HostRule[] {
    return [...this.entries.values()];
  }

  /** The errors name the setting and not its value, which can hold a password. */
  parse(text: string, setting: string): Mirror {
    const mirror = parseMirror(text);
    if (!mirror) {
      throw refusal(
        `${setting} is not an http or https URL with a name or an IPv4 address and a plain path, or it uses an unset variable.`,
        "Correct that setting, or allow the registry's host instead of the preset.",
      );
    }
    if (mirror.path.split("/").some((step) => this.secrets.includes(step))) {
      throw refusal(
        `${setting} has a token in its path, which the sandbox would get.`,
        "Use a URL without the token, or allow the registry's host instead of the preset.",
      );
    }
    return mirror;
  }

  /** Opens GET and HEAD below a URL. */
  open(text: string, setting: string = text): Mirror {
    const mirror = this.parse(text, setting);
    this.allowReading(mirror);
    return mirror;
  }

  allowReading(mirror: Mirror, below: string = mirror.path): void {
    this.add(mirror, ["GET", "HEAD"], below ? [below, `${below}/**`] : undefined);
  }

  /** For the few requests that only read although they are POSTs. */
  allowQueries(mirror: Mirror, paths: string[]): void {
    this.add(
      mirror,
      ["POST"],
      paths.map((path) => mirror.path + path),
    );
  }

  private add({ host, port }: Mirror, methods: string[], paths: string[] | undefined): void {
    this.entries.set(`${host}:${port} ${methods} ${paths}`, {
      host,
      ports: [port],
      rule: this.rule,
      methods,
      ...(paths && { paths }),
      ...(!PUBLIC_HOST.test(host) && { mayBePrivate: true }),
    });
  }
}
