// The routes below /repos/OWNER/NAME that can be granted. Each is matched against the decoded path.

import type { JsonObject } from "../../../core/json.ts";
import { words } from "../words.ts";
import type { Api } from "./api.ts";
import {
  branchName,
  changes,
  comments,
  type Effect,
  headBranch,
  OPENS_ISSUE,
  opensPullRequest,
  reviews,
  type Thread,
  writesRef,
} from "./effect.ts";
import { objectIn } from "./json.ts";
import { isSameName } from "./site.ts";

/** A colon would name a fork's branch. */
const REF = "[^:]+";
const N = "[1-9]\\d{0,14}";

const READS = [
  "",
  "/(languages|license|topics|contributors|assignees|tags|branches|commits)",
  "/(readme|contents|raw)(/.*)?",
  `/branches/(?!.*/protection($|/|\\.))${REF}`,
  `/(commits|compare|statuses)/(?!.*/pulls($|/|\\.))${REF}`,
  `/git/(refs|(ref|refs|matching-refs|commits|trees|blobs|tags)/${REF})`,
  `/pulls(/${N}(\\.diff|\\.patch|/(commits|files|comments|merge|requested_reviewers|reviews(/${N}(/comments)?)?))?)?`,
  `/issues(/${N}(/(comments|labels|reactions))?)?`,
  `/(pulls|issues)/comments(/${N})?`,
  `/labels(/[^/]+)?|/milestones(/${N})?`,
  `/releases(/(latest|${N}(/assets)?|tags/${REF}))?`,
  `/check-runs/${N}(/annotations)?|/check-suites/${N}(/check-runs)?`,
  `/actions/(runs(/${N}(/attempts/${N})?(/jobs)?)?|jobs/${N}|workflows(/[^/]+(/runs)?)?)`,
];

export const READ_ROUTE = new RegExp(`^(${READS.join("|")})$`);

export const READ_PARAMETERS = words(
  `page per_page limit after before state sort direction since until head base ref sha path author committer labels
  milestone assignee creator mentioned type recursive protected status filter check_name branch event actor created
  head_sha exclude_pull_requests check_suite_id app_id anon content`,
);

export const MERGE_ROUTE = /^\/(pulls\/\d+\/(merge[\w-]*|update|update-branch)|merges|merge-upstream)$/;

interface Write {
  /** The route's first group. */
  part: string;
  /** An effect may put a field into its canonical form. */
  body: JsonObject;
  api: Api;
}

export interface WriteRoute {
  /** Matches `METHOD /path`. */
  pattern: RegExp;
  fields: string[];
  effect(write: Write): Effect | Promise<Effect>;
}

function route(pattern: string, fields: string, effect: WriteRoute["effect"]): WriteRoute {
  return { pattern: new RegExp(`^${pattern}$`), fields: fields.split(" ").filter(Boolean), effect };
}

/** The routes for issues work on pull requests too, so the server has to say which a number is. */
async function thread(api: Api, part: string): Promise<Thread> {
  const ask = (kind: string): Promise<JsonObject> =>
    api.ask({ method: "GET", path: `${api.site.restPath}/repos/${api.repo}/${kind}/${part}` }, `#${part}`);
  if (!(await ask("issues")).pull_request) return { number: Number(part) };
  const { ref, repo } = objectIn((await ask("pulls")).head);
  const isFork = typeof ref !== "string" || !isSameName(objectIn(repo).full_name, api.repo);
  return { number: Number(part), head: { branch: String(ref), isFork } };
}

function changing(verb: string): WriteRoute["effect"] {
  return async ({ api, part }) => changes(verb, await thread(api, part));
}

const commenting: WriteRoute["effect"] = ({ part }) => comments(Number(part));
const ISSUE_FIELDS = "title body labels assignee assignees milestone";

export const WRITE_ROUTES: WriteRoute[] = [
  route("POST /pulls", "title body head base draft maintainer_can_modify", ({ api, body }) => {
    const head = headBranch(api.repo, body.head);
    body.head = head;
    return opensPullRequest(head, branchName(body.base, "base"));
  }),
  // Not `base`: with auto-merge on, that would choose where the pull request is merged.
  route(`PATCH /pulls/(${N})`, "title body state maintainer_can_modify", changing("edit")),
  route(`POST /pulls/(${N})/requested_reviewers`, "reviewers team_reviewers", changing("ask for a review of")),
  route("POST /issues", ISSUE_FIELDS, () => OPENS_ISSUE),
  route(`PATCH /issues/(${N})`, `${ISSUE_FIELDS} state state_reason`, changing("edit")),
  route(`(?:POST|PUT) /issues/(${N})/labels`, "labels", changing("label")),
  route(`DELETE /issues/(${N})/labels/[^/]+`, "", changing("take a label off")),
  route(`POST /issues/(${N})/assignees`, "assignees", changing("assign")),
  route(`POST /issues/(${N})/comments`, "body", commenting),
  route(
    `POST /pulls/(${N})/comments`,
    "body commit_id path line side start_line start_side position subject_type in_reply_to",
    commenting,
  ),
  route(`POST /pulls/(${N})/comments/${N}/replies`, "body", commenting),
  route(`POST /pulls/(${N})/reviews`, "body event commit_id", ({ part, body }) => reviews(Number(part), body.event)),
  route("POST /git/refs", "ref sha", ({ body }) => writesRef("create", body.ref)),
  route("PATCH /git/(refs/.+)", "sha force", ({ part }) => writesRef("update", part)),
  route("DELETE /git/(refs/.+)", "", ({ part }) => writesRef("delete", part)),
  route("(?:PUT|DELETE) /contents/.+", "message content sha branch", ({ body }) =>
    writesRef("update", `refs/heads/${branchName(body.branch, "branch")}`),
  ),
];
