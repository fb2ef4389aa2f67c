// Finds every table and function that a query touches, in the tree from Postgres's parser.
import type * as Sql from "libpg-query";
import { parseSync } from "libpg-query";
import type { StatementKind } from "../../../core/capabilities/postgres.ts";
import { Refusal } from "../../refusal.ts";
import { words } from "../words.ts";
import { type Needs, resolveTable } from "./bounds.ts";
import { ROLE_NAMES_QUERY } from "./catalog.ts";
import { type DatabaseFacts, HARMLESS_FUNCTIONS } from "./functions.ts";
import { checkSetting, checkShown } from "./settings.ts";
import { constantText, isSameTree, namesOf, textParameter } from "./tree.ts";

/** Nodes that touch nothing by themselves. A node that is neither here nor in `node` below is refused. */
const PLAIN_NODES = words(`
  A_ArrayExpr A_Const A_Indices A_Star BitString Boolean BooleanTest BoolExpr CaseExpr CaseWhen CoalesceExpr
  CollateClause ColumnDef Float GroupingFunc GroupingSet IndexElem Integer List MergeWhenClause MinMaxExpr
  MultiAssignRef NamedArgExpr NullTest ParamRef RangeSubselect ResTarget RowExpr SetToDefault SQLValueFunction String
  TypeCast WindowDef`);

const MERGE_KINDS: Partial<Record<Sql.CmdType, StatementKind>> = {
  CMD_INSERT: "insert",
  CMD_UPDATE: "update",
  CMD_DELETE: "delete",
};

interface Scope {
  /** Whether a name means a WITH query here, and so no table. */
  isCte: (name: string | undefined) => boolean;
  /** In the FROM of a query with FOR UPDATE or the like: whether that covers what goes by this name. */
  isLocked?: (name: string | undefined) => boolean;
}

type Write = Sql.InsertStmt & Sql.UpdateStmt & Sql.DeleteStmt & Sql.MergeStmt;

export class QueryReader {
  readonly needs: Needs = { tables: [], functions: [] };
  /** For each INSERT, UPDATE, DELETE and MERGE, the kinds of change that it can make. */
  readonly writes: StatementKind[][] = [];
  readonly settingParameters = new Set<number>();
  locksRows = false;
  private readonly facts: DatabaseFacts;
  private readonly functionAliases = new Set<string | undefined>();
  private readonly qualifiedColumns: string[][] = [];
  private readonly needed = new Set<string>();
  /** How many places so far name a column, or can without spelling it out. */
  private columnUses = 0;

  constructor(facts: DatabaseFacts) {
    this.facts = facts;
  }

  read(query: Sql.Node | undefined): this {
    this.walk(query, { isCte: () => false });
    const { takingOneValue, takingOneRow } = this.facts;
    for (const names of this.qualifiedColumns) {
      // A function in FROM can stand for a plain value, where a table stands for a row.
      const isValue = this.functionAliases.has(names.at(-2)) || this.functionAliases.has(undefined);
      this.field(names.at(-1), isValue ? takingOneValue : takingOneRow);
    }
    return this;
  }

  private walk(value: unknown, scope: Scope): void {
    if (typeof value !== "object" || value === null) return;
    if ("relname" in value) throw new Refusal("", "The statement names a table in a place that is not supported.");
    for (const [key, child] of Object.entries(value)) {
      // The parser wraps a node in an object whose one key is the node's type. Fields start in lower case.
      if (key >= "A" && key < "a") this.node(key, child, scope);
      else this.walk(child, scope);
    }
  }

  private node(type: string, node: object, scope: Scope): void {
    switch (type) {
      case "SelectStmt":
        this.select(node, scope);
        return;
      case "InsertStmt":
      case "UpdateStmt":
      case "DeleteStmt":
      case "MergeStmt":
        this.write(type.replace("Stmt", "").toLowerCase(), node, scope);
        return;
      case "RangeVar":
        this.source(node, scope);
        return;
      case "FuncCall":
        this.call(node);
        break;
      case "RangeFunction": {
        const { alias, functions } = node as Sql.RangeFunction;
        this.functionAliases.add(alias?.aliasname ?? firstFunctionName(functions));
        break;
      }
      case "JoinExpr":
        this.columnUses++;
        break;
      case "ColumnRef": {
        this.columnUses++;
        const names = namesOf((node as Sql.ColumnRef).fields);
        if (names.length > 1) this.qualifiedColumns.push(names);
        break;
      }
      case "A_Indirection":
        for (const name of namesOf((node as Sql.A_Indirection).indirection))
          this.field(name, this.facts.takingOneValue);
        break;
      case "A_Expr":
      case "SortBy":
      case "SubLink": {
        const { name, useOp, operName } = node as Sql.A_Expr & Sql.SortBy & Sql.SubLink;
        const schema = namesOf(name ?? useOp ?? operName).at(-2) ?? "pg_catalog";
        if (schema !== "pg_catalog" && schema !== this.facts.schema) {
          throw new Refusal("schema", `Operators of the schema ${schema} cannot be used.`);
        }
        break;
      }
      default:
        if (!PLAIN_NODES.has(type)) throw new Refusal("", `The statement holds a ${type}, which is not supported.`);
    }
    const { isLocked } = scope;
    const isLockedWhole = type === "RangeSubselect" && isLocked?.((node as Sql.RangeSubselect).alias?.aliasname);
    this.walk(node, isLockedWhole ? { ...scope, isLocked: () => true } : scope);
  }

  /** Without RECURSIVE, a WITH query sees only those before it: its own name still means the table. */
  private enterWith(clause: Sql.WithClause | undefined, outer: Scope): Scope {
    if (!clause) return outer;
    const queries = (clause.ctes ?? []).flatMap((node) => ("CommonTableExpr" in node ? [node.CommonTableExpr] : []));
    const names = new Set(clause.recursive ? queries.map(({ ctename }) => ctename) : []);
    const isCte = (name: string | undefined): boolean => names.has(name) || outer.isCte(name);
    for (const query of queries) {
      this.walk(query, { isCte });
      names.add(query.ctename);
    }
    return { ...outer, isCte };
  }

  private select(select: Sql.SelectStmt, outer: Scope): void {
    const { withClause, intoClause, lockingClause = [], fromClause, larg, rarg, ...rest } = select;
    if (intoClause) throw new Refusal("", "SELECT INTO creates a table, which cannot be granted.");
    if (isRoleNamesQuery(select)) {
      this.columnUses++;
      this.table({ relname: "pg_policy" }, "select");
      return;
    }
    const scope = this.enterWith(withClause, outer);
    const locks = lockingClause.map((node) => ("LockingClause" in node ? node.LockingClause.lockedRels : undefined));
    const locksAll = locks.includes(undefined);
    const locked = new Set(
      locks.flat().map((node) => (node && "RangeVar" in node ? node.RangeVar.relname : undefined)),
    );
    const isLocked = (name: string | undefined): boolean => locksAll || locked.has(name) || !!outer.isLocked?.(name);
    this.walk(fromClause, locks.length > 0 ? { ...scope, isLocked } : scope);
    for (const side of [larg, rarg]) if (side) this.select(side, scope);
    this.walk(rest, { isCte: scope.isCte });
  }

  private write(verb: string, write: Write, outer: Scope): void {
    const { withClause, relation = {}, selectStmt, ...rest } = write;
    const kinds = verb === "merge" ? mergeKinds(rest.mergeWhenClauses) : [verb as StatementKind];
    for (const kind of kinds) this.table(relation, kind);
    const isUpsert = rest.onConflictClause?.action === "ONCONFLICT_UPDATE";
    if (isUpsert) this.table(relation, "update", ", which ON CONFLICT DO UPDATE needs");
    this.writes.push(isUpsert ? [...kinds, "update"] : kinds);
    const scope = this.enterWith(withClause, { isCte: outer.isCte });
    this.walk(selectStmt, scope);
    // Which table a column belongs to is not in the tree, so any column outside an INSERT's source may be the target's.
    const columnUsesBefore = this.columnUses;
    this.walk(rest, scope);
    if (verb === "merge" || isUpsert || this.columnUses > columnUsesBefore) {
      this.table(relation, "select", ", and the statement reads its columns");
    }
  }

  private source(range: Sql.RangeVar, scope: Scope): void {
    this.checkSpelling(range.relname);
    if (!range.schemaname && scope.isCte(range.relname)) return;
    this.table(range, "select");
    if (!scope.isLocked?.(range.alias?.aliasname ?? range.relname)) return;
    this.locksRows = true;
    this.table(range, "update", ", which locking its rows needs");
  }

  private table({ schemaname, relname = "" }: Sql.RangeVar, kind: StatementKind, why?: string): void {
    this.checkSpelling(schemaname, relname);
    const table = resolveTable({ schema: schemaname, name: relname }, this.facts.schema);
    if (this.isNewNeed(kind, table.schema, table.name)) this.needs.tables.push({ table, kind, why });
  }

  /** Needs are held for as long as a prepared statement is, and checked at each run. */
  private isNewNeed(kind: string, schema: string | undefined, name: string): boolean {
    return this.needed.size < this.needed.add(`${kind}\0${schema ?? ""}\0${name}`).size;
  }

  private call({ funcname, args = [] }: Sql.FuncCall): void {
    const names = namesOf(funcname);
    const [name = "", schema] = [names.at(-1), names.at(-2)];
    if (name !== "set_config" && name !== "current_setting") {
      this.function(schema, name);
      return;
    }
    const [setting, value] = args.map(constantText);
    const parameter = name === "current_setting" ? textParameter(args[0]) : undefined;
    if (parameter !== undefined) this.settingParameters.add(parameter);
    else if (setting === undefined) throw new Refusal("", `${name} needs a constant as the setting's name.`);
    else if (name === "set_config") checkSetting(setting, value, this.facts.schema);
    else checkShown(setting);
    if (!this.isBuiltIn(schema, name)) this.function(schema, name);
  }

  private field(name: string | undefined, functions: ReadonlySet<string>): void {
    if (name === undefined) return;
    this.checkSpelling(name);
    if (functions.has(name)) this.function(undefined, name, `, and Postgres may read .${name} as a call to it`);
  }

  private isBuiltIn(schema: string | undefined, name: string): boolean {
    return schema === undefined ? !this.facts.userDefined.has(name) : schema === "pg_catalog";
  }

  private function(schema: string | undefined, name: string, why?: string): void {
    this.checkSpelling(schema, name);
    const isBuiltIn = this.isBuiltIn(schema, name);
    if (isBuiltIn && HARMLESS_FUNCTIONS.has(name)) return;
    if (this.isNewNeed("call", schema, name)) this.needs.functions.push({ schema, name, isBuiltIn, why });
  }

  /** In another encoding, the server folds and shortens a name beyond ASCII otherwise than the parser does. */
  private checkSpelling(...names: (string | undefined)[]): void {
    if (this.facts.isUtf8 || names.every((name = "") => /^[ -~]{0,59}$/.test(name))) return;
    throw new Refusal("", "The database is not in UTF-8, so a name must be ASCII and under 60 characters.");
  }
}

/** A MERGE that does nothing still runs as a write, so it needs a grant for one. */
function mergeKinds(clauses: Sql.Node[] = []): StatementKind[] {
  const kinds = clauses.flatMap((node) =>
    "MergeWhenClause" in node ? (MERGE_KINDS[node.MergeWhenClause.commandType ?? "CMD_NOTHING"] ?? []) : [],
  );
  return kinds.length > 0 ? kinds : ["update"];
}

/** What a function in FROM goes by when it has no alias. Undefined where that is not plain to see. */
function firstFunctionName([first]: Sql.Node[] = []): string | undefined {
  const call = first && "List" in first ? first.List.items?.[0] : undefined;
  return call && "FuncCall" in call ? namesOf(call.FuncCall.funcname).at(-1) : undefined;
}

let roleNamesTree: Sql.Node | undefined;

function isRoleNamesQuery(select: Sql.SelectStmt): boolean {
  const from = select.fromClause?.[0];
  if (!from || !("RangeVar" in from) || from.RangeVar.relname !== "pg_roles") return false;
  roleNamesTree ??= parseSync(ROLE_NAMES_QUERY).stmts?.[0]?.stmt;
  return isSameTree(roleNamesTree, { SelectStmt: select });
}
