// Builds the operation that is sent on: the chosen one alone, with its fragments written out and each field checked.
import {
  type ArgumentNode,
  type DefinitionNode,
  type DirectiveNode,
  type FieldNode,
  type FragmentDefinitionNode,
  Kind,
  type OperationDefinitionNode,
  parse,
  print,
  type SelectionNode,
  type SelectionSetNode,
  valueFromASTUntyped,
  visit,
} from "graphql";
import { errorMessage } from "../../../../core/errors.ts";
import { isObject, type JsonObject } from "../../../../core/json.ts";
import { Refusal } from "../../../refusal.ts";
import { fieldsOf, LEFT_OUT } from "./views.ts";

const MOST_TOKENS = 10_000;
const MOST_SELECTIONS = 3000;
const DEEPEST = 40;
/** Characters that fragments and variables may add where they are written out. */
const MOST_ADDED = 128 * 1024;

/** Stands in for a field that is left out, since a selection cannot be empty. It adds nothing to the answer. */
const NOTHING = (
  parse("{ __typename @skip(if: true) }", { noLocation: true }).definitions[0] as OperationDefinitionNode
).selectionSet.selections[0] as FieldNode;

/** Judges a field at the root, and gives the view below it and the arguments to send. */
export type RootReader = (name: string, values: JsonObject, field: FieldNode) => RootField;

export interface RootField {
  view: string;
  arguments?: readonly ArgumentNode[];
}

export class Operation {
  readonly type: string;
  private readonly definition: OperationDefinitionNode;
  private readonly fragments = new Map<string, FragmentDefinitionNode>();
  private readonly variables: JsonObject = Object.create(null);
  private selections = 0;
  private added = 0;

  constructor({ query, operationName, variables }: JsonObject) {
    const given = variables ?? {};
    if (typeof query !== "string" || !isObject(given)) throw invalid("it needs a query, and an object as variables");
    const operations: OperationDefinitionNode[] = [];
    for (const definition of parseDefinitions(query)) {
      if (definition.kind === Kind.OPERATION_DEFINITION) operations.push(definition);
      else if (definition.kind !== Kind.FRAGMENT_DEFINITION) throw invalid("it defines a schema");
      else if (this.fragments.has(definition.name.value)) throw invalid("two fragments have one name");
      else this.fragments.set(definition.name.value, definition);
    }
    const [chosen, ...others] = operations.filter(({ name }) => !operationName || name?.value === operationName);
    if (!chosen || others.length > 0) throw invalid("operationName must choose exactly one operation");
    this.definition = chosen;
    this.type = chosen.operation;
    for (const { variable, defaultValue } of chosen.variableDefinitions ?? []) {
      const name = variable.name.value;
      if (name in this.variables) throw invalid("two variables have one name");
      const fallback = defaultValue && valueFromASTUntyped(defaultValue);
      this.variables[name] = Object.hasOwn(given, name) ? given[name] : fallback;
    }
  }

  /** Throws a Refusal at the first field outside its view. `added` declares variables of the broker's own. */
  rebuild(readRoot: RootReader, added: () => AddedVariable[] = () => []): { query: string; variables: JsonObject } {
    const selectionSet = this.checked(this.definition.selectionSet, readRoot, 0);
    const used = new Set<string>();
    visit(selectionSet, { Variable: ({ name }) => void used.add(name.value) });
    const own = added();
    for (const { name } of own) if (name in this.variables) throw invalid(`the variable ${name} is reserved`);
    const kept = (this.definition.variableDefinitions ?? []).filter(({ variable }) => used.has(variable.name.value));
    const declared = [
      ...kept.map((definition) => print({ ...definition, directives: [] })),
      ...own.map(({ name, type }) => `$${name}: ${type}`),
    ];
    const head = `${this.type} ${this.definition.name?.value ?? ""}${declared.length ? `(${declared.join(", ")})` : ""}`;
    const variables = Object.fromEntries([
      ...Object.entries(this.variables).filter(([name]) => used.has(name)),
      ...own.map(({ name, value }) => [name, value]),
    ]);
    return { query: `${head} ${print(selectionSet)}`, variables };
  }

  private checked(set: SelectionSetNode, view: string | RootReader, depth: number): SelectionSetNode {
    this.selections += set.selections.length;
    if (depth > DEEPEST || this.selections > MOST_SELECTIONS) throw invalid("it is too large or too deep");
    const selections = set.selections.map((selection): SelectionNode => {
      checkDirectives(selection.directives);
      if (selection.kind === Kind.FIELD) return this.checkedField(selection, view, depth);
      const fragment = selection.kind === Kind.FRAGMENT_SPREAD ? this.fragments.get(selection.name.value) : selection;
      if (!fragment) throw invalid("a fragment is not defined");
      if (fragment !== selection) this.add((fragment.loc?.end ?? Infinity) - (fragment.loc?.start ?? 0));
      return {
        kind: Kind.INLINE_FRAGMENT,
        typeCondition: fragment.typeCondition,
        directives: selection.directives,
        selectionSet: this.checked(fragment.selectionSet, view, depth + 1),
      };
    });
    return { kind: Kind.SELECTION_SET, selections };
  }

  private checkedField(field: FieldNode, view: string | RootReader, depth: number): FieldNode {
    const name = field.name.value;
    const root = typeof view === "string" ? undefined : view(name, this.valuesOf(field), field);
    for (const one of root?.arguments ?? []) this.add(print(one).length);
    const next = typeof view === "string" ? fieldsOf(view).get(name) : root?.view;
    if (next === LEFT_OUT) return NOTHING;
    if (next === undefined || (next === "" && field.selectionSet)) {
      const reason = `The GraphQL field ${name.slice(0, 100)} is not among those known to stay within the repository.`;
      throw new Refusal("repo", reason);
    }
    const selectionSet = field.selectionSet && this.checked(field.selectionSet, next, depth + 1);
    return { ...field, arguments: root?.arguments ?? field.arguments, selectionSet };
  }

  private add(size: number): void {
    this.added += size;
    if (this.added > MOST_ADDED) throw invalid("it is too large once its fragments are written out");
  }

  private valuesOf(field: FieldNode): JsonObject {
    const values: JsonObject = Object.create(null);
    for (const { name, value } of field.arguments ?? []) {
      if (name.value in values) throw invalid("an argument is given twice");
      values[name.value] = valueFromASTUntyped(value, this.variables);
    }
    return values;
  }
}

export interface AddedVariable {
  name: string;
  type: string;
  value: unknown;
}

export function argument(name: string, value: ArgumentNode["value"] | string): ArgumentNode {
  const node: ArgumentNode["value"] = typeof value === "string" ? { kind: Kind.STRING, value } : value;
  return { kind: Kind.ARGUMENT, name: { kind: Kind.NAME, value: name }, value: node };
}

export function variableArgument(name: string, variable: string): ArgumentNode {
  return argument(name, { kind: Kind.VARIABLE, name: { kind: Kind.NAME, value: variable } });
}

export function invalid(why: string): Refusal {
  return new Refusal("", `This GraphQL request cannot be passed on: ${why}.`);
}

function parseDefinitions(query: string): readonly DefinitionNode[] {
  try {
    const document = parse(query, { maxTokens: MOST_TOKENS });
    // Parsers differ on where a block string ends, so each is written as an ordinary one.
    return visit(document, { StringValue: (node) => (node.block ? { ...node, block: false } : undefined) }).definitions;
  } catch (error) {
    throw invalid(errorMessage(error).slice(0, 200).replace(/\.$/, ""));
  }
}

function checkDirectives(directives: readonly DirectiveNode[] = []): void {
  const isKnown = ({ name }: DirectiveNode): boolean => name.value === "skip" || name.value === "include";
  if (!directives.every(isKnown)) throw invalid("its only directives can be skip and include");
}
