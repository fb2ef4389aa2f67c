/** What gives back each thing that has been taken so far, in the order of taking. */
export type Undo = (() => unknown)[];

/** Takes every step, the last first. One that fails holds up no other, and the first failure is thrown at the end. */
export async function undoAll(undo: Undo): Promise<void> {
  const failures: unknown[] = [];
  for (const step of undo.splice(0).reverse()) {
    try {
      await step();
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}
