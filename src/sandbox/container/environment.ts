import type { HostContext } from "../../core/host-context.ts";

/** These say how to show text, and hold no secret. */
const PRESENTATION =
  /^(TERM|COLORTERM|NO_COLOR|FORCE_COLOR|LANG|LANGUAGE|TZ|LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME))$/;

/** The environment of a process inside, before the policy adds to it. */
export function baseEnvironment(host: HostContext, user: string, home: string, path: string): Record<string, string> {
  const env: Record<string, string> = { PATH: path, HOME: home, USER: user, LOGNAME: user };
  for (const [name, value] of Object.entries(host.env)) {
    if (value !== undefined && PRESENTATION.test(name)) env[name] = value;
  }
  return env;
}
