/** The layers that this process is to do without. `driver.ts` fills it before a run starts. */
export const failed = new Set<string>();
