// The one way in which a group states a figure, and how figures read in the terminal and in the docs.
import { appendFileSync, readFileSync } from "node:fs";

/** Names the file through which a group hands its figures to bench/main.mjs. */
export const FIGURES_FILE = "CORDON_BENCH_FIGURES";

/**
 * Prints a figure, which also becomes a row of the group's table in docs/performance.md. With `against`, the figure is
 * the ratio of `value` to that. The goal, if any, is `atMost` or `atLeast`, and bounds the figure.
 *
 *     report("`cordon run -- true`, against `node -e 0`", 61, { against: 25, unit: "ms", atMost: 2.5 });
 *     report("Opens a second", 110_000, { atLeast: 100_000 });
 */
export function report(name, value, { against, unit = "", atMost, atLeast } = {}) {
  const isRatio = against !== undefined;
  const figure = isRatio ? value / against : value;
  if (!Number.isFinite(figure)) throw new Error(`"${name}" came to ${figure}.`);
  const inUnit = (number) => `${rounded(number)} ${unit}`.trim();
  const row = {
    name,
    result: isRatio ? `${rounded(figure)} (${inUnit(value)} against ${rounded(against)})` : inUnit(value),
  };
  const bound = atMost ?? atLeast;
  if (bound !== undefined) {
    row.goal = `${atMost === undefined ? "at least" : "at most"} ${isRatio ? rounded(bound) : inUnit(bound)}`;
    row.met = atMost === undefined ? figure >= bound : figure <= bound;
  }
  console.log(lineOf(row));
  if (process.env[FIGURES_FILE]) appendFileSync(process.env[FIGURES_FILE], `${JSON.stringify(row)}\n`);
}

function rounded(number) {
  const digits = Math.abs(number) < 10 ? 2 : Number(Math.abs(number) < 100);
  return number.toLocaleString("en", { maximumFractionDigits: digits });
}

export function readRows(file) {
  return readFileSync(file, "utf8").split("\n").filter(Boolean).map(JSON.parse);
}

export function lineOf({ name, result, goal, met }) {
  const verdict = goal ? `${goal}: ${met ? "met" : "MISSED"}` : "";
  return `${name.replaceAll("`", "").padEnd(76)} ${result.padEnd(34)} ${verdict}`.trimEnd();
}

export function tableOf(rows) {
  const cells = rows.map(({ name, result, goal, met }) => [
    name.replaceAll("|", "\\|"),
    result,
    goal ? `${goal}: ${met ? "met" : "**missed**"}` : "",
  ]);
  return [["Measure", "Result", "Goal"], ["---", "---", "---"], ...cells]
    .map((row) => `| ${row.join(" | ")} |`)
    .join("\n");
}
