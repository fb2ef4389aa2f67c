import * as z from "zod";
import { CHOICES } from "./choices.ts";

// This checks shape only. What a value means is checked by the functions that flags go through too.

const port = z.int().min(1).max(65_535);
const strings = z.array(z.string());

const destination = z.strictObject({
  host: z.string().describe("A name, *.name or a public IPv4 address."),
  port: port.optional().describe("Left out: 80 and 443 in allow, every port in deny."),
});
const destinations = z.array(z.union([z.string(), destination]));

const limits = z.strictObject({
  time: z.string().optional().describe("Wall-clock time, such as 30m or 1h30m."),
  memory: z.string().optional().describe("Such as 512MiB or 2GiB."),
  cpus: z.number().min(0.01).max(4096).optional().describe("Processor time, in cores."),
  processes: z.int().min(1).max(4_194_304).optional().describe("Processes and threads at one time."),
  disk: z.string().optional().describe("What the run may write, such as 10GiB."),
});

const workspace = z.strictObject({
  hide: strings.optional().describe("Patterns of files that are absent inside, besides the defaults."),
  show: strings.optional().describe("Patterns of files to show although they are hidden by default."),
  protect: strings.optional().describe("Patterns of files whose changes are applied only when named."),
});

const network = z.strictObject({
  allow: destinations.optional().describe("HOST, HOST:PORT, *.HOST, localhost:PORT or the preset npm."),
  deny: destinations.optional().describe("Exceptions to allow."),
  unlisted: z.enum(CHOICES.unlisted).optional().describe("What happens to every other destination."),
  hosts: z.record(z.string(), z.string()).optional().describe("Fixed addresses for names. Allows nothing by itself."),
  publish: z
    .array(z.union([port, z.string()]))
    .optional()
    .describe("PORT or HOSTPORT:PORT, to reach from the host's loopback."),
});

export const policySchema = z
  .strictObject({
    $schema: z.string().optional().describe("For editors. Cordon does not read it."),
    version: z.literal(1).optional().describe("The version of this format."),
    profile: z.enum(CHOICES.profile).optional().describe("text: a read-only project and no network."),
    isolation: z.enum(CHOICES.isolation).optional(),
    image: z.enum(CHOICES.image).optional().describe("host: the host's system folders and toolchains, read-only."),
    env: z
      .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
      .optional()
      .describe("Variables to set inside."),
    pass_env: strings.optional().describe("Names of host variables to pass in."),
    mounts: strings.optional().describe("More host paths to show read-only, relative to this file."),
    limits: limits.optional(),
    workspace: workspace.optional(),
    network: network.optional(),
  })
  .meta({ title: "Cordon policy" });

export type PolicyDocument = z.infer<typeof policySchema>;

/** The keys of each map, by its name without list indices. */
export const KNOWN_KEYS: Record<string, string[]> = {
  "": Object.keys(policySchema.shape),
  limits: Object.keys(limits.shape),
  workspace: Object.keys(workspace.shape),
  network: Object.keys(network.shape),
  "network.allow": Object.keys(destination.shape),
  "network.deny": Object.keys(destination.shape),
};

export function policyJsonSchema(): object {
  return z.toJSONSchema(policySchema, { target: "draft-7" });
}
