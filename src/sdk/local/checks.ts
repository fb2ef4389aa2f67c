// Types do not reach a caller in plain JavaScript, and a NUL would cut a value short inside.
import { constants } from "node:os";
import * as z from "zod";
import { keyName } from "../../policy/document.ts";
import { invalid, SandboxError } from "../errors.ts";

const LONGEST_TIME = 24 * 86_400_000;
/** The kernel's own limits on a command line: 128 KiB for each part, and usually 2 MiB in all. */
const LONGEST_WORD = 128 * 1024 - 1;
const LARGEST_COMMAND = 2 * 1024 * 1024;
const LARGEST_TOOL_CALL = 4 * 1024 * 1024;
const MOST_TAGS = 32;

const text = z.string().refine((value) => !value.includes("\0"), "This cannot hold a NUL character");
const path = text.min(1).max(4000);
const time = z.int().min(1).max(LONGEST_TIME);
const env = z.record(z.string().regex(/^[A-Za-z_]\w*$/), text);
const object = z.record(z.string(), z.unknown());
const paths = z.array(text).optional();

const claim = {
  name: z.string().optional(),
  env: env.optional(),
  timeout: time.optional(),
  tags: z
    .record(z.string().min(1).max(128), z.string().max(256))
    .refine((tags) => Object.keys(tags).length <= MOST_TAGS, `A sandbox can have ${MOST_TAGS} tags`)
    .optional(),
};
const source = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("git"),
    url: path,
    revision: text.regex(/^[^-\s:+][^\s:]{0,254}$/, "This is no branch, tag or commit").optional(),
    depth: z
      .int()
      .min(1)
      .max(2 ** 31 - 1)
      .optional(),
  }),
  z.strictObject({ type: z.literal("tarball"), url: path }),
  z.strictObject({ type: z.literal("snapshot"), snapshotId: z.string() }),
]);
const start = { project: path.optional(), policy: z.unknown().optional() };

export const SHAPES = {
  spec: z.strictObject({ ...claim, ...start, source: source.optional(), from: z.string().optional() }),
  warm: z.strictObject(start),
  claim: z.strictObject(claim),
  update: z.strictObject({
    policy: object.optional(),
    allow: z.array(text).optional(),
    grant: object.optional(),
    extendTimeout: time.optional(),
  }),
  command: z.strictObject({
    cmd: text.min(1),
    args: z.array(text).optional(),
    cwd: path.optional(),
    env: env.optional(),
    timeoutMs: time.optional(),
    stdin: z.boolean().optional(),
    grants: z.array(z.string()).optional(),
  }),
  signal: z.object({
    signal: z.string().refine((name) => Object.hasOwn(constants.signals, name), "This is no signal's name"),
  }),
  file: z.object({ path, mode: z.int().min(0).max(0o777).optional() }),
  port: z.object({ port: z.int().min(1).max(65_535) }),
  events: z.object({ after: z.int().min(0).optional() }),
  answer: z.object({ answer: z.enum(["approve", "deny"]), scope: z.enum(["once", "run"]) }),
  tool: z.object({ tool: z.string().min(1).max(1024), arguments: object }),
  outcome: z.object({ bytes: z.int().min(0), isError: z.boolean() }),
  delegation: z.strictObject({
    from: z.string(),
    bounds: object.optional(),
    expires: z.string().optional(),
    uses: z.int().min(1).optional(),
  }),
  paths: z.object({ paths }),
};

/** Throws `invalid`, naming the first field at fault. */
export function check(shape: keyof typeof SHAPES, value: unknown): void {
  const issue = SHAPES[shape].safeParse(value).error?.issues[0];
  if (!issue) return;
  const keys = issue.code === "unrecognized_keys" ? [...issue.path, issue.keys[0] ?? ""] : issue.path;
  // What follows an equals sign in a variable's name can be a secret.
  throw invalid(keyName(keys).replace(/=.*/s, "") || shape, `${issue.message}.`);
}

export function checkCommandSize(field: string, words: string[]): void {
  const sizes = words.map((word) => Buffer.byteLength(word));
  if (sizes.every((size) => size <= LONGEST_WORD) && sizes.reduce((sum, size) => sum + size + 9, 0) <= LARGEST_COMMAND)
    return;
  throw new SandboxError("too_large", `${field}: An argument or variable may take 128 KiB, and all of them 2 MiB.`, {
    field,
  });
}

/** As the rules and the record would get them from a server. */
export function toolArguments(given: Record<string, unknown>): Record<string, unknown> {
  let json: string;
  try {
    json = JSON.stringify(given);
  } catch {
    throw invalid("arguments", "They cannot be written as JSON.");
  }
  if (json.length <= LARGEST_TOOL_CALL) return JSON.parse(json);
  throw new SandboxError("too_large", "arguments: A tool call may take 4 MiB of JSON.", { field: "arguments" });
}
