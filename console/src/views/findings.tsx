import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Finding, Severity } from "../../../src/core/finding.ts";
import { many } from "../format.ts";
import { findingId } from "../model/finding-id.ts";
import { Badge, Empty, Notice, type Tone } from "../parts/basics.tsx";
import { EventLine } from "../parts/event-line.tsx";
import { Message } from "../parts/text.tsx";
import { runLink } from "../route.ts";
import type { RunView } from "./run-view.ts";

const PAGE = 30;

export const SEVERITY_TONES: Record<Severity, Tone> = { high: "bad", medium: "warn", low: "plain" };

const TITLES: Record<Finding["kind"], string> = {
  "undeclared-effect": "An effect that nothing asked for",
  "unsupported-claim": "A claim that the record does not support",
  "result-mismatch": "A result that differs from what happened",
  loop: "A loop",
  conflict: "A conflict with another run",
};

export function Findings(view: RunView): JSX.Element {
  const { findings, report, log, route, feed } = view;
  const [most, setMost] = useState(PAGE);
  const wanted = findings.findIndex((finding) => findingId(finding) === route.item);
  const shown = findings.slice(0, Math.max(most, wanted + 1));
  const gaps = report?.notSeen ?? log.analyser.coverage.gaps();
  return (
    <div class="page">
      {route.item && wanted < 0 && feed.state !== "loading" && (
        <Notice>The finding of this link is not in this run.</Notice>
      )}
      {findings.length === 0 && (
        <Empty icon="check" title={view.run.status === "running" ? "No findings so far" : "No findings"}>
          Findings compare what the sensors saw with what the model asked for and claimed.
        </Empty>
      )}
      {shown.map((finding, index) => (
        <FindingCard key={findingId(finding)} view={view} finding={finding} isWanted={index === wanted} />
      ))}
      {shown.length < findings.length && (
        <button type="button" class="more" onClick={() => setMost(shown.length + PAGE)}>
          Show more of {many(findings.length, "finding")}
        </button>
      )}
      {gaps.length > 0 && (
        <section class="gaps">
          <h2>What was not seen</h2>
          <ul>
            {gaps.map((gap) => (
              <li>
                <Message of={gap} />
              </li>
            ))}
          </ul>
        </section>
      )}
    </div>
  );
}

function FindingCard({ view, finding, isWanted }: { view: RunView; finding: Finding; isWanted: boolean }): JSX.Element {
  const { route, log } = view;
  const element = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (isWanted) element.current?.focus();
  }, [isWanted]);
  const { kind, severity, message, evidence, guestEvidence = [] } = finding;
  return (
    <article ref={element} class={`card finding ${SEVERITY_TONES[severity]}`} tabIndex={-1} aria-current={isWanted}>
      <header>
        <Badge tone={SEVERITY_TONES[severity]}>{severity}</Badge>
        <h2>
          <a href={runLink(route.run, "findings", findingId(finding))}>{TITLES[kind] ?? kind}</a>
        </h2>
      </header>
      <p>
        <Message of={message} />
      </p>
      <ol class="evidence" aria-label="Evidence">
        {evidence.map((seq) => {
          const entry = log.entry(seq);
          return (
            <li>
              <a class="event" href={runLink(route.run, "timeline", seq)}>
                {entry ? <EventLine entry={{ ...entry, isEvidence: false }} log={log} /> : <span class="what" />}
                {guestEvidence.includes(seq) && <Badge>guest's word</Badge>}
                <span class="when">#{seq}</span>
              </a>
            </li>
          );
        })}
      </ol>
    </article>
  );
}
