import type { Duplex } from "node:stream";

/** Copies both ways. One direction may end before the other, and a side that breaks off takes the other with it. */
export function joinStreams(one: Duplex, other: Duplex): void {
  const copy = (from: Duplex, to: Duplex): void => {
    from.on("error", () => to.destroy());
    from.on("close", () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy()));
    from.pipe(to);
  };
  copy(one, other);
  copy(other, one);
}
