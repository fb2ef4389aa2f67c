// What Cordon has stored, which may be damaged, or come from somebody else.
import assert from "node:assert/strict";
import { createPrivateKey, createPublicKey, sign } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { describeEvent } from "../../../src/audit/describe.ts";
import { CordonError } from "../../../src/core/errors.ts";
import { decodeLine, EMPTY_HEAD, encodeLine, hashLine } from "../../../src/record/line.ts";
import { accountOf } from "../../../src/record/receipt/account.ts";
import { checkReceipt } from "../../../src/record/receipt/check.ts";
import { preAuthenticationEncoding } from "../../../src/record/receipt/envelope.ts";
import { PAYLOAD_TYPE, statementOf } from "../../../src/record/receipt/statement.ts";
import { verifyRecord } from "../../../src/record/verify.ts";
import { emptyChangeSet, INDEX_FILE } from "../../../src/workspace/changes/change-set.ts";
import { changeState } from "../../../src/workspace/state.ts";
import type { Target } from "../engine/fuzz.ts";
import { inFile, joined, json, scratch } from "./support.ts";

/** A made-up key, and always the same, so that the samples are too. */
const privateKey = createPrivateKey({
  key: Buffer.from(`302e020100300506032b657004220420${"07".repeat(32)}`, "hex"),
  format: "der",
  type: "pkcs8",
});
const signer = {
  key: createPublicKey(privateKey).export({ format: "jwk" }).x,
  sign: (message) => sign(null, message, privateKey),
};

const EVENTS = [
  {
    type: "run.start",
    run: "a",
    argv: ["true"],
    user: "u",
    project: "/app",
    policy: { profile: "coding" },
    enforced: { isolation: "container" },
  },
  { type: "net.connect", host: "a.test", port: 443, decision: { effect: "deny", rule: "network.unlisted" } },
  { type: "policy.reload", policy: { profile: "text" } },
  { type: "sensor.lost", count: 1 },
  { type: "run.end", exitCode: 0, reason: "exit" },
];

async function recordOf(events: object[]) {
  let [head, record] = [EMPTY_HEAD, joined()];
  for (const [index, event] of events.entries()) {
    const line = await encodeLine(head, "2026-01-01T00:00:00.000Z", event, index % 4 === 0 ? signer : undefined);
    [head, record] = [{ seq: head.seq + 1, hash: hashLine(line) }, joined(record, line, "\n")];
  }
  return record;
}

const RECORD = await recordOf(EVENTS);
const run = await accountOf(inFile("record", RECORD), {});
const STATEMENT = statementOf("a".repeat(64), {
  cordon: "0",
  run,
  earlier: [],
  beyondPatch: { ignoredFiles: 0, refs: [] },
});

function receiptOf(payload: Buffer) {
  const sig = signer.sign(preAuthenticationEncoding(PAYLOAD_TYPE, payload)).toString("base64");
  return json({
    payloadType: PAYLOAD_TYPE,
    payload: payload.toString("base64"),
    signatures: [{ keyid: `ed25519:${signer.key}`, sig }],
  });
}

const file = { kind: "file", mode: 0o644, hash: "a".repeat(64), offset: 0, size: 1 };
const CHANGE_SET = {
  ...emptyChangeSet(),
  changes: [{ path: "a", before: file, after: { kind: "symlink", target: "b" }, inherited: [null, file] }],
  repositories: [
    {
      repository: { workTree: "", gitDir: "/app/.git" },
      before: {},
      after: { "refs/heads/a": "a".repeat(40) },
      commits: 1,
    },
  ],
};
mkdirSync(join(scratch, "changes"));

export const STORED: Record<string, Target> = {
  "a record": {
    samples: [RECORD],
    throws: [CordonError],
    async bytes(record) {
      const { status } = await verifyRecord(inFile("record", record), { keys: [signer.key], hasEnded: true });
      assert.equal(status === "intact", record.equals(RECORD));
      return record
        .toString()
        .split("\n")
        .slice(0, -1)
        .map((line) => decodeLine(Buffer.from(line)))
        .map((event) => event && describeEvent(event));
    },
    refuses: (lines) => lines.includes(undefined),
    cost: 4,
  },
  "a record that its maker has signed": {
    samples: [json(EVENTS)],
    throws: [CordonError],
    async text(text) {
      const record = await Promise.resolve(text)
        .then(JSON.parse)
        .then(recordOf)
        .catch(() => "");
      return accountOf(inFile("record", record), {});
    },
    refuses: (account) => "problem" in account,
    cost: 4,
  },
  "a receipt": {
    samples: [(vary) => receiptOf(vary(json(STATEMENT)))],
    throws: [CordonError],
    bytes: (receipt) => checkReceipt(inFile("receipt", receipt), { key: signer.key }),
    refuses: ({ status }) => status !== "intact",
    cost: 4,
  },
  "a change set": {
    samples: [json(CHANGE_SET)],
    throws: [CordonError],
    bytes: (index) => inFile(join("changes", INDEX_FILE), index) && changeState(scratch),
    cost: 2,
  },
};
