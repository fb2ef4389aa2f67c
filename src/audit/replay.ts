import type { BrokeredDestination, Capability } from "../core/capability.ts";
import type { Action, Decision, ToolAction } from "../core/decision.ts";
import type { EventBody } from "../core/event.ts";
import { HOOK_REFUSAL } from "../core/hook.ts";
import { REDACTED } from "../core/intent.ts";
import type { Policy } from "../core/policy.ts";
import { counted, listed } from "../core/text.ts";
import { describeAction, type Judged, judgedIn } from "./actions.ts";
import { type RequestTraits, traitsIn } from "./traits.ts";

const MAX_CHANGES = 1000;

interface Destination {
  host: string;
  port: number;
}

/** What the policy under trial says. */
export interface Decider {
  decide(action: Action, traits?: RequestTraits): Decision;
  decideName(host: string): Decision;
  refuseAddress(destination: Destination, address: string): Decision | undefined;
  seesRequests(destination: Destination): boolean;
  /** Adds to where the policy's capabilities lead. */
  addBrokered(destinations: BrokeredDestination[]): void;
  /** Whose traffic or tool comes next: an MCP server's, or the agent's own. */
  actAs(server: string | undefined): void;
  taint(): void;
}

export interface Change {
  subject: string;
  count: number;
  /** An action that a person was asked about counts as `ask`, whatever the answer was. */
  before: { effect: Decision["effect"]; rule: string };
  after: Decision;
}

export interface Replay {
  /** How many recorded decisions were made again, and how many of them came out otherwise. */
  decisions: number;
  changed: number;
  changes: Change[];
  /** Sentences on what the record cannot tell. */
  unknown: string[];
}

/** Makes a run's decisions again under another policy. */
export async function replayRun(events: AsyncIterable<EventBody>, policy: Policy, decider: Decider): Promise<Replay> {
  const replay = new RunReplay(policy, decider);
  for await (const event of events) replay.add(event);
  return replay.result();
}

/** The result for a person. It can hold hostile text, which the caller escapes. */
export function replayLines(id: string, { decisions, changed, changes, unknown }: Replay): string[] {
  const unlisted = changed - changes.reduce((sum, { count }) => sum + count, 0);
  return [
    `run ${id}: ${changed} of ${counted(decisions, "decision")} would change`,
    ...changes.flatMap(({ subject, count, before, after }) => [
      `  ${before.effect} -> ${after.effect}  ${subject} (${counted(count, "time")})`,
      `    ${after.rule}: ${after.reason}`,
    ]),
    ...(unlisted > 0 ? [`  and ${unlisted} more`] : []),
    ...unknown.map((sentence) => `  cannot tell: ${sentence}`),
  ];
}

class RunReplay {
  private readonly policy: Policy;
  private readonly decider: Decider;
  private readonly changes = new Map<string, Change>();
  private decisions = 0;
  private changed = 0;
  private lost = 0;
  private cutPaths = 0;
  private cutTargets = 0;
  private cutCalls = 0;
  private hasRedactedQuery = false;
  private hasRedactedArguments = false;
  private hadExecRules = false;
  private pastCapabilities: Capability[] = [];
  /** Names that were looked up and never dialled map to their decision, and the others to undefined. */
  private readonly lookups = new Map<string, Decision | undefined>();
  /** Destinations whose requests the new policy looks at, and whether the record holds any. */
  private readonly watched = new Map<string, boolean>();

  constructor(policy: Policy, decider: Decider) {
    this.policy = policy;
    this.decider = decider;
  }

  add(event: EventBody): void {
    if (event.type === "run.start") this.hadExecRules = event.policy?.rules?.some(({ on }) => on === "exec") ?? false;
    if (event.type === "run.start") this.pastCapabilities = event.policy?.capabilities ?? [];
    if (event.type === "capability.grant") this.adoptDestinations(event.capability, event.destinations ?? []);
    if (event.type === "sensor.lost") this.lost += event.count;
    if (event.type === "run.taint") this.decider.taint();
    const server = "server" in event ? event.server : undefined;
    this.decider.actAs(server);
    if (event.type === "net.dns" && server === undefined && !this.lookups.has(event.host))
      this.lookups.set(event.host, event.decision);
    const judged = judgedIn(event);
    if (!judged) return;
    const { action } = judged;
    if (action.on === "http" && action.path.endsWith("…")) {
      this.cutPaths++;
      return;
    }
    if (action.on === "capability" && action.target.endsWith("…")) {
      this.cutTargets++;
      return;
    }
    if (action.on === "tool" && this.readsMissingArguments(action)) {
      this.cutCalls++;
      return;
    }
    if (action.on === "exec") this.hasRedactedArguments ||= action.args.some((word) => word.includes(REDACTED));
    const after = this.decideAgain(event, judged);
    this.compare(describeAction(action), judged.decision, after);
    if (action.on === "connect") {
      this.lookups.set(action.host, undefined);
      const label = describeAction(action);
      const isWatched = after.effect !== "deny" && this.decider.seesRequests(action);
      if (isWatched && !this.watched.has(label)) this.watched.set(label, false);
    } else if (action.on === "http") {
      this.watched.set(`${action.host}:${action.port}`, true);
      this.hasRedactedQuery ||= /REDACTED|…$/.test(action.query);
    }
  }

  result(): Replay {
    this.decider.actAs(undefined);
    for (const [host, before] of this.lookups) {
      if (before) this.compare(`lookup of ${host}`, before, this.decider.decideName(host));
    }
    const { decisions, changed } = this;
    return { decisions, changed, changes: [...this.changes.values()], unknown: this.gaps() };
  }

  private readsMissingArguments(action: ToolAction): boolean {
    const isRead = this.policy.rules.some(({ on, when }) => on === "tool" && when?.includes("arguments"));
    return isRead && /\[REDACTED\]|…(?:"| \(\d+ characters)/.test(JSON.stringify(action.arguments));
  }

  /** Only a started broker knows where a capability leads, so one of the same name is taken to lead where it did. */
  private adoptDestinations(name: string, destinations: BrokeredDestination[]): void {
    const rule = this.policy.capabilities?.find((capability) => capability.name === name)?.rule;
    if (rule) this.decider.addBrokered(destinations.map((destination) => ({ ...destination, rule })));
  }

  private decideAgain(event: EventBody, { action }: Judged): Decision {
    if (action.on === "http") {
      const connection = this.decider.decide({ on: "connect", host: action.host, port: action.port });
      if (connection.effect === "deny") return connection;
    }
    const decision = this.decider.decide(action, traitsIn(event));
    if (event.type !== "net.connect" || !event.address || decision.effect === "deny") return decision;
    return this.decider.refuseAddress(event, event.address) ?? decision;
  }

  private compare(subject: string, past: Decision, after: Decision): void {
    // A limit, a wrong server name or broken framing is not for the lists or the rules to change.
    if (past.effect === "deny" && /^(gateway\.(?!address$|path$)|network\.max_sent)/.test(past.rule)) return;
    if (past.rule === HOOK_REFUSAL) return;
    // Nor are a grant's bounds, which only the broker can read.
    if (past.effect === "deny" && past.layer === "broker") return;
    this.decisions++;
    const effect = past.approval !== undefined || past.layer === "approval" ? "ask" : past.effect;
    if (effect === after.effect) return;
    this.changed++;
    const key = [subject, effect, after.effect, after.rule].join("\n");
    const known = this.changes.get(key);
    if (known) known.count++;
    else if (this.changes.size < MAX_CHANGES) {
      this.changes.set(key, { subject, count: 1, before: { effect, rule: past.rule }, after });
    }
  }

  private gaps(): string[] {
    const { rules, network } = this.policy;
    const closed = [...this.watched].flatMap(([label, isSeen]) => (isSeen ? [] : [label]));
    const execGap = this.hadExecRules
      ? "Only recorded programs are replayed. One that none of the run's own rules matched may be missing."
      : "The run had no exec rule at its start, so the programs that it started were not judged or recorded.";
    const boundsOf = ({ name, spec: { credential: _, ...bounds } }: Capability): string =>
      JSON.stringify([name, bounds]);
    const past = this.pastCapabilities.map(boundsOf);
    const rebound = (this.policy.capabilities ?? []).filter((capability) => !past.includes(boundsOf(capability)));
    const sentences = [
      rebound.length > 0 &&
        `The bounds of a capability are not replayed, and these are new or changed: ${listed(
          rebound.map(({ name }) => name),
          10,
        )}.`,
      closed.length > 0 &&
        `The policy looks at the requests to ${listed(closed, 10)}. The record has none: TLS stayed closed, or none was sent.`,
      rules.some(({ on }) => on === "exec") && execGap,
      this.hasRedactedArguments && "The record leaves out secrets in the arguments of some programs.",
      this.hasRedactedQuery &&
        rules.some(({ when }) => when?.includes("query")) &&
        "A rule reads the query, and the record leaves out some of its values.",
      Object.values(network.maxSent).some(Boolean) && "The limits on bytes sent are not replayed.",
      this.cutPaths > 0 && `The record holds only the start of the path of ${counted(this.cutPaths, "request")}.`,
      this.cutTargets > 0 && `The record holds only the start of the target of ${counted(this.cutTargets, "use")}.`,
      this.cutCalls > 0 &&
        `A rule reads arguments, and the record holds only part of those of ${counted(this.cutCalls, "tool call")}.`,
      this.lost > 0 && `The record leaves out ${counted(this.lost, "event")}.`,
    ];
    return sentences.filter((sentence) => typeof sentence === "string");
  }
}
