// The broker's reading of git, GitHub, Postgres and WebSocket.
import assert from "node:assert/strict";
import { loadModule } from "libpg-query";
import { presentedIn } from "../../../src/broker/http/presented.ts";
import { RequestBody } from "../../../src/broker/http/request-body.ts";
import { scrubFrames } from "../../../src/broker/http/websocket.ts";
import { readFetch, withoutEarlyPack, withoutEarlyPackOffer } from "../../../src/broker/providers/git/fetch-request.ts";
import { packet } from "../../../src/broker/providers/git/pkt-line.ts";
import { readPush } from "../../../src/broker/providers/git/push-request.ts";
import { withoutTokens } from "../../../src/broker/providers/github/answer-tokens.ts";
import { readGraphql } from "../../../src/broker/providers/github/graphql/index.ts";
import { readRest } from "../../../src/broker/providers/github/rest.ts";
import { siteOf } from "../../../src/broker/providers/github/site.ts";
import { readLoginUrl } from "../../../src/broker/providers/postgres/login-url.ts";
import { describeParameters, readParameters } from "../../../src/broker/providers/postgres/parameters.ts";
import { Peer, PeerClosed } from "../../../src/broker/providers/postgres/peer.ts";
import { Scram } from "../../../src/broker/providers/postgres/scram.ts";
import { readStatements } from "../../../src/broker/providers/postgres/statement.ts";
import { decodeError, encode, Fields, ProtocolError } from "../../../src/broker/providers/postgres/wire.ts";
import { Refusal } from "../../../src/broker/refusal.ts";
import { Secrets } from "../../../src/broker/secrets.ts";
import { CordonError } from "../../../src/core/errors.ts";
import { repositoryUrl } from "../../../src/core/git-url.ts";
import type { Target } from "../engine/fuzz.ts";
import type { Vary } from "../engine/mutate.ts";
import { collected, flowing, joined, json, peerSending } from "./support.ts";

await loadModule();

const SECRET = "made-up-secret";
const [OLD, NEW] = ["a", "b"].map((digit) => digit.repeat(40));
const lines = (vary: Vary, ...texts: string[]) => joined(...texts.map((text) => packet(vary(`${text}\n`))));

export function requestOf(method: string, target: string, body: Buffer) {
  const [path, query = ""] = target.split("?");
  return { method, path, query, headers: {}, body: new RequestBody([body], body.length), isWebSocket: false };
}

function socketFrame(first: number, payload: Buffer) {
  const { length } = payload.subarray(0, 65_535);
  return joined(
    Buffer.of(first, ...(length < 126 ? [length] : [126, length >> 8, length])),
    payload.subarray(0, length),
  );
}

/** The payloads of the scrubbed frames, up to the end of the last whole message. Control frames are left out. */
function messagesIn(frames: Buffer[]) {
  const data = frames.filter((frame) => (frame[0] & 15) < 8);
  const whole = data.slice(0, data.findLastIndex((frame) => frame[0] & 128) + 1);
  return whole
    .map(
      (frame) => `${frame.subarray({ 126: 4, 127: 10 }[frame[1]] ?? 2).toString("latin1")}${frame[0] & 128 ? "|" : ""}`,
    )
    .join("");
}

const here = { nameWithOwner: "acme/app" };
const NODES = { R_1: { __typename: "Repository", ...here }, I_1: { __typename: "Issue", number: 1, repository: here } };
/** Stands in for GitHub, which is asked what a request's ids and numbers name. */
const api = {
  repo: "acme/app",
  site: siteOf({ repo: "acme/app" }),
  ask: async ({ json }) => ({
    head: { ref: "agent/a", repo: { full_name: "acme/app" } },
    data: { nodes: json?.variables.ids?.map((id) => NODES[id]) },
  }),
};
const BOUNDS = { can: ["read", "pull-request", "issues", "comment"], branches: ["agent/*"] };
const graphql =
  (query: string, variables = {}) =>
  (vary: Vary) =>
    vary(json({ query: `${vary(query)}`, variables }));

const FACTS = {
  schema: "public",
  isUtf8: true,
  takingOneValue: new Set(),
  takingOneRow: new Set(),
  userDefined: new Set(),
};

export const BROKER: Record<string, Target> = {
  "a server's WebSocket frames": {
    samples: [
      (vary) =>
        joined(
          socketFrame(0x01, vary(`key ${SECRET.slice(0, 6)}`)),
          socketFrame(0x89, vary("ping")),
          socketFrame(0x80, vary(`${SECRET.slice(6)} ${"x".repeat(130)}`)),
        ),
    ],
    throws: [Error],
    async chunks(chunks) {
      const [secrets, frames] = [new Secrets(), []];
      secrets.keep(SECRET, "owner");
      for await (const frame of scrubFrames(flowing(chunks), secrets)) frames.push(frame);
      assert(!messagesIn(frames).includes(SECRET), "The secret is passed on.");
      return messagesIn(frames);
    },
  },
  "a credential in a request": {
    samples: [`Bearer cordon_${OLD}`, `Basic ${btoa(`x:cordon_${OLD}`)}`, `a=b&access_token=cordon_${OLD};c=%20`],
    text: (text) => presentedIn({ authorization: text }, text, []).tokens,
  },
  "a git fetch": {
    samples: [
      (vary) =>
        joined("0", lines(vary, `want ${NEW} side-band-64k`, "deepen 1"), "0000", lines(vary, `have ${OLD}`, "done")),
      (vary) =>
        joined("2", lines(vary, "command=fetch", "agent=git/2"), "0001", lines(vary, `want ${NEW}`, "done"), "0000"),
      (vary) => joined("2", lines(vary, "command=ls-refs"), "0001", lines(vary, "ref-prefix refs/"), "0000"),
    ],
    throws: [Refusal],
    bytes: (bytes) => readFetch(bytes.subarray(1), bytes[0] === 0x32),
  },
  "a git push": {
    samples: [
      (vary) =>
        joined(
          lines(vary, `shallow ${OLD}`, `${OLD} ${NEW} refs/heads/a\0 report-status`, `${OLD} ${NEW} refs/tags/b`),
          "0000PACK",
        ),
    ],
    throws: [Refusal],
    async chunks(chunks) {
      const { problem, ...push } = await readPush(new RequestBody(chunks, undefined));
      if (problem) throw problem;
      return push;
    },
  },
  "a git server's packets": {
    samples: [
      (vary) =>
        joined(lines(vary, "# service=git-upload-pack"), "0000", lines(vary, `${OLD} HEAD\0no-done thin-pack`), "0000"),
      (vary) => joined(lines(vary, "acknowledgments", `ACK ${OLD}`, "ready"), "0001", lines(vary, "packfile")),
    ],
    throws: [Refusal],
    chunks: async (chunks) => [
      await collected(withoutEarlyPackOffer(flowing(chunks))),
      await collected(withoutEarlyPack(flowing(chunks))),
    ],
  },
  "a repository's URL": {
    samples: ["https://git.test/acme/app.git", "git@git.test:acme/app", "ssh://git@git.test:22/a%20b/"],
    text: (text) => repositoryUrl(text)?.href,
  },
  "a GitHub REST request": {
    samples: [
      "GET /repos/acme/app/contents/a%20b?ref=main ",
      `POST /repos/acme/app/issues ${json({ title: "A", body: "b", labels: ["bug"] })}`,
      `POST /repos/acme/app/pulls ${json({ title: "A", head: "agent/a", base: "main", draft: true })}`,
      `PATCH /repos/acme/app/pulls/1 ${json({ title: "A", state: "closed" })}`,
      `POST /repos/acme/app/issues/1/comments ${json({ body: "b" })}`,
    ],
    throws: [Refusal],
    async text(text) {
      const [method, target = "", ...body] = text.split(" ");
      const request = requestOf(method, target, Buffer.from(body.join(" ")));
      (await readRest(request, request.path, api)).check(BOUNDS);
    },
  },
  "a GitHub GraphQL request": {
    samples: [
      graphql(
        'query Q($name: String!, $n: Int = 1) { repository(owner: "acme", name: $name) { issue(number: $n) { ...F } } } fragment F on Issue { title @skip(if: false) }',
        { name: "app", n: 2 },
      ),
      graphql('query($q: String!) { search(query: $q, type: ISSUE, first: 1) { issueCount } node(id: "I_1") { id } }', {
        q: "repo:acme/app is:open a",
      }),
      graphql("mutation($input: CreateIssueInput!) { createIssue(input: $input) { issue { id } } }", {
        input: { repositoryId: "R_1", title: "A", labelIds: [] },
      }),
      graphql('mutation { addComment(input: { subjectId: "I_1", body: """b""" }) { clientMutationId } }'),
    ],
    throws: [Refusal],
    bytes: async (body) => void (await readGraphql(requestOf("POST", "/graphql", body), api)).check(BOUNDS),
  },
  "a GitHub answer": {
    samples: [json({ temp_clone_token: SECRET, download_url: `https://raw.test/a?token=${SECRET}`, name: "app" })],
    chunks: async (chunks) => (await collected(withoutTokens(flowing(chunks)))).toString("latin1"),
    throws: [Error],
    // With its key changed, the token is no token any more.
    refuses: (answer) => answer.includes(SECRET),
    largest: 32_000,
  },
  "Postgres messages": {
    samples: [
      (vary) =>
        joined(
          encode("P", vary("name\0select $1\0"), Buffer.alloc(2)),
          encode("B", vary("\0name\0\0\x01\0\0\0\x02\0\0\0\x02hi"), vary(Buffer.from("ffffffff0000", "hex"))),
          encode("E", vary("SERROR\0Mno\0\0")),
          encode("X"),
        ),
    ],
    throws: [ProtocolError, PeerClosed],
    async chunks(chunks) {
      const [peer, messages] = [new Peer(peerSending(chunks)), []];
      while (messages.at(-1)?.type !== "X") {
        const { type, body } = await peer.message(1 << 20);
        const fields = new Fields(body);
        if (type === "P" || type === "B") fields.name() + fields.text();
        messages.push({
          type,
          body,
          read: type === "B" ? describeParameters(readParameters(fields.rest())) : decodeError(body),
        });
      }
      return messages;
    },
    write: (messages) => joined(...messages.map(({ type, body }) => encode(type, body))),
  },
  "a Postgres statement": {
    samples: [
      "select a, count(*) filter (where id > 1) from orders o join notes on true where id in (select 1 + 1) order by 1",
      "with a as (update orders set item = lower($1::text) returning *) insert into log (a) table a on conflict do nothing",
      "begin read only; set local time zone 'UTC'; explain select 1; delete from log; commit",
      "declare c cursor for values (1); fetch 1 from c; close c; copy (table log) to stdout; deallocate all",
    ],
    throws: [Refusal],
    bytes: (text) => readStatements(text, FACTS),
  },
  "a SCRAM challenge": {
    samples: ["r=NONCEserver,s=c2FsdA==,i=1"],
    throws: [ProtocolError],
    async text(challenge) {
      const scram = new Scram();
      const nonce = scram.first().toString().split("r=")[1];
      // Up to ten million rounds are valid, and take seconds.
      await scram.answer(challenge.replace("NONCE", nonce).replace(/,i=\d{3,8}(?!\d)/, ",i=2"), SECRET);
      scram.verify(challenge);
      assert(!scram.isServerProven);
    },
  },
  "a Postgres URL": {
    samples: ["postgres://app:p%40ss@db.test:5432/shop?sslmode=require&sslrootcert=/ca.pem"],
    throws: [CordonError],
    text: (url) => readLoginUrl(url, { host: "db.test", credential: { env: "URL" } }),
  },
};
