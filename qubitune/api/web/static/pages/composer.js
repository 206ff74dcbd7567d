// Choosing groups on the map, and approving the grant that they need.

import { choose, chosen, link, load } from "../common/app.js";
import { h } from "../common/dom.js";
import { count, countedIds, duration, isCoupling, plural, rounded, spaced, spans, termOf } from "../common/format.js";
import { ask, field, isOperator, orderForm } from "../common/server.js";
import { facts, ifSimulated, picker } from "../common/widgets.js";

const UNITS = [["mux", "its MUX"], ["box", "its control box"], ["qubit", "the qubit"]];

const isComposing = () => isOperator() && chosen("composing", false);
const draftGroups = () => chosen("groups", []);

export function selectButton() {
  const onclick = () => choose("composing", !isComposing());
  return isOperator() && h(isComposing() ? "button" : "button.primary", { onclick }, isComposing() ? "Stop selecting" : "New campaign");
}

// The targets field is the one record of the selection, and only the server knows what it means.
// Until it has said, its last answer stands.
let lastSelected = { qubits: [], problem: "" };
let clicksAnswered = Promise.resolve();

function presentSelection() {
  const targets = [chosen("targets", ""), ...draftGroups().map((group) => group.targets)].join(",");
  const { data, error } = load(`selection?${new URLSearchParams({ targets })}`);
  lastSelected = error ? { qubits: [], problem: error } : (data ?? lastSelected);
  return lastSelected;
}

export function mapSelection() {
  if (!isComposing()) return null;
  const ids = new Set(presentSelection().qubits);
  const toggle = ({ id, mux, boxes }) => {
    const unit = isCoupling(id) ? termOf(id) : { mux: `mux:${mux}`, box: boxes.length ? `box:${boxes[0]}` : id, qubit: id }[chosen("unit", "mux")];
    clicksAnswered = clicksAnswered.then(async () => {
      const targets = chosen("targets", "");
      const { terms, rest } = await ask(`/console/selection/toggled?${new URLSearchParams({ targets, qubit: id, unit })}`);
      if (targets === chosen("targets", "")) choose("targets", [...terms, spans(rest)].filter(Boolean).join(", "));
    }).catch((error) => choose("refusal", { key: "compose", text: error.message }));
  };
  return { has: (id) => ids.has(id), toggle };
}

export function composer(view) {
  if (!isComposing()) return null;
  const { plans, tasks } = chosen("masthead");
  const [plan, targets] = [chosen("plan", plans.includes("tuneup") ? "tuneup" : plans[0]), chosen("targets", "")];
  const allGroups = async () => {
    await clicksAnswered;
    return [...draftGroups(), { targets: chosen("targets", ""), plan }].filter((group) => group.targets.trim());
  };
  const send = async () => {
    const groups = await allGroups();
    if (!groups.length) throw new Error("Select qubits on the map, or name them under Targets.");
    const name = [...new Set(groups.map((group) => group.plan))].join(", ").slice(0, 200);
    const asSent = groups.map((group) =>
      (plans.includes(group.plan) ? group : { targets: group.targets, name: group.plan, nodes: [{ task: group.plan }] }));
    const submission = { plan: { name, groups: asSent }, idempotency_key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const estimate = await ask("/campaigns/validate", submission);
    if (!estimate.grant) throw new Error("This selects no qubit or coupling that the plan runs on, or only excluded ones.");
    choose("draft", { submission, estimate, groups });
    location.hash = link("inbox", null);
  };
  const button = (text, onclick, disabled) => h("button", { type: "button", onclick, disabled }, text);
  const keepGroup = async () => {
    choose("groups", await allGroups());
    choose("targets", "");
  };
  const remover = (group, index) =>
    h("button", { "data-subject": JSON.stringify([index, group]), onclick: () => choose("groups", draftGroups().toSpliced(index, 1)) }, "Remove");
  const { qubits, problem } = presentSelection();
  return h("section.card", { id: "composer" }, h("h2", null, "New campaign"),
    h("div", null, draftGroups().map((group, index) => h("p", null, `${group.plan} on ${group.targets} `, remover(group, index)))),
    h("div.row", null, picker("A click selects", "unit", UNITS, chosen("unit", "mux")),
      ["all", "failed", "stale:12h", ...view.groups].map((term) => button(term, () => choose("targets", term)))),
    orderForm("compose", send,
      field("Targets", "targets", { placeholder: "Click the map, or write 0-7, mux:4" }),
      picker("Plan", "plan", [...plans.map((each) => [each, each]), ...tasks.map((each) => [each, `only ${each}`])], plan),
      button("Add a group with another plan", keepGroup, !targets.trim()),
      h("button.primary", null, "Review the grant")),
    h("p.muted", { id: "selected" }, `${countedIds(qubits)} selected`, problem && `; ${problem}`));
}

export function draftGrant() {
  const draft = chosen("draft");
  if (!draft) return null;
  const { estimate, groups, submission } = draft;
  const { grant } = estimate;
  const send = async (choice) => {
    if (choice === "approve") {
      // What "failed" or "stale:12h" selects may have changed since the grant was drawn up.
      const present = await ask("/campaigns/validate", submission);
      if (!present.grant) throw new Error("This no longer selects any qubit.");
      if (JSON.stringify(present.grant) !== JSON.stringify(grant)) {
        choose("draft", { ...draft, estimate: present });
        throw new Error("The grant has changed meanwhile, and nothing has started. Please read it again.");
      }
      await ask("/campaigns", submission);
      for (const [key, value] of [["composing", false], ["targets", ""], ["groups", []]]) choose(key, value);
    }
    choose("draft", null);
    location.hash = link("chip", null);
  };
  const bounds = Object.entries(grant.output_bounds).map(([name, { minimum, maximum }]) =>
    `${name} ${rounded(minimum ?? -Infinity)} to ${rounded(maximum ?? Infinity)}`);
  return h("section.card", { id: "draft" }, h("h2", null, "A grant to approve"),
    facts([
      ["Plans", groups.map((group) => `${group.plan} on ${group.targets}`).join("; ")],
      ["Qubits", estimate.qubits > 0 && `${spans(grant.qids.filter((id) => !isCoupling(id)))} (${count(estimate.qubits)})`],
      ["Couplings", estimate.couplings > 0 && `${grant.qids.filter(isCoupling).join(", ")} (${count(estimate.couplings)})`],
      ["Excluded", spans(Object.keys(estimate.excluded))],
      ["If nothing fails", `${plural(estimate.straight_actions, "action")}, about ${duration(estimate.estimated_chip_seconds)} of chip time${ifSimulated()}`],
      ["At most", `${plural(grant.max_actions, "action")}, within ${duration(grant.expires_in_seconds)}`],
      ["Tasks", grant.allowed_tasks.join(", ")],
      ["May write", bounds.join(", ")],
      ["Reconfiguring", grant.allow_reconfigure ? "allowed" : "not allowed"],
      ...(grant.flux_range ? [["Flux range", grant.flux_range.join(" to ")]] : []),
      ["Autonomy", spaced(grant.autonomy)],
    ]),
    orderForm("grant", send, h("button.primary", { value: "approve", "data-subject": JSON.stringify(grant) }, "Approve and start"), h("button", { value: "discard" }, "Discard")));
}
