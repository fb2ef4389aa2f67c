// An in-toto Statement, version 1, with Cordon's predicate.
import { createHash } from "node:crypto";
import * as z from "zod";
import { CordonError } from "../../core/errors.ts";
import { parseObject } from "../../core/json.ts";

export const PAYLOAD_TYPE = "application/vnd.in-toto+json";
const STATEMENT_TYPE = "https://in-toto.io/Statement/v1";
const RECEIPT_FORMAT = 1;
const PREDICATE_FAMILY = "urn:cordon:receipt:v";
const PREDICATE_TYPE = `${PREDICATE_FAMILY}${RECEIPT_FORMAT}`;

const sha256 = z.string().regex(/^[0-9a-f]{64}$/);
const count = z.int().nonnegative();

const accountSchema = z.object({
  id: z.string(),
  name: z.string().optional(),
  argv: z.array(z.string()),
  user: z.string(),
  project: z.string(),
  commit: z.string().optional(),
  from: z.string().optional(),
  startedAt: z.string(),
  endedAt: z.string(),
  exitCode: z.number(),
  reason: z.string(),
  policy: z.object({
    sha256,
    effective: z.looseObject({ profile: z.string() }),
    changes: z.array(z.object({ seq: count, allow: z.string().optional(), reload: sha256.optional() })),
  }),
  enforced: z.looseObject({
    isolation: z.string(),
    vm: z.looseObject({ monitor: z.string(), accelerator: z.string() }).optional(),
    image: z.string().optional(),
    sensor: z.string().optional(),
  }),
  observed: z.object({ denials: count, approvals: count, lostEvents: count, tainted: z.boolean() }),
  record: z.object({ seq: z.int().positive(), head: sha256, signer: z.string().regex(/^ed25519:[\w-]{43}$/) }),
});

const predicateSchema = z.object({
  cordon: z.string(),
  run: accountSchema,
  /** The runs that this one continued, newest first. Their work can be in the patch. */
  earlier: z.array(z.union([accountSchema, z.object({ id: z.string(), problem: z.string() })])),
  /** What `apply` could bring besides the patch. */
  beyondPatch: z.object({
    ignoredFiles: count,
    refs: z.array(
      z.object({ workTree: z.string(), name: z.string(), from: z.string().optional(), to: z.string().optional() }),
    ),
  }),
});

const statementSchema = z.object({
  _type: z.literal(STATEMENT_TYPE),
  subject: z.tuple([z.object({ name: z.string().optional(), digest: z.object({ sha256 }) })]),
  predicateType: z.literal(PREDICATE_TYPE),
  predicate: predicateSchema,
});

/** What one run's record says of it. */
export type RunAccount = z.infer<typeof accountSchema>;
export type Predicate = z.infer<typeof predicateSchema>;
export type Statement = z.infer<typeof statementSchema>;

export function statementOf(patchDigest: string, predicate: Predicate): Statement {
  const digest = { sha256: patchDigest };
  return {
    _type: STATEMENT_TYPE,
    subject: [{ name: "changes.patch", digest }],
    predicateType: PREDICATE_TYPE,
    predicate,
  };
}

/** Undefined for a payload that is not a receipt's statement. */
export function readStatement(payload: Buffer): Statement | undefined {
  const value = parseObject(payload.toString());
  const type = value?.predicateType;
  const format =
    typeof type === "string" && type.startsWith(PREDICATE_FAMILY) ? Number(type.slice(PREDICATE_FAMILY.length)) : 0;
  if (format > RECEIPT_FORMAT) {
    throw new CordonError(`The receipt was written by a newer Cordon (format ${format}).`, {
      remedy: "Upgrade Cordon to check it.",
    });
  }
  return statementSchema.safeParse(value).data;
}

export async function digestOf(content: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of content) hash.update(chunk);
  return hash.digest("hex");
}
