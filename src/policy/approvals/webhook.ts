import type { Ask } from "./desk.ts";

const TIME_LIMIT_MS = 10_000;

/** Tells a webhook that an ask is waiting. Its reply approves nothing. */
export async function announce(
  url: string,
  run: { id: string; name?: string; project: string },
  ask: Ask,
  signal: AbortSignal,
): Promise<void> {
  const { waiting: _, ...fields } = ask;
  // Chat services show `text` as markup, so it holds nothing that the workload chose.
  const text = `Cordon run ${run.id} is waiting for approval. See it with: cordon approvals`;
  const target = new URL(url);
  const headers: Record<string, string> = { "content-type": "application/json" };
  if (target.username || target.password) {
    headers.authorization = `Basic ${Buffer.from(decodeURIComponent(`${target.username}:${target.password}`)).toString("base64")}`;
    target.username = target.password = "";
  }
  const response = await fetch(target, {
    method: "POST",
    headers,
    body: JSON.stringify({
      version: 1,
      type: "approval.request",
      text,
      run: run.id,
      name: run.name,
      project: run.project,
      ...fields,
    }),
    redirect: "error",
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIME_LIMIT_MS)]),
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`it answered ${response.status}`);
}
