const POLL_MS = 20;
/** A timer that is given more fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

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

/** Settles as `work` does, or resolves to undefined once the time is up. */
export function waitAtMost<T>(work: Promise<T>, milliseconds: number): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), milliseconds);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
