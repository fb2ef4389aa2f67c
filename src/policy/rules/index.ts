export type { RunFacts } from "./environment.ts";
export { type Examples, ruleProblem } from "./problem.ts";
export { compileRules, type RuleSet, strictest } from "./rule-set.ts";
