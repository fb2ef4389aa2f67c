import type { JSX } from "preact";
import { judgedIn } from "../../../src/audit/actions.ts";
import { eventDetail } from "../../../src/audit/describe.ts";
import type { ToolCall } from "../../../src/audit/join/model.ts";
import type { Witness } from "../../../src/core/event.ts";
import { shellWord } from "../../../src/core/text.ts";
import { many, moment, number } from "../format.ts";
import { findingId } from "../model/finding-id.ts";
import { decisionOf } from "../model/kinds.ts";
import { ancestorsOf, type Entry } from "../model/tree.ts";
import { DecisionCard, ExactAction } from "../parts/action.tsx";
import { Badge, Empty, Facts, Loading } from "../parts/basics.tsx";
import { Icon } from "../parts/icon.tsx";
import { Block, Code, Message, Text } from "../parts/text.tsx";
import { askRoute, href, runLink } from "../route.ts";
import { useSession } from "../session.ts";
import { SEVERITY_TONES } from "./findings.tsx";
import type { RunView } from "./run-view.ts";

const WITNESSES: Record<Witness, string> = {
  host: "The host",
  guest: "The VM's guest, which the workload may have taken over",
  agent: "The agent's own word",
};

const JOINS = { command: "By its command", path: "By the path that it names", time: "By time alone, which is a guess" };

interface Props {
  view: RunView;
  entry: Entry | undefined;
  onClose(): void;
}

export function EventDetails({ view, entry, onClose }: Props): JSX.Element {
  const missing =
    view.feed.state === "loading" || view.log.totals.counts.events < view.log.entries.length ? (
      <Loading what="the event" />
    ) : (
      <Empty icon="search" title="No such event" />
    );
  return (
    <aside class="details" aria-label="Event" onKeyDown={(event) => event.key === "Escape" && onClose()}>
      <header>
        <h2>
          <Text of={entry?.event.type ?? "Event"} />{" "}
          <span class="soft">
            #<Text of={entry?.event.seq ?? view.route.item} />
          </span>
        </h2>
        <button type="button" class="quiet" aria-label="Close the event" onClick={onClose}>
          <Icon name="close" />
        </button>
      </header>
      {entry ? <Body view={view} entry={entry} /> : missing}
    </aside>
  );
}

function Body({ view, entry }: { view: RunView; entry: Entry }): JSX.Element {
  const { event, call, program } = entry;
  const { run } = view.route;
  const decision = decisionOf(event);
  const ask = useSession().asks.value?.find(({ id }) => event.type === "approval.request" && id === event.id);
  const cited = view.findings.filter(({ evidence }) => evidence.includes(event.seq));
  const causes = ancestorsOf(entry).reverse();
  return (
    <>
      <Subject entry={entry} />
      {decision && <DecisionCard decision={decision} />}
      {ask && (
        <a class="button attention" href={href(askRoute(ask))}>
          Answer in the inbox
        </a>
      )}
      <Facts
        of={[
          ["Recorded", moment(event.time)],
          ["Seen by", WITNESSES[event.witness]],
          ["Process", "pid" in event && event.pid !== undefined && <Text of={event.pid} />],
          ["Folder", "cwd" in event && <Code of={event.cwd} />],
          ["Exit code", program?.exit && <Text of={program.exit.code ?? "Not seen"} />],
        ]}
      />
      {call && <CallFacts call={call} />}
      {causes.length > 0 && (
        <section>
          <h3>Caused by</h3>
          <ol class="causes">
            {causes.map((cause) => (
              <li class="one-line">
                <Icon name={cause.program ? "program" : "call"} />{" "}
                <a href={runLink(run, "timeline", cause.event.seq)}>
                  <Code
                    of={
                      cause.program?.command ??
                      (cause.call ? `${cause.call.tool}: ${cause.call.text}` : eventDetail(cause.event))
                    }
                  />
                </a>
              </li>
            ))}
          </ol>
        </section>
      )}
      {cited.length > 0 && (
        <section>
          <h3>Evidence for</h3>
          {cited.slice(0, 10).map((finding) => (
            <a class="cited" href={runLink(run, "findings", findingId(finding))}>
              <Badge tone={SEVERITY_TONES[finding.severity]}>{finding.severity}</Badge> <Message of={finding.message} />
            </a>
          ))}
        </section>
      )}
      <details>
        <summary>As recorded</summary>
        <Block of={JSON.stringify(event, undefined, 2)} />
      </details>
    </>
  );
}

function Subject({ entry: { event } }: { entry: Entry }): JSX.Element {
  if (event.type === "approval.request") return <ExactAction action={event.action} />;
  if (event.type === "tool.call") {
    return <ExactAction action={{ on: "tool", tool: event.tool, arguments: event.arguments }} />;
  }
  if (event.type === "process.exec") return <Block of={event.argv.map(shellWord).join(" ")} />;
  const judged = judgedIn(event);
  return judged ? <ExactAction action={judged.action} /> : <Block of={eventDetail(event)} />;
}

function CallFacts({ call: { activity, joinedBy, shell, result } }: { call: ToolCall }): JSX.Element {
  const list = (items: Iterable<string>): JSX.Element[] | undefined => {
    const all = [...items].map((item) => (
      <div>
        <Code of={item} />
      </div>
    ));
    return all.length > 0 ? all : undefined;
  };
  const told =
    result?.exitCode !== undefined ? `Exit code ${result.exitCode}` : result?.isError ? "An error" : "A result";
  return (
    <section>
      <h3>What it did</h3>
      <Facts
        of={[
          ["Ran", many(activity.programs, "process", "processes")],
          ["Exit code", shell?.exit?.code],
          ["Model was told", result && told],
          ["File reads", number(activity.reads)],
          ["Changed", list(activity.changed.keys())],
          ["Dialled", list(activity.destinations)],
          ["Used", list(activity.uses)],
          ["Joined", joinedBy && JOINS[joinedBy]],
        ]}
      />
    </section>
  );
}
