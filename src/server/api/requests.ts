// The shape of what callers send. What a value means is checked by the driver.
import { constants } from "node:os";
import { z } from "@hono/zod-openapi";
import type { DelegationRequest } from "../../core/capability.ts";
import { isObject } from "../../core/json.ts";
import { LONGEST_TIMER_MS } from "../../core/wait.ts";
import type { PolicyDocument } from "../../policy/schema.ts";
import type { CommandSpec, SandboxSpec, SandboxUpdate, ToolOutcome, ToolRequest } from "../../sdk/driver.ts";

const text = z.string().refine((value) => !value.includes("\0"), "It has a NUL character");
export const word = text.min(1).max(4096);
const milliseconds = z.int().min(1).max(LONGEST_TIMER_MS);
const variables = z.record(z.string().regex(/^[^=\0]+$/, "No variable can have this name"), text);
/** Not `z.record`, which drops a key named `__proto__`: what is judged must be what was sent. */
const anyObject = z
  .unknown()
  .refine((value) => isObject(value), "Expected an object")
  .openapi({ type: "object" }) as z.ZodType<Record<string, unknown>>;
const policy = anyObject.openapi("Policy") as z.ZodType<PolicyDocument>;

export const flag = z
  .enum(["true", "false"])
  .transform((value) => value === "true")
  .openapi({ type: "boolean" })
  .optional();

export const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, "Expected a whole number")
  .transform(Number)
  .openapi({ type: "integer", minimum: 0 });

export const fileMode = z
  .string()
  .regex(/^0?[0-7]{1,3}$/, "Expected a mode in octal, such as 755")
  .transform((digits) => Number.parseInt(digits, 8));

const source = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("git"), url: word, revision: word.optional(), depth: z.int().min(1).optional() }),
  z.strictObject({ type: z.literal("tarball"), url: word }),
  z.strictObject({ type: z.literal("snapshot"), snapshotId: word }),
]);

export const sandboxSpec = z
  .strictObject({
    name: word.optional(),
    project: word.optional().describe("The name of a project that the operator defined."),
    source: source.optional().describe("With neither this nor project, the workspace is empty."),
    from: word.optional().describe("Another sandbox, whose files this one starts from."),
    policy: policy.optional(),
    env: variables.optional(),
    timeout: milliseconds.optional().describe("Milliseconds until it is stopped."),
    tags: z.record(text.min(1).max(128), text.max(256)).optional(),
  })
  .openapi("SandboxSpec") satisfies z.ZodType<SandboxSpec>;

export const sandboxUpdate = z
  .strictObject({
    policy: policy.optional(),
    allow: z.array(word).optional().describe("More hosts or presets."),
    grant: (anyObject as z.ZodType<PolicyDocument["capabilities"]>).optional().describe("More capabilities, by name."),
    extendTimeout: milliseconds.optional().describe("Milliseconds."),
  })
  .openapi("SandboxUpdate") satisfies z.ZodType<SandboxUpdate>;

export const commandSpec = z
  .strictObject({
    cmd: word,
    args: z.array(text).optional(),
    cwd: word.optional(),
    env: variables.optional(),
    timeoutMs: milliseconds.optional(),
    stdin: z.boolean().optional().describe("Whether its input stays open."),
    grants: z.array(word).optional().describe("Runs it in a container of its own, which holds only these grants."),
  })
  .openapi("CommandSpec") satisfies z.ZodType<CommandSpec>;

export const signal = z.enum(Object.keys(constants.signals) as NodeJS.Signals[], "Expected a name such as SIGTERM");

export const toolRequest = z
  .strictObject({ tool: word, arguments: anyObject })
  .openapi("ToolRequest") satisfies z.ZodType<ToolRequest>;

export const toolOutcome = z
  .strictObject({ bytes: z.int().min(0), isError: z.boolean() })
  .openapi("ToolOutcome") satisfies z.ZodType<ToolOutcome>;

export const delegationRequest = z
  .strictObject({
    from: word.describe("A grant's id."),
    bounds: anyObject.optional().describe("The kind's own keys, as a policy spells them."),
    expires: word.optional().describe("Such as 5m."),
    uses: z.int().min(1).optional(),
  })
  .openapi("DelegationRequest") satisfies z.ZodType<DelegationRequest>;

const projectPaths = z.array(text.max(4096));

export const diffQuery = z.strictObject({
  paths: z
    .preprocess((given) => [given].flat(), projectPaths)
    .optional()
    .describe("Only changes at or below these. Repeat the key for more."),
  ignored: flag.describe("Include git-ignored files."),
  all: flag.describe("Include what is applied already."),
});

export const applyOptions = z
  .strictObject({
    paths: projectPaths.optional().describe("Naming a protected or ignored path is the consent that it needs."),
    conflicts: z.boolean().optional().describe("Write conflict markers, and do not refuse."),
    commits: z.boolean().optional().describe("False leaves commits, branches and tags out."),
  })
  .openapi("ApplyOptions");
