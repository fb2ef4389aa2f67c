const GRACE_MS = 2000;
const LOOK_EVERY_MS = 40;
/** More than one, so that a stalled event loop gets to read before a connection counts as idle. */
const QUIET_LOOKS = 2;

export interface Outgoing {
  readonly done: Promise<unknown>;
  readonly bytesSent: number;
  /** Whether bytes from the sandbox are waiting to leave. */
  isSending(): boolean;
  cut(): void;
}

/** Ends a connection once it has nothing more to send, or when the grace period is over. */
export async function windDown(connection: Outgoing): Promise<void> {
  let sent = connection.bytesSent;
  let quietLooks = 0;
  const look = setInterval(() => {
    quietLooks = connection.isSending() || connection.bytesSent !== sent ? 0 : quietLooks + 1;
    sent = connection.bytesSent;
    if (quietLooks === QUIET_LOOKS) connection.cut();
  }, LOOK_EVERY_MS);
  const deadline = setTimeout(() => connection.cut(), GRACE_MS);
  await connection.done;
  clearInterval(look);
  clearTimeout(deadline);
}
