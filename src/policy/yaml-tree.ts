import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type ParsedNode,
  parseDocument,
  type Scalar,
  type YAMLMap,
} from "yaml";
import type { CordonError } from "../core/errors.ts";
import { isInCredential, type KeyPath, keyName, quotable } from "./document.ts";
import { placed, refusal } from "./problems.ts";

const DEEPEST = 12;
/** Characters after aliases are expanded, with each node counted as a few more. */
const LARGEST_EXPANSION = 2_000_000;
const NODE_COST = 16;
/** These come with text that is pasted from a web page. YAML takes them for letters. */
const UNUSUAL_SPACE = /[\u00a0\u2000-\u200b\u202f\u3000]/;

export interface YamlTree {
  value: unknown;
  lines: Record<string, number>;
}

/** Reads one YAML or JSON document, refusing whatever hints at a half-saved or mistyped file. */
export function readYaml(text: string, file: string): YamlTree {
  return new TreeReader(text, file).read();
}

class TreeReader {
  private readonly text: string;
  private readonly file: string;
  private readonly counter = new LineCounter();
  private readonly lines = new Map<string, number>();
  private readonly anchors = new Map<string, ParsedNode>();
  private expansion = 0;

  constructor(text: string, file: string) {
    this.text = text;
    this.file = file;
  }

  read(): YamlTree {
    // The library's own check for duplicate keys takes quadratic time.
    const options = { lineCounter: this.counter, prettyErrors: false, uniqueKeys: false, schema: "core" };
    const { contents, errors, warnings } = parseDocument(this.text, options);
    const fault = errors[0] ?? warnings[0];
    if (fault?.code === "MULTIPLE_DOCS") {
      throw this.problem(fault.pos[0], "A second document starts here.", "Remove the --- line and merge the two.");
    }
    if (fault) {
      const { line } = this.counter.linePos(fault.pos[0]);
      const text = this.text.slice(this.counter.lineStarts[line - 1], this.counter.lineStarts[line]);
      if (UNUSUAL_SPACE.test(text)) throw this.unusualSpace(fault.pos[0]);
      const remedy =
        "Check that the file was saved whole, indent with spaces, and quote values that start with * or !.";
      // After a colon the library quotes the file, where a secret may have been pasted.
      const cause = fault.message.replace(/(?<=\w): .*/s, "").slice(0, 200);
      throw this.problem(fault.pos[0], `This is not valid YAML or JSON: ${cause}.`, remedy);
    }
    if (!contents || (isScalar(contents) && contents.value === null)) {
      throw this.problem(0, "The file is empty, or holds only comments.", 'For the defaults, write "version: 1".');
    }
    return { value: this.convert(contents, []), lines: Object.fromEntries(this.lines) };
  }

  private convert(node: ParsedNode, path: KeyPath): unknown {
    const [start, end] = node.range;
    this.expansion += NODE_COST + (isScalar(node) ? end - start : 0);
    if (this.expansion > LARGEST_EXPANSION || path.length > DEEPEST) {
      throw this.problem(start, "The file nests too deeply, or its aliases expand too far.", "Write the values out.");
    }
    if (isAlias(node)) {
      const target = this.anchors.get(node.source);
      if (target) return this.convert(target, path);
      if (isInCredential(path)) throw this.problem(start, "YAML reads this as an alias.", "Put it in quotes.");
      throw this.problem(start, `YAML reads *${node.source} as an alias.`, `Put it in quotes: "*${node.source}"`);
    }
    if (node.anchor) this.anchors.set(node.anchor, node);
    if (isMap(node)) return this.convertMap(node, path);
    if (!isSeq(node)) return this.convertScalar(node, path);
    return node.items.map((item, index) => {
      this.lines.set(keyName([...path, index]), this.lineAt(item.range[0]));
      return this.convert(item, [...path, index]);
    });
  }

  private convertMap(map: YAMLMap.Parsed, path: KeyPath): Record<string, unknown> {
    const entries = new Map<string, unknown>();
    for (const { key, value } of map.items) {
      const start = key.range[0];
      // The schema library would drop `__proto__` in silence.
      if (!isScalar(key) || key.source === "" || key.source === "__proto__") {
        throw this.problem(start, "This cannot be a key.", "Use a plain name, in quotes if it starts with * or [.");
      }
      const name = keyName([...path, key.source]);
      this.expansion += name.length;
      if (entries.has(key.source)) {
        const shown = isInCredential(path) ? "This key" : name;
        throw this.problem(start, `${shown} is already set on line ${this.lines.get(name)}.`, "Merge the two.");
      }
      this.lines.set(name, this.lineAt(start));
      if (!value) throw this.noValue(start, [...path, key.source]);
      entries.set(key.source, this.convert(value, [...path, key.source]));
    }
    return Object.fromEntries(entries);
  }

  private convertScalar(scalar: Scalar.Parsed, path: KeyPath): unknown {
    const [start, end] = scalar.range;
    // YAML would take the start of `! a || b` for a tag, and leave the opposite condition.
    if (scalar.tag === "!") {
      throw this.problem(start, `YAML drops the ! before ${keyName(path)}.`, "Put the whole value in quotes.");
    }
    if (scalar.value === null) throw this.noValue(start, path);
    // It would become part of a pattern, which would then match nothing.
    const edges = this.text.charAt(start) + this.text.charAt(end - 1);
    if (scalar.type === "PLAIN" && UNUSUAL_SPACE.test(edges)) throw this.unusualSpace(start);
    // YAML joins a list item that is indented too far to the one above it, and neither would match.
    const mayWrap = path[0] === "rules" && path.length === 3 && (path[2] === "when" || path[2] === "reason");
    if (path.length > 0 && !mayWrap && scalar.type === "PLAIN" && this.text.slice(start, end).includes("\n")) {
      const remedy = "Check the next line's indentation and commas, or put the value in quotes.";
      throw this.problem(start, `${keyName(path)} runs on into the next line.`, remedy);
    }
    // A variable keeps its spelling: 1.10 must not become 1.1.
    const isVariable = path.at(-2) === "env" && (path.length === 2 || (path.length === 4 && path[0] === "mcp"));
    return isVariable ? scalar.source : scalar.value;
  }

  private noValue(offset: number, path: KeyPath): CordonError {
    return this.problem(
      offset,
      `${keyName(quotable(path))} has no value, so the file may be half-saved.`,
      "Give it a value or remove it.",
    );
  }

  private unusualSpace(offset: number): CordonError {
    return this.problem(
      offset,
      "This line has a no-break or other unusual space, which YAML does not read as a space.",
      "Type its spaces again, or put the value in quotes.",
    );
  }

  private problem(offset: number, message: string, remedy: string): CordonError {
    return placed(`${this.file}:${this.lineAt(offset)}`, refusal(message, remedy));
  }

  private lineAt(offset: number): number {
    return Math.max(1, this.counter.linePos(offset).line);
  }
}
