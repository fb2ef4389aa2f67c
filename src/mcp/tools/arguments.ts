import { Ajv, type ErrorObject, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { RE2JS } from "re2js";
import { errorMessage } from "../../core/errors.ts";
import { interruptibly, wasInterrupted } from "../../core/interruptibly.ts";
import type { JsonObject } from "../../core/json.ts";
import { TIMES } from "../limits.ts";

/** Without these, the work is at most the schema's size times the arguments'. */
const COSTLY_KEYWORD = /"(\$ref|\$dynamicRef|\$recursiveRef|pattern|patternProperties|uniqueItems)":/;
const CHEAP_WORK = 10_000_000;

const OPTIONS: Options = {
  // Nothing is ever fetched: a reference to another document is an error.
  meta: false,
  validateSchema: false,
  strict: false,
  logger: false,
  // JSON Schema makes `format` a note, not a check.
  validateFormats: false,
  ownProperties: true,
  inlineRefs: false,
  multipleOfPrecision: 9,
  code: { optimize: false, regExp: Object.assign(matcher, { code: "matcher" }) },
};

export interface Mismatch {
  /** Whose fault it is. */
  of: "arguments" | "schema";
  reason: string;
}

/** Checks arguments against a schema, where both are hostile. It changes neither. */
export class ArgumentCheck {
  private readonly schema: JsonObject;
  private compiled: { validate: ValidateFunction; cheapBytes: number } | undefined;
  private unusable: { mismatch: Mismatch; until: number } | undefined;

  constructor(schema: JsonObject) {
    this.schema = schema;
  }

  mismatchIn(values: JsonObject): Mismatch | undefined {
    if (this.unusable && Date.now() < this.unusable.until) return this.unusable.mismatch;
    try {
      this.compiled ??= interruptibly(() => compile(this.schema), TIMES.schemaMs);
      const { validate, cheapBytes } = this.compiled;
      const isCheap = cheapBytes > 0 && JSON.stringify(values).length <= cheapBytes;
      if (isCheap ? validate(values) : interruptibly(() => validate(values), TIMES.schemaMs)) return undefined;
      return {
        of: "arguments",
        reason: `The arguments do not match the tool's schema: ${wordsOf(validate.errors ?? [])}.`,
      };
    } catch (error) {
      const cause = wasInterrupted(error) ? "checking it takes too long" : errorMessage(error).slice(0, 200);
      const mismatch: Mismatch = { of: "schema", reason: `The tool's schema cannot be used: ${cause}.` };
      // Work that was interrupted can have left any state, and must not hold up the supervisor again at once.
      this.compiled = undefined;
      this.unusable = { mismatch, until: Date.now() + TIMES.schemaRestMs };
      return mismatch;
    }
  }
}

function compile(schema: JsonObject): { validate: ValidateFunction; cheapBytes: number } {
  // With `$async`, Ajv would answer with a promise, which is always true.
  const { $schema: dialect, $async: _, ...rest } = schema;
  const text = JSON.stringify(schema);
  const cheapBytes = COSTLY_KEYWORD.test(text) ? 0 : CHEAP_WORK / text.length;
  // An instance for each schema, so that no `$id` of one tool means anything to another.
  const by = (Dialect: typeof Ajv): ValidateFunction => new Dialect(OPTIONS).removeKeyword("id").compile(rest);
  if (/draft-0\d/.test(String(dialect))) return { validate: by(Ajv), cheapBytes };
  if (/2019-09/.test(String(dialect))) return { validate: by(Ajv2019), cheapBytes };
  try {
    return { validate: by(Ajv2020), cheapBytes };
  } catch (error) {
    // The protocol's default is 2020-12, but older servers write draft 7 without saying so.
    if (dialect !== undefined) throw error;
    return { validate: by(Ajv), cheapBytes };
  }
}

/** Linear in time. What RE2 lacks, such as the look-ahead of common e-mail patterns, runs under the time limit alone. */
function matcher(pattern: string): { test(text: string): boolean; toString(): string } {
  try {
    const compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
    // Ajv tells patterns apart by their text.
    return { test: (text) => compiled.matcher(text).find(), toString: () => `re2:${pattern}` };
  } catch {
    try {
      return new RegExp(pattern, "u");
    } catch {
      return new RegExp(pattern);
    }
  }
}

function wordsOf(errors: ErrorObject[]): string {
  const sentences = errors.slice(0, 5).map(({ instancePath, message, params }) => {
    const named =
      params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues ?? params.allowedValue;
    return `arguments${instancePath} ${message}${named === undefined ? "" : ` (${JSON.stringify(named)})`}`.slice(
      0,
      300,
    );
  });
  return sentences.join("; ");
}
