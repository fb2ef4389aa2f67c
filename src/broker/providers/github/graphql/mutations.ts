// The mutations that can be granted.

import type { JsonObject } from "../../../../core/json.ts";
import type { Api } from "../api.ts";
import {
  branchName,
  changes,
  comments,
  type Effect,
  headBranch,
  neverGranted,
  OPENS_ISSUE,
  opensPullRequest,
  reviews,
  type Thread,
} from "../effect.ts";
import { checkFields } from "../json.ts";
import { findNodes } from "./nodes.ts";

interface Mutation {
  /** The fields of its input. The first is the id of what it acts on, and must be there. */
  fields: string[];
  /** It may put a field into its canonical form. */
  effect(subject: Thread, input: JsonObject, repo: string): Effect;
}

const THREAD = ["Issue", "PullRequest"];

/** Each field that holds ids, with the types that they may have. */
const ID_FIELDS: Record<string, string[]> = {
  repositoryId: ["Repository"],
  headRepositoryId: ["Repository"],
  pullRequestId: ["PullRequest"],
  id: ["Issue"],
  issueId: ["Issue"],
  subjectId: THREAD,
  labelableId: THREAD,
  assignableId: THREAD,
  labelIds: ["Label"],
  milestoneId: ["Milestone"],
  assigneeIds: ["User"],
  actorIds: ["User"],
  userIds: ["User"],
  teamIds: ["Team"],
};

function mutation(fields: string, effect: Mutation["effect"] | string): Mutation {
  return {
    fields: [...fields.split(" "), "clientMutationId"],
    effect: typeof effect === "string" ? (subject) => changes(effect, subject) : effect,
  };
}

const DETAILS = "title body labelIds assigneeIds milestoneId";

const MUTATIONS = new Map(
  Object.entries({
    createPullRequest: mutation(
      "repositoryId headRepositoryId headRefName baseRefName title body draft maintainerCanModify",
      (_, input, repo) => {
        const head = headBranch(repo, input.headRefName);
        input.headRefName = head;
        return opensPullRequest(head, branchName(input.baseRefName, "baseRefName"));
      },
    ),
    updatePullRequest: mutation(`pullRequestId ${DETAILS} state maintainerCanModify`, "edit"),
    closePullRequest: mutation("pullRequestId", "close"),
    reopenPullRequest: mutation("pullRequestId", "reopen"),
    markPullRequestReadyForReview: mutation("pullRequestId", "mark as ready"),
    convertPullRequestToDraft: mutation("pullRequestId", "mark as a draft"),
    requestReviews: mutation("pullRequestId userIds teamIds union", "ask for a review of"),
    requestReviewsByLogin: mutation("pullRequestId userLogins teamSlugs union", "ask for a review of"),
    createIssue: mutation(`repositoryId ${DETAILS} issueTemplate`, () => OPENS_ISSUE),
    updateIssue: mutation(`id ${DETAILS} state`, "edit"),
    closeIssue: mutation("issueId stateReason", "close"),
    reopenIssue: mutation("issueId", "reopen"),
    addLabelsToLabelable: mutation("labelableId labelIds", "label"),
    removeLabelsFromLabelable: mutation("labelableId labelIds", "take labels off"),
    replaceActorsForAssignable: mutation("assignableId actorIds actorLogins", "assign"),
    addComment: mutation("subjectId body", ({ number }) => comments(number)),
    addPullRequestReview: mutation("pullRequestId body event commitOID", ({ number }, { event }) =>
      reviews(number, event),
    ),
  }),
);

function mutationNamed(name: string): Mutation {
  const known = MUTATIONS.get(name);
  if (known) return known;
  if (/merge|queue|PullRequestBranch/i.test(name)) throw neverGranted("Merging").of("merge");
  throw neverGranted(`The mutation ${name.slice(0, 100)}`);
}

/** The input to send. `gh` also sends fields that it has no value for, and those that are not known are dropped. */
export function mutationInput(name: string, given: JsonObject): JsonObject {
  const { fields } = mutationNamed(name);
  const isEmpty = (value: unknown): boolean => value == null || (Array.isArray(value) && value.length === 0);
  const input = Object.fromEntries(
    Object.entries(given).filter(([key, value]) => fields.includes(key) || !isEmpty(value)),
  );
  checkFields(input, fields, name);
  return input;
}

/** Has the server show that each id in the input belongs here. */
export async function readMutation(api: Api, name: string, input: JsonObject): Promise<Effect & { detail: string }> {
  const { fields, effect } = mutationNamed(name);
  const wanted = fields.flatMap((field, index) => {
    const types = ID_FIELDS[field];
    const ids = index === 0 ? [input[field]] : [input[field] ?? []].flat();
    return types ? ids.map((id) => ({ id, types })) : [];
  });
  const nodes = await findNodes(api, wanted);
  const result = effect(nodes[0]?.thread as Thread, input, api.repo);
  const names = nodes.map((node, index) => `${wanted[index]?.id} is ${node.name}`);
  return { ...result, detail: [`${name} ${JSON.stringify(input)}`, ...names].join("\n") };
}
