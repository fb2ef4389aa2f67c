import type { Duplex } from "node:stream";
import { denial } from "../decide.ts";
import { Relay } from "../relay.ts";
import { screenClient } from "../server-name.ts";
import type { OpenedConnection } from "./opened-connection.ts";
import { couldBeWebServer, RequestTripwire } from "./recognise.ts";

/**
 * Carries another protocol, where only a rule asked to look. A client's bytes prove nothing, since a web server
 * may skip them and read on. So they are watched until the server has answered as no web server would.
 */
export async function carryUndecoded(
  connection: OpenedConnection,
  client: Duplex,
  server: Duplex,
  spilled: Buffer,
): Promise<void> {
  const { destination, services } = connection;
  connection.review = () => connection.refuseUnseen();
  const event = { type: "net.undecoded", ...destination, reason: "It is not HTTP, so no http rule applies." } as const;
  const isSilent = client.readableEnded && spilled.length === 0;
  const refusal = connection.review() ?? (isSilent ? undefined : await services.journal.undecoded(event));
  if (refusal) return connection.recordRefusal(refusal).then(() => connection.cut());

  let tripwire: RequestTripwire | undefined = new RequestTripwire();
  const refuse = (): false => {
    const reason = `The connection to ${destination.host}:${destination.port} began as another protocol, but may be HTTP.`;
    void connection.recordRefusal(denial("gateway.http", reason));
    return false;
  };
  const relay = new Relay(client, server, {
    outward: (chunk) => (tripwire?.isTripped(chunk) ? refuse() : connection.meter(chunk)),
    inward(chunk: Buffer): boolean {
      if (tripwire && !isSilent && couldBeWebServer(chunk)) return refuse();
      tripwire = undefined;
      return true;
    },
  });
  // Where the server spoke first, the client's opening is yet to come, and can still be TLS for another name.
  const opening = await screenClient(client, destination.host, services.limits.helloTime);
  if (opening.refusal) await connection.recordRefusal(opening.refusal).then(() => connection.cut());
  else relay.openOutward(Buffer.concat([spilled, opening.bytes]));
  await relay.done;
  connection.error ??= relay.error;
}
