import type { HostContext } from "../core/host-context.ts";
import type { Rule } from "../core/policy.ts";
import { type PolicySource, placeOf } from "./document.ts";
import { at, placed, refusal } from "./problems.ts";
import type { ruleProblem as findProblem } from "./rules/index.ts";
import { storedTrees, storeTrees } from "./rules/stored.ts";

const NAME = /^[\p{L}\p{N}][^\p{Cc}\p{Zl}\p{Zp}]{0,79}$/u;
/** Decisions of Cordon's own have such names. */
const RESERVED = /^(network|gateway|approvals?|limits|workspace|capabilities|broker)\./;

/** The file's `rules`, each type-checked and tried on its examples. */
export async function resolveRules(source: PolicySource, builtIn: Rule[], host: HostContext): Promise<Rule[]> {
  const { stateDir, operator } = host;
  if (storedTrees(source, stateDir)) return checkedRules(source, builtIn, () => undefined);
  const { conditionOf, ruleProblem } = await import("./rules/index.ts");
  const check = (): Rule[] => checkedRules(source, builtIn, ruleProblem);
  const rules = operator && source.isInline ? (await import("./rules/timed.ts")).loadedInTime(check) : check();
  if (!source.isInline)
    storeTrees(
      source,
      stateDir,
      rules.map((rule) => [rule.when ?? "true", conditionOf(rule).tree]),
    );
  return rules;
}

function checkedRules(source: PolicySource, builtIn: Rule[], ruleProblem: typeof findProblem): Rule[] {
  const keys = new Map(builtIn.map(({ name }) => [name, "The profile's own rule"]));
  return (source.document.rules ?? []).map(({ then: effect, examples, ...written }, index) => {
    const key = `rules[${index}]`;
    const name = written.name.trim().normalize();
    at(placeOf(source, `${key}.name`), () => checkName(name, keys.get(name)));
    keys.set(name, key);
    const origin = source.isInline ? placeOf(source, key) : `${source.path}:${source.lines[key]}`;
    const rule: Rule = { ...written, name, effect, origin };
    if (rule.when?.trim() === "") {
      throw placed(
        placeOf(source, `${key}.when`),
        refusal("The condition is empty.", "To cover every action, leave it out."),
      );
    }
    const problem = ruleProblem(rule, examples);
    if (problem === undefined) return rule;
    const isInCondition = rule.when !== undefined && ruleProblem(rule) !== undefined;
    throw placed(
      placeOf(source, isInCondition ? `${key}.when` : examples ? `${key}.examples` : key),
      refusal(problem, `Correct the rule "${rule.name}". docs/policy/rules.md lists what a condition can use.`),
    );
  });
}

function checkName(name: string, earlier: string | undefined): void {
  if (earlier) throw refusal(`${earlier} is already named "${name}".`, "Give each rule its own name.");
  if (!NAME.test(name)) {
    throw refusal(
      `"${name}" cannot be a rule's name.`,
      "Use one line of up to 80 characters that starts with a letter or digit.",
    );
  }
  if (RESERVED.test(name)) throw refusal(`"${name}" could be taken for a setting.`, "Use a dash in place of the dot.");
}
