// Changes one value of a JSON text, which stays JSON.
import type { Random } from "./random.ts";

const DEEP = 10_000;
const VALUES = [
  ...[
    "null",
    "true",
    "false",
    "0",
    "-1",
    "1.5",
    "1e999",
    "4294967296",
    "9007199254740993",
    "[]",
    "{}",
    "[null]",
    "[[]]",
  ],
  ...['""', '"x"', '"\\u0000"', '"\\ud800"', '"../.."', '"constructor"', '"__proto__"', '{"length":1e9}'],
  // No template and no Number() can take this one.
  '{"toString":0,"valueOf":0}',
];
const TOO_DEEP = [`${"[".repeat(DEEP)}${"]".repeat(DEEP)}`, `${'{"a":'.repeat(DEEP)}0${"}".repeat(DEEP)}`];
const KEYS = ["__proto__", "constructor", "toString", ""];
const HOLE = "\u0001hole";

type Place = [holder: object, key: string];

function placesIn(holder: object): Place[] {
  return Object.entries(holder).flatMap(([key, value]) => [
    [holder, key] as Place,
    ...(typeof value === "object" && value !== null ? placesIn(value) : []),
  ]);
}

function changed(json: string, random: Random, mutateText: (text: string) => string) {
  const top = [JSON.parse(json)];
  const places = placesIn(top);
  const [holder, key] = random.pick(places);
  const [otherHolder, otherKey] = random.pick(places);
  const [old, other] = [holder[key], JSON.stringify(otherHolder[otherKey])];
  const set = (name: string, value: unknown) => Object.defineProperty(holder, name, { value, enumerable: true });
  const steps = [
    () => set(key, HOLE),
    () => set(key, HOLE),
    () => set(key, JSON.parse(other)),
    () => set(key, typeof old === "string" ? mutateText(old) : [old]),
    () => set(random.oneIn(2) ? otherKey : random.pick(KEYS), old),
    () => delete holder[key],
  ];
  random.pick(steps)();
  return JSON.stringify(top[0] ?? null).replace(
    JSON.stringify(HOLE),
    random.pick(random.oneIn(12) ? TOO_DEEP : VALUES),
  );
}

/** Undefined unless the text, or the end of one of its lines, is JSON. */
export function mutateJson(text: string, random: Random, mutateText: (text: string) => string) {
  const [found] = random.pick([...text.matchAll(/[[{].*[\]}]/g)]) ?? [];
  try {
    return found && text.replace(found, () => changed(found, random, mutateText));
  } catch {
    return undefined;
  }
}
