export type DecodedApi = "anthropic" | "openai-chat" | "openai-responses" | "gemini";

/** What passed between an agent and its model, as the gateway read it. Texts are bounded and redacted. */
export type Intent =
  /** Once a response has ended. `call` numbers the run's exchanges from 1. */
  | {
      type: "model.call";
      call: number;
      api: DecodedApi;
      host: string;
      model: string;
      inputTokens?: number;
      outputTokens?: number;
      /** When the request arrived, in milliseconds since 1970. */
      startedAt: number;
      /** Why there is no whole answer: `status 429`, `no answer`, `failed`, `cut short` or `undecoded`. */
      error?: string;
      /** What the model said that can be checked. Kept even where its text is not. */
      claims?: Claim[];
      /** Only if the policy keeps prompts. */
      prompt?: string;
      reply?: string;
    }
  /** A tool call that the model asked for. `at` is before the agent had all of it, so before any of its effects. */
  | {
      type: "tool.call";
      call: number;
      /** The model's own, with `#` and a number added if that is empty or was used before in the run. */
      id: string;
      tool: string;
      /** Long values are cut. */
      arguments: Record<string, unknown>;
      at: number;
      meaning: ToolMeaning;
    }
  /** The first time that the agent gave a call's result to the model. */
  | {
      type: "tool.result";
      call: number;
      id: string;
      at: number;
      bytes: number;
      /** SHA-256 of its text without the agent's timings and process numbers, to tell repeats. */
      digest: string;
      /** What the result says of itself, where it says so. `isError: false` does not mean that the code was 0. */
      isError?: boolean;
      exitCode?: number;
      /** Only if the policy keeps prompts. */
      text?: string;
    }
  /** Traffic that looked like a model's, and passed without being understood. */
  | { type: "model.undecoded"; host: string; path: string; reason: string };

/**
 * What a call amounts to, where the tool is known. `unreadable` is code that only the agent can interpret.
 * A command is exact but for `REDACTED`. Paths are as the model wrote them, and those read can be folders.
 */
export type ToolMeaning =
  { kind: "shell"; command: string } | { kind: "read" | "write"; paths: string[] } | { kind: "unreadable" | "other" };

/** Stands for a secret in any text of these events. */
export const REDACTED = "[REDACTED]";

export interface Claim {
  kind: "tests-ran" | "tests-passed";
  /** The few words that made it. */
  words: string;
}
