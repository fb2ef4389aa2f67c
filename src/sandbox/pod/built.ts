import * as z from "zod";
import { printable } from "../../core/text.ts";
import { LARGEST_PID } from "../protocol/frames.ts";
import type { Built } from "./messages.ts";

export const LARGEST_BUILT = 256 * 1024;

const text = (longest: number): z.ZodString =>
  z
    .string()
    .max(longest)
    .regex(/^[^\0]*$/);
const amount = z.number().nonnegative().max(Number.MAX_SAFE_INTEGER);
const rlimit = z
  .int()
  .min(0)
  .max(2 * LARGEST_PID);
/** A worker cannot claim what only the Pod or the replica keeps. */
const limit = z
  .object({
    value: amount,
    by: z.enum(["cgroup v1", "cgroup v2", "rlimit", "guest cgroup", "virtual disk"]).nullable(),
  })
  .optional();
const limits = z.object({ memory: limit, cpus: limit, processes: limit, disk: limit });

const shape = z.object({
  enforced: z.object({
    hostUid: z.uint32(),
    limits,
    vm: z
      .object({
        monitor: z.enum(["qemu", "firecracker"]),
        accelerator: z.enum(["kvm", "emulation"]),
        kernel: z.string().regex(/^[\w.+~-]{1,64}$/),
        memory: amount,
        cpus: amount,
        jail: limits,
      })
      .optional(),
  }),
  env: z.record(z.string().regex(/^[^=\0]{1,256}$/), text(32 * 1024)),
  toolPath: text(32 * 1024),
  generation: z.string().regex(/^(-\d{1,9})?$/),
  apart: z.array(z.tuple([text(256), z.array(text(4096))])),
  rlimits: z.tuple([rlimit, rlimit]),
  notes: z.array(text(1024).transform(printable)).max(64),
});

/** Keys that it does not know are dropped, so none reaches the record. */
export function readBuilt(json: string): Built {
  try {
    return shape.parse(JSON.parse(json));
  } catch {
    throw new Error("Its account of the sandbox is malformed.");
  }
}
