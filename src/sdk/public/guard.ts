import { errorMessage } from "../../core/errors.ts";
import type { Driver } from "../driver.ts";
import { DeniedError, invalid } from "../errors.ts";

export type ToolFunction = (...args: never[]) => unknown;

/** Where the tool objects of agent libraries keep their function. */
const FUNCTION_KEYS = ["execute", "run", "handler"] as const;

export type Tool = ToolFunction | { name?: string; execute?: ToolFunction; run?: ToolFunction; handler?: ToolFunction };

export type Guarded<T> = T extends (...args: infer Args) => infer Result
  ? (...args: Args) => Promise<Awaited<Result>>
  : { [Key in keyof T]: Key extends (typeof FUNCTION_KEYS)[number] ? Guarded<T[Key]> : T[Key] };

export interface GuardContext {
  driver: Driver;
  id: string;
  onCall(): void;
}

type Callable = (...args: unknown[]) => unknown;

export function guardTool(context: GuardContext, tool: Tool, givenName?: string): unknown {
  const name = givenName ?? tool?.name;
  if (typeof name !== "string" || !name) {
    throw invalid("name", "The tool has no name for rules to know it by.", 'Call guard("name", tool).');
  }
  if (typeof tool === "function") {
    return Object.defineProperty(guardFunction(context, name, tool as Callable), "name", { value: name });
  }
  const guarded = FUNCTION_KEYS.flatMap((key) => {
    const run = tool?.[key] as Callable | undefined;
    return typeof run === "function" ? [[key, guardFunction(context, name, run.bind(tool))]] : [];
  });
  if (guarded.length > 0)
    return Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, Object.fromEntries(guarded));
  throw invalid("tool", `Expected a function, or an object with one as ${FUNCTION_KEYS.join(", ")}.`);
}

function guardFunction({ driver, id, onCall }: GuardContext, tool: string, run: Callable): Callable {
  return async function (this: unknown, ...given: unknown[]): Promise<unknown> {
    const { args, judged } = frozen(given);
    const { signal, abortSignal = signal } = (given[1] ?? {}) as { signal?: unknown; abortSignal?: unknown };
    const acting = { signal: abortSignal instanceof AbortSignal ? abortSignal : undefined };
    onCall();
    const { call, decision } = await driver.beginTool(id, { tool, arguments: judged }, acting);
    if (decision.effect !== "allow") throw new DeniedError(decision);
    const outcome = { bytes: 0, isError: true };
    try {
      const result = await run.apply(this, args);
      Object.assign(outcome, { bytes: sizeOf(result), isError: false });
      return result;
    } finally {
      // The tool has had its effect. An error now would have the caller try it again.
      await driver.endTool(id, call, outcome).catch((error: unknown) => {
        process.emitWarning(`The end of ${tool} was not recorded: ${errorMessage(error)}`, "CordonWarning");
      });
    }
  };
}

/**
 * A first argument that is an object is the tool's input, and the rest is its library's context. Otherwise rules see
 * all as `args`. The tool gets a copy, so that it runs with what was judged, however long a person took.
 */
function frozen(given: unknown[]): { args: unknown[]; judged: Record<string, unknown> } {
  const [first, ...rest] = given;
  try {
    if (Object.prototype.toString.call(first) === "[object Object]") {
      const input = structuredClone(first);
      return { args: [input, ...rest], judged: asJson(input) };
    }
    const args = structuredClone(given);
    return { args, judged: args.length > 0 ? asJson({ args }) : {} };
  } catch (error) {
    throw invalid("arguments", `They are not plain data, so no rule can judge them. ${errorMessage(error)}`);
  }
}

function asJson(value: unknown): Record<string, unknown> {
  const spell = (_: string, inner: unknown): unknown =>
    typeof inner === "bigint" ? String(inner) : inner instanceof Map || inner instanceof Set ? [...inner] : inner;
  return JSON.parse(JSON.stringify(value, spell));
}

function sizeOf(result: unknown): number {
  try {
    return Buffer.byteLength(
      typeof result === "string" || result instanceof Uint8Array ? result : JSON.stringify(result),
    );
  } catch {
    return 0;
  }
}
