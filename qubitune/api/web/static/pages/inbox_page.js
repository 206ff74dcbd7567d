// What waits for an operator: a grant, measurements to confirm, and questions.

import { choose, chosen, link, load, withView } from "../common/app.js";
import { draftGrant } from "./composer.js";
import { h } from "../common/dom.js";
import { countedIds, moment, plural, spaced, targetLabel, targetsNamed, termOf } from "../common/format.js";
import { ask, field, isOperator, orderForm, tell } from "../common/server.js";
import { facts, firstOf, isSkipped, targetLink } from "../common/widgets.js";

export const inboxPage = {
  title: "Inbox",
  draw: () => [h("h1", null, "Inbox"), draftGrant(), withView("inbox", ({ questions, confirmations, closed }) => {
    // Work waits on a question about a session or a pause, so those come first.
    const [shown, more] = firstOf("questions", questions.toSorted((a, b) => Boolean(a.target) - Boolean(b.target)), 30);
    const [unconfirmed, further] = firstOf("confirmations", confirmations, 30);
    const waiting = questions.length + confirmations.length;
    const unasked = stoppedUnasked(questions);
    return [
      !waiting && !chosen("draft") && unasked?.length === 0 && h("p", null, "Nothing waits for an operator."),
      waiting > 0 && !isOperator() && h("p.muted", null, "Only an operator's token can answer."),
      confirmations.length > 0 && h("h2", null, `${plural(confirmations.length, "measurement")} to confirm`),
      h("div", null, unconfirmed.map(confirmationCard), further),
      questions.length > 0 && h("h2", null, plural(questions.length, "open question")),
      h("div", null, shown.map(questionCard), more),
      unasked?.length > 0 && unaskedCard(unasked),
      closed.length > 0 && h("section.card", { id: "closed" }, h("h2", null, "Answered lately"), closed.map((each) =>
        h("p.prose", null, subjectOf(each), `: ${each.status} by ${each.answered_by}`, each.answer && `. ${each.answer}`))),
    ];
  })],
};

// `qubitune run` opens no questions, yet the qubits that it stopped need a person just as much.
function stoppedUnasked(questions) {
  const asked = new Set(questions.map(({ target }) => target));
  const { data } = load("overview");
  // A skipped coupling goes on with its qubit.
  return data && [...data.qubits, ...data.couplings].filter((each) => each.state === "failed" && !isSkipped(each) && !asked.has(each.id));
}

function unaskedCard(qubits) {
  const [shown, more] = firstOf("unasked", qubits, 10);
  return h("section.card", { id: "unasked" },
    h("h2", null, `${countedIds(qubits.map(({ id }) => id)).replace(/(qubit|coupling)/g, "failed $1")} with no open question `, h("small", null, "Its page says what ends a failure.")),
    shown.map(({ id, reason }) => h("p.prose", null, targetLink(id, null), " ", reason)), more);
}

function subjectOf({ target, targets, name, campaign_id: campaign, session_id: session, watch_id: watch }) {
  if (watch) return h("a", { href: link("watch", null) }, "The watch");
  if (target) return targetLink(target, campaign);
  return (campaign ? `The campaign ${name ?? campaign}` : `The session ${session}`) + (targets ? ` on ${targetsNamed(targets)}` : "");
}

function questionCard(question) {
  const what = question.target ? "stopped" : question.campaign_id ? "is paused" : "asks";
  const origin = [question.failure_class && spaced(question.failure_class), question.asked_by, moment(question.asked_at)];
  return h("section.card.alarm", { id: question.question_id },
    h("h3", null, subjectOf(question), ` ${what} `, h("small", null, origin.filter(Boolean).join(" · "))),
    h("p.prose", null, question.text), question.watch_id ? lapseForm(question) : answerForm(question, dismissButton(question)));
}

function lapseForm({ question_id: id }) {
  const path = `/questions/${encodeURIComponent(id)}`;
  const send = (choice) => (choice === "renew" ? ask(`${path}/answer`, { answer: "" }) : ask(`${path}/dismiss`, { reason: "" }));
  return isOperator() && orderForm(id, send, h("button.primary", { value: "renew" }, "Renew on the same terms"), h("button", { value: "dismiss" }, "Let it end"));
}

function dismissButton({ target, lapsed }) {
  return (target || lapsed) && h("button", { value: "dismiss" }, target ? "Dismiss the failure" : "Leave it stopped");
}

export function answerForm(question, otherChoice) {
  if (!isOperator()) return null;
  // A qubit that stopped outside this server, or whose failure was dismissed, has no open question.
  const asked = Boolean(question.question_id);
  const id = question.question_id ?? `${question.campaign_id}/${question.target}`;
  const path = `/questions/${encodeURIComponent(id)}`;
  const [answer, actions] = [chosen(`answer/${id}`, ""), chosen(`actions/${id}`, "")];
  const send = async (choice) => {
    if (choice === "dismiss") return ask(`${path}/dismiss`, { reason: answer });
    const grant = actions ? { max_actions: Number(actions) } : null;
    const { linked, paused, token, session_id: session } = await (asked
      ? ask(`${path}/answer`, { answer, grant })
      : ask(`/campaigns/${encodeURIComponent(question.campaign_id)}/resume`, { answer, grant, targets: termOf(question.target) }));
    const handOver = token ? ` Give the agent its new token, which is shown only now: ${token.secret}` : "";
    const subject = question.target ? targetLabel(question.target) : "The work";
    if (linked) tell(`${subject} goes on under a new grant, in the session ${session}.${handOver}`);
    else if (paused) tell(`${subject} goes on once its campaign, which is still paused, is resumed.`);
  };
  const pausedOnly = question.campaign_id && !question.target;
  const renews = !pausedOnly && (question.lapsed || actions);
  return orderForm(id, send,
    field("Answer", `answer/${id}`, { maxlength: 5000, placeholder: "What you did, for the record" }),
    !pausedOnly && field("New action budget", `actions/${id}`, { type: "number", min: 1, max: 1e6, placeholder: "as it is" }),
    h("button.primary", { value: "resume", "data-subject": JSON.stringify([question.lapsed, question.ends_pause, question.text]) },
      renews ? "Renew the grant and resume" : question.ends_pause ? "Resume it and its paused campaign" : "Resume"),
    otherChoice);
}

export function dismissalForm({ id, failures }) {
  if (!isOperator()) return null;
  const send = async () => {
    const chip = encodeURIComponent(chosen("masthead").chip_id);
    await ask(`/chips/${chip}/dismiss`, { targets: termOf(id), reason: chosen(`dismissal/${id}`, "") });
    choose(`dismissal/${id}`, "");
  };
  return orderForm(`dismiss/${id}`, send,
    field("Reason", `dismissal/${id}`, { maxlength: 2000, placeholder: "Why it no longer counts, for the record" }),
    h("button", { "data-subject": JSON.stringify(failures) }, `Dismiss the ${failures.length > 1 ? "failures" : "failure"} of ${targetLabel(id)}`));
}

function confirmationCard(action) {
  const { proposal, session_id: session, action_id: id } = action;
  const path = `/agent-sessions/${encodeURIComponent(session)}/actions/${encodeURIComponent(id)}`;
  const send = (choice) => (choice === "confirm" ? ask(`${path}/confirm`, {}) : ask(`${path}/veto`, { reason: "declined in the console" }));
  const listed = (values) => Object.entries(values).map(([name, value]) => `${name} ${value}`).join(", ");
  return h("section.card", { id },
    h("h3", null, `${proposal.task_name} on `, targetLink(proposal.qid, null), " ", h("small", null, `${action.proposed_by} · ${moment(action.created_at)}`)),
    facts([
      ["Purpose", proposal.diagnosis],
      ["Overrides", listed(proposal.parameter_overrides)],
      ["Settings", listed(proposal.run_parameters)],
      ["Boxes", action.held?.reconfigure && "will be reconfigured first"],
      ["Session", session],
    ]),
    isOperator() && orderForm(id, send, h("button.primary", { value: "confirm" }, "Confirm"), h("button", { value: "decline" }, "Decline")));
}
