import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { counted, printable } from "../../core/text.ts";
import { readHead } from "../../record/head-file.ts";
import { localSigners, readPublicKey } from "../../record/keys.ts";
import { RECORD_FILE } from "../../record/line.ts";
import { looksLikeReceipt } from "../../record/receipt/file.ts";
import { type Verdict, type VerifyOptions, verifyRecord } from "../../record/verify.ts";
import { knownOfRun } from "../../run/record-facts.ts";
import { type SelectedRun, selectRun } from "../../run/select.ts";
import { RunStore, runState } from "../../run/store.ts";
import { printInTurn, safeJson } from "../output.ts";

export interface VerifyCommandOptions {
  key?: string;
  head?: string;
  patch?: string;
  record?: string;
  json?: boolean;
}

export async function verify(
  host: HostContext,
  target: string | undefined,
  options: VerifyCommandOptions,
): Promise<void> {
  const hash = options.head?.toLowerCase();
  if (hash !== undefined && !/^[0-9a-f]{12,64}$/.test(hash)) {
    throw new CordonError(`"${options.head}" is not a record's head.`, { remedy: "Give 12 to 64 of its hex digits." });
  }
  const given = options.key === undefined ? undefined : [readPublicKey(resolve(host.cwd, options.key))];
  const keys = given ?? localSigners(host).map((signer) => signer.key);
  const subject = subjectOf(host, target);
  const isCopy = typeof subject === "string";
  const hasCompanions = options.patch !== undefined || options.record !== undefined;
  if (isCopy && (hasCompanions || (await looksLikeReceipt(subject)))) {
    if (hash !== undefined) {
      throw new CordonError("--head is for a record, and a receipt names its own.", {
        remedy: "Give --record FILE instead.",
      });
    }
    const expected = { key: given?.[0], familiarKeys: keys, ...companionsOf(host, options) };
    return (await import("./record-receipt.ts")).verifyReceipt(subject, expected, options.json ?? false);
  }
  if (hasCompanions) {
    throw new CordonError("--patch and --record go with a receipt.", {
      remedy: "Name its file: cordon verify receipt.json --patch FILE --record FILE",
    });
  }
  const verdict = isCopy
    ? await verifyRecord(subject, { hash, keys: given, familiarKeys: keys, stored: headBeside(subject) })
    : await verifyRecord(join(subject.folder, RECORD_FILE), { hash, ...knownOfRun(subject, keys) });

  const isRunning = !isCopy && runState(subject.run) === "running";
  if (verdict.status !== "intact") process.exitCode = 1;
  await printInTurn(
    options.json ? safeJson(verdict, 2) : verdictLines(verdict, isCopy, isRunning).map(printable).join("\n"),
  );
}

function companionsOf(host: HostContext, { patch, record }: VerifyCommandOptions): { patch?: string; record?: string } {
  const subject = record === undefined ? undefined : subjectOf(host, record);
  return {
    patch: patch === undefined ? undefined : resolve(host.cwd, patch),
    record: typeof subject === "object" ? join(subject.folder, RECORD_FILE) : subject,
  };
}

/** A run of this state folder, or the path of a copy. A bare word means a run, if there is such a run. */
function subjectOf(host: HostContext, target: string | undefined): SelectedRun | string {
  if (target === undefined) return selectRun(host, target);
  const path = resolve(host.cwd, target);
  try {
    return selectRun(host, target);
  } catch (error) {
    if (!existsSync(path)) {
      if (!/\/|\.jsonl?$/.test(target)) throw error;
      throw new CordonError(`There is no file ${path}.`, {
        remedy: `Name a run, a receipt, or a copy of its ${RECORD_FILE}.`,
      });
    }
  }
  const file = statSync(path).isDirectory() ? join(path, RECORD_FILE) : path;
  const store = new RunStore(host.stateDir);
  const id = basename(dirname(file));
  return file === join(store.folderOf(id), RECORD_FILE) && store.read(id) ? selectRun(host, id) : file;
}

function headBeside(file: string): VerifyOptions["stored"] {
  return basename(file) === RECORD_FILE ? readHead(dirname(file)) : undefined;
}

function verdictLines(verdict: Verdict, isCopy: boolean, isRunning: boolean): string[] {
  const { events, signer, signerChecked, signedThrough, signedLate, fault } = verdict;
  if (fault) return [`damaged: ${fault.message}`];
  const facts = [`  ${counted(events, "event")}, head ${verdict.head}`, ...(signer ? [`  signer ${signer}`] : [])];
  const unchecked = signerChecked ? [] : ["  Anyone can sign a record. To check who did, give --key FILE."];
  if (verdict.status === "intact") {
    return [signerChecked ? "intact, signer checked" : "intact, signer unchecked", ...facts, ...unchecked];
  }
  const cause = isRunning
    ? "the run is still going"
    : `its supervisor was killed or had no room to write${isCopy ? ", it was still going, or the file was cut" : ""}`;
  return [
    `unfinished: line ${events + 1} is missing and the run has no end; ${cause}.`,
    ...facts,
    ...(signedThrough < events ? [`  No signature covers the lines from ${signedThrough + 1} on.`] : []),
    ...(signedLate > 0 ? [`  Signed only after the crash: ${counted(signedLate, "event")}.`] : []),
    ...unchecked,
  ];
}
