import { canonicalHost, coversDestination, hostMatches } from "../../core/host.ts";
import { pathMatches, pathPatternProblem, pathReadings } from "../../core/http-path.ts";
import type { HostRule } from "../../core/policy.ts";
import { listed } from "../../core/text.ts";
import { ANY_METHOD, type Usage, type Use } from "./usage.ts";

/** An entry of `network.allow`: a preset's name, or a destination. */
export type Entry = string | { host: string; port: number; methods?: string[]; paths?: string[] };

/** What an entry opens if it is loaded now. Undefined if it does not load. */
export type Resolve = (entry: Entry) => HostRule[] | undefined;

export interface LearnedEntries {
  allow: Entry[];
  notes: string[];
}

/** The allow list that covers what a run used, and nothing that the run did not have. */
export function learnEntries(usage: Usage, resolve: Resolve): LearnedEntries {
  const allow: Entry[] = [];
  const notes: string[] = [];
  const granted = usage.policies.flatMap(({ network }) => network.allow);
  for (const entry of usage.added) {
    granted.push(...(resolve(entry) ?? []).map((opened) => ({ ...opened, rule: `cordon allow ${entry}` })));
  }
  const presets = presetsByRule(usage, granted, resolve);
  const add = (entry: Entry): void => {
    if (typeof entry === "string" || (isPlainHost(entry.host) && resolve(entry))) allow.push(entry);
    else notes.push(`Left out, because no policy can hold it: ${JSON.stringify(entry)}`);
  };

  for (const use of [...usage.uses.values()].filter(({ rules }) => rules.size > 0)) {
    const covering = granted.filter((entry) => coversDestination(entry, use.host, use.port));
    const isBrokered = usage.brokered.has(use.host, use.port);
    // A capability opens its own destination, and an entry there would let any credential through.
    if (isBrokered && (covering.length === 0 || usage.brokered.isAllExplained(use))) continue;
    const named = [...use.rules].flatMap((rule) => grantsBehind(rule, covering));
    for (const preset of named.flatMap((rule) => presets.get(rule) ?? [])) add(preset);
    if (named.length > 0 && named.every((rule) => presets.has(rule))) continue;

    const own = covering.filter(({ rule }) => !presets.has(rule));
    const gap = isBrokered ? "the record does not say which of them passed without a capability" : use.gap;
    const isAllSeen = [...use.dialledUnder].every((revision) => use.seenUnder.has(revision));
    const isWhole = own.length === 0 || own.some(({ methods, paths }) => !methods && !paths);
    if (gap) notes.push(`${use.host}:${use.port} is not narrowed to its requests, because ${gap}.`);
    if (gap || (!isAllSeen && isWhole) || use.requests.size === 0) asGranted(use, own).forEach(add);
    else requestEntries(use, notes).forEach(add);
  }

  const dialled = new Set([...usage.uses.values()].flatMap(({ host, rules }) => (rules.size > 0 ? [host] : [])));
  const onlyLookedUp = [...usage.lookups].filter(([host]) => !dialled.has(host));
  for (const [host, rule] of onlyLookedUp) {
    const entry = granted.find((one) => one.rule === rule && hostMatches(one.host, host));
    const port = entry?.ports === "any" ? undefined : entry?.ports.at(-1);
    const preset = presets.get(rule);
    if (preset) add(preset);
    else if (entry && port) asGranted({ host, port }, [entry]).forEach(add);
  }
  if (onlyLookedUp.length > 0) {
    notes.push(
      `Looked up but never reached, and kept so that no lookup is denied: ${listed(
        onlyLookedUp.map(([host]) => host),
        10,
      )}.`,
    );
  }
  return { allow: [...new Map(allow.map((entry) => [JSON.stringify(entry), entry])).values()], notes };
}

/** Whether a pattern with this very text matches this path, and is no wildcard. */
export function isPlainPath(path: string): boolean {
  if (path.includes("*") || pathPatternProblem(path)) return false;
  return pathReadings(path)?.every((reading) => pathMatches(path, reading)) ?? false;
}

export function isPlainHost(host: string): boolean {
  return canonicalHost(host) === host;
}

/** What a person approved under a rule has that rule's name, which hides the entry that granted it. */
function grantsBehind(rule: string, covering: HostRule[]): string[] {
  const rules = covering.map((entry) => entry.rule);
  return rules.includes(rule) || rule === "network.unlisted" ? [rule] : rules;
}

/** The record names entries by their place in the file, so a preset is known by what it opens. */
function presetsByRule(usage: Usage, granted: HostRule[], resolve: Resolve): Map<string, string> {
  const shape = (rules: HostRule[]): string =>
    [...new Set(rules.map(({ host, ports, methods, paths }) => JSON.stringify([host, ports, methods, paths])))]
      .sort()
      .join();
  const names = [
    ...usage.policies.flatMap(({ network }) => network.presets),
    ...usage.added.filter((entry) => /^[a-z]+$/.test(entry)),
  ];
  const byShape = new Map(names.map((name) => [shape(resolve(name) ?? []), name]));
  const found = new Map<string, string>();
  for (const list of [...usage.policies.map(({ network }) => network.allow), granted]) {
    for (const rule of new Set(list.map((entry) => entry.rule))) {
      const name = byShape.get(shape(list.filter((entry) => entry.rule === rule)));
      if (name) found.set(rule, name);
    }
  }
  return found;
}

/** The methods and paths that the run had there. With no entry, a person approved the destination. */
function asGranted({ host, port }: { host: string; port: number }, entries: HostRule[]): Entry[] {
  if (entries.length === 0 || entries.some(({ methods, paths }) => !methods && !paths)) return [{ host, port }];
  return entries.map(({ methods, paths }) => ({ host, port, ...(methods && { methods }), ...(paths && { paths }) }));
}

/** One entry for each set of methods, so that no method reaches a path that only another one used. */
function requestEntries({ host, port, requests }: Use, notes: string[]): Entry[] {
  const pathsByMethods = new Map<string, string[]>();
  const unlistable: string[] = [];
  for (const [path, methods] of requests) {
    const key = methods.has(ANY_METHOD) ? ANY_METHOD : [...methods].sort().join(" ");
    if (isPlainPath(path)) pathsByMethods.set(key, [...(pathsByMethods.get(key) ?? []), path]);
    else unlistable.push(JSON.stringify(path.slice(0, 200)));
  }
  if (unlistable.length > 0) {
    notes.push(
      `Left out of ${host}:${port}, and so denied next time, because no pattern covers just that path: ${listed(unlistable, 10)}.`,
    );
  }
  return [...pathsByMethods].map(([key, paths]) => ({
    host,
    port,
    ...(key !== ANY_METHOD && { methods: key.split(" ") }),
    paths: paths.sort(),
  }));
}
