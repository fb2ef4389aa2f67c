import { insideName } from "../core/host.ts";
import type { BrokeredRun } from "./brokered-run.ts";
import type { Grant } from "./grant.ts";
import type { Holder } from "./grant-table.ts";
import type { Endpoint } from "./provider.ts";
import { Refusal } from "./refusal.ts";

export const STRANGE_TOKEN = "The request's token does not belong to this sandbox.";

/** All that is known of a connection besides its bytes. The supervisor says it, and the sandbox cannot. */
export interface Arrival {
  destination: Endpoint;
  holder: Holder;
  /** For a protocol other than HTTP: whether `network.allow` also opens the destination. */
  isListed: boolean;
}

export interface Channel extends Arrival {
  run: BrokeredRun;
}

export function grantsAt({ destination }: Pick<Arrival, "destination">, grants: Grant[]): Grant[] {
  return grants.filter(({ started }) =>
    started.service.destinations.some(
      ({ host, port }) => insideName(host) === destination.host && port === destination.port,
    ),
  );
}

/** Why a channel has no grant to use at its destination. */
export function noGrantFor(channel: Channel, token: string | undefined): Refusal {
  const { host, port } = channel.destination;
  if (token !== undefined) return new Refusal("", `The token is not for ${host}:${port}.`);
  return grantsAt(channel, channel.run.table.held(channel.holder)).length > 0
    ? new Refusal("require_token", "The request brings no token.", "Send the capability's token.")
    : new Refusal("", `This container holds no grant for ${host}:${port}.`);
}
