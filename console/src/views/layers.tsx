import type { JSX } from "preact";
import { many, number } from "../format.ts";
import { findingId } from "../model/finding-id.ts";
import { LAYERS, type Layer } from "../model/layers.ts";
import { countOf, type Stop } from "../model/stops.ts";
import { Badge } from "../parts/basics.tsx";
import { Icon, type IconName } from "../parts/icon.tsx";
import { Code, Message, Text } from "../parts/text.tsx";
import { runLink } from "../route.ts";
import { SEVERITY_TONES } from "./findings.tsx";
import type { RunView } from "./run-view.ts";

const MOST_IN_PICTURE = 3;

const ABOUT: Record<Layer, { name: string; icon: IconName; question: string }> = {
  policy: { name: "Action policy", icon: "rules", question: "Is this part of the task?" },
  broker: { name: "Capability broker", icon: "key", question: "What authority was given?" },
  sandbox: { name: "Sandbox", icon: "box", question: "What can the code touch?" },
  host: { name: "Host controls", icon: "net", question: "Where can bytes go?" },
  record: { name: "Record", icon: "eye", question: "What really happened?" },
};

/** What a layer had to work with, or let through. */
function standing(layer: Layer, { log }: RunView): string {
  const { start, approvals, granted, counts } = log.totals;
  const { uses, connections } = log.layers.passed;
  switch (layer) {
    case "policy":
      return `${many(start?.policy?.rules?.length ?? 0, "rule")} · ${number(approvals.approved)} approved`;
    case "broker":
      return `${many(granted.size, "grant")} · ${many(uses, "use")} passed`;
    case "sandbox":
      return `${start?.enforced?.isolation === "vm" ? "MicroVM" : "Container"} · ${many(counts.programs, "process", "processes")}`;
    case "host":
      return `${many(connections, "connection")} passed`;
    case "record":
      return many(counts.events, "event");
  }
}

export function Layers(view: RunView): JSX.Element {
  const { route, stops, findings } = view;
  const chosen = LAYERS.find((layer) => layer === route.item);
  const listed = chosen
    ? [chosen]
    : LAYERS.filter((layer) => (layer === "record" ? findings : stops[layer]).length > 0);
  return (
    <div class="page">
      <div class="picture">
        <div class="end">
          <Icon name="program" /> Agent
        </div>
        <ol aria-label="The five layers">
          {LAYERS.map((layer) => (
            <Wall view={view} layer={layer} isChosen={layer === chosen} />
          ))}
        </ol>
        <div class="end">
          <Icon name="net" /> Outside
        </div>
      </div>
      {listed.map((layer) => (
        <section class="stops" aria-label={ABOUT[layer].name}>
          <h2>{layer === "record" ? "Noticed in the record" : `Stopped by the ${ABOUT[layer].name.toLowerCase()}`}</h2>
          {layer === "record" ? <Noticed {...view} /> : <StopList run={route.run} stops={stops[layer]} />}
        </section>
      ))}
      <p class="soft">
        Each layer works without the others. The sandbox also refuses much that leaves no event, such as a forbidden
        system call.
      </p>
    </div>
  );
}

function Wall({ view, layer, isChosen }: { view: RunView; layer: Layer; isChosen: boolean }): JSX.Element {
  const { name, icon, question } = ABOUT[layer];
  const isRecord = layer === "record";
  const count = isRecord ? view.findings.length : countOf(view.stops[layer]);
  const subjects = isRecord
    ? [...new Set(view.findings.map(({ kind }) => kind))]
    : view.stops[layer].map(({ subject }) => subject.replace(/^capability /, ""));
  return (
    <li class={count === 0 ? "" : isRecord ? "warn" : "bad"}>
      <a href={runLink(view.route.run, "layers", isChosen ? undefined : layer)} aria-current={isChosen}>
        <span class="name">
          <Icon name={icon} /> {name}
        </span>{" "}
        <span class="soft question">{question}</span>{" "}
        <span class="gate">
          <span class="tally">
            <strong>{number(count)}</strong> {isRecord ? (count === 1 ? "finding" : "findings") : "stopped"}
          </span>
        </span>{" "}
        <span class="caught" aria-hidden="true">
          {subjects.slice(0, MOST_IN_PICTURE).map((subject) => (
            <span class="one-line">
              <Code of={subject} />
            </span>
          ))}
          {subjects.length > MOST_IN_PICTURE && <small>and {number(subjects.length - MOST_IN_PICTURE)} more</small>}
        </span>
        <span class="soft standing">{standing(layer, view)}</span>
      </a>
    </li>
  );
}

function StopList({ run, stops }: { run: string; stops: Stop[] }): JSX.Element {
  if (stops.length === 0) return <p class="card soft padded">This layer refused nothing in this run.</p>;
  return (
    <ul class="card rows">
      {stops.map(({ subject, count, rule, reason, remedy, seq }) => (
        <li>
          <div class="line">
            <a href={runLink(run, "timeline", seq)}>
              <Code of={subject} />
            </a>
            {count > 1 && <Badge>{many(count, "time")}</Badge>}
            <span class="spacer" />
            <Badge tone="bad">
              <Text of={rule} />
            </Badge>
          </div>
          <p class="soft">
            <Text of={[reason, remedy].filter(Boolean).join(" ")} />
          </p>
        </li>
      ))}
    </ul>
  );
}

function Noticed({ findings, route }: RunView): JSX.Element {
  if (findings.length === 0)
    return <p class="card soft padded">There are no findings. The record stops nothing itself.</p>;
  return (
    <ul class="card rows">
      {findings.map((finding) => (
        <li>
          <a class="cited" href={runLink(route.run, "findings", findingId(finding))}>
            <Badge tone={SEVERITY_TONES[finding.severity]}>{finding.severity}</Badge> <Message of={finding.message} />
          </a>
        </li>
      ))}
    </ul>
  );
}
