import type { HostContext } from "../../core/host-context.ts";
import { counted, listed, printable, shellWord } from "../../core/text.ts";
import { checkReceipt, type ReceiptExpectations, type ReceiptVerdict } from "../../record/receipt/check.ts";
import type { Predicate, RunAccount } from "../../record/receipt/statement.ts";
import { selectRun } from "../../run/select.ts";
import { printInTurn, safeJson, say } from "../output.ts";

export async function printReceipt(host: HostContext, reference: string | undefined): Promise<void> {
  // Issuing can start a sandbox, and checking a receipt should load none of that.
  const { issueReceipt } = await import("../../run/receipt.ts");
  const { envelope, predicate } = await issueReceipt(host, selectRun(host, reference));
  await printInTurn(safeJson(envelope));
  say(...predicate.earlier.filter((run) => "problem" in run).map(earlierLine));
}

export async function verifyReceipt(file: string, expected: ReceiptExpectations, json: boolean): Promise<void> {
  const verdict = await checkReceipt(file, expected);
  if (verdict.status !== "intact") process.exitCode = 1;
  await printInTurn(json ? safeJson(verdict, 2) : verdictLines(verdict).map(printable).join("\n"));
}

function verdictLines(verdict: ReceiptVerdict): string[] {
  if (verdict.status === "damaged") return [`damaged: ${verdict.fault.message}`];
  const { signer, signerChecked, patchChecked, recordChecked, laterEvents, statement } = verdict;
  const { run, earlier, beyondPatch } = statement.predicate;
  const later = laterEvents ? `, and has ${counted(laterEvents, "later event")}` : "";
  const beyond = [
    beyondPatch.ignoredFiles > 0 && counted(beyondPatch.ignoredFiles, "git-ignored file"),
    beyondPatch.refs.length > 0 && `the commits of ${listed(beyondPatch.refs.map(({ name }) => name))}`,
  ].filter(Boolean);
  const details = [
    `signer     ${signer}`,
    `run        ${run.id}: ${run.argv.map(shellWord).join(" ")}`,
    `ended      ${run.endedAt}, exit ${run.exitCode}${run.reason === "exit" ? "" : ` (${run.reason})`}`,
    `isolation  ${isolationOf(run)}`,
    `policy     ${policyOf(run)}`,
    `observed   ${observedOf(run)}`,
    `patch      sha256 ${statement.subject[0].digest.sha256}: ${patchChecked ? "matches" : "not compared (give --patch)"}`,
    `record     head ${run.record.head}: ${recordChecked ? `matches${later}` : "not compared (give --record)"}`,
    ...(beyond.length > 0 ? [`Not in the patch: ${beyond.join("; ")}.`] : []),
    ...earlier.map(earlierLine),
    ...(signerChecked ? [] : ["Anyone can sign a receipt. To check who did, give --key FILE."]),
  ];
  return [`intact, signer ${signerChecked ? "checked" : "unchecked"}`, ...details.map((line) => `  ${line}`)];
}

function earlierLine(run: Predicate["earlier"][number]): string {
  if ("problem" in run) return `The patch can hold work of run ${run.id}, which is NOT vouched for: ${run.problem}`;
  return `The patch can hold work of run ${run.id}: ${isolationOf(run)}; policy ${policyOf(run)}.`;
}

function isolationOf({ enforced: { isolation, vm, image, sensor } }: RunAccount): string {
  const machine = vm ? ` (${vm.monitor}, ${vm.accelerator})` : "";
  return `${isolation}${machine}, image ${image ?? "host"}, sensor ${sensor ?? "none"}`;
}

function policyOf({ policy: { effective, sha256, changes } }: RunAccount): string {
  const named = changes.map(({ allow }) => (allow === undefined ? "a reload" : `allow ${allow}`));
  return `${effective.profile}, sha256 ${sha256}${named.length > 0 ? `, changed while live: ${listed(named)}` : ""}`;
}

function observedOf({ observed: { denials, approvals, lostEvents, tainted } }: RunAccount): string {
  const counts = [counted(denials, "denial"), counted(approvals, "approval"), counted(lostEvents, "lost event")];
  return [...counts, ...(tainted ? ["tainted"] : [])].join(", ");
}
