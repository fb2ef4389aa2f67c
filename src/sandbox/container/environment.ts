import type { HostContext } from "../../core/host-context.ts";

/** These say how to show text, and hold no secret. */
const PRESENTATION = new Set([
  ...["TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "LANG", "LANGUAGE", "TZ"],
  ...["LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"],
]);

/** The environment of a process inside, before the policy adds to it. */
export function baseEnvironment(host: HostContext, user: string, home: string, path: string): Record<string, string> {
  return { PATH: path, HOME: home, USER: user, LOGNAME: user, ...presentationOf(host) };
}

export function presentationOf(host: HostContext): Record<string, string> {
  const env: Record<string, string> = {};
  for (const [name, value] of Object.entries(host.env)) {
    if (value !== undefined && PRESENTATION.has(name)) env[name] = value;
  }
  return env;
}

const USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/** An image sets these for a user and a machine that the sandbox does not have. */
const SANDBOXES_OWN = ["HOME", "USER", "LOGNAME", "HOSTNAME", "PWD"];

/** What an image adds to that. It seldom has the host's locale, so the one that every C library has stands in. */
export function imageEnvironment(host: HostContext, settings: Record<string, string>): Record<string, string> {
  const locales = Object.keys(host.env).filter((name) => /^(LANG$|LC_)/.test(name) && PRESENTATION.has(name));
  const standIn = (name: string): string => settings.LANG ?? (/utf-?8/i.test(host.env[name] ?? "") ? "C.UTF-8" : "C");
  return Object.fromEntries([
    ["PATH", USUAL_PATH],
    ...locales.filter((name) => host.env[name]).map((name) => [name, standIn(name)]),
    ...Object.entries(settings).filter(([name]) => !SANDBOXES_OWN.includes(name)),
  ]);
}
