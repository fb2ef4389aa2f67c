import type { EventBody } from "../core/event.ts";

/** What a request did beyond what its method says. */
export interface RequestTraits {
  sendsData?: boolean;
  overridesMethod?: boolean;
}

export function traitsIn(event: EventBody): RequestTraits {
  if (event.type !== "http.begin" && event.type !== "http.request") return {};
  return { ...(event.sendsData && { sendsData: true }), ...(event.overridesMethod && { overridesMethod: true }) };
}
