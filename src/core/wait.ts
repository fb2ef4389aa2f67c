const POLL_MS = 20;

export function pause(milliseconds: number = POLL_MS): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Resolves to the first truthy result, or to undefined once the time is up. */
export async function pollFor<T>(attempt: () => T, milliseconds: number = Infinity): Promise<T | undefined> {
  const deadline = Date.now() + milliseconds;
  for (;;) {
    const result = attempt();
    if (result) return result;
    if (Date.now() >= deadline) return undefined;
    await pause();
  }
}
