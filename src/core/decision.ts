export interface Decision {
  effect: "allow" | "deny" | "ask";
  layer: "policy" | "gateway" | "sandbox" | "workspace";
  /** What decided, as the person would find it: `network.allow[0]`, `--allow npm`, `network.unlisted`. */
  rule: string;
  reason: string;
  /** How to allow what was denied. */
  remedy?: string;
}

export interface ConnectAction {
  on: "connect";
  host: string;
  port: number;
}

export type Action = ConnectAction;

/** Asked about an action that a layer's own grants allow. Returns a decision only to narrow it. */
export type Judge = (action: Action) => Promise<Decision | undefined>;
