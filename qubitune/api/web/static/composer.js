// Choosing groups on the map, and approving the grant that they need.

import { choose, chosen, link } from "./app.js";
import { h } from "./dom.js";
import { count, duration, plural, qubitOrder, rounded, spaced, spans } from "./format.js";
import { ask, field, isOperator, orderForm } from "./server.js";
import { facts, ifSimulated, picker } from "./widgets.js";

const UNITS = [["mux", "its MUX"], ["box", "its control box"], ["qubit", "the qubit"]];

const isComposing = () => isOperator() && chosen("composing", false);
const termsOf = (text) => text.split(",").map((term) => term.trim()).filter(Boolean);
const draftGroups = () => chosen("groups", []);

export function selectButton() {
  const onclick = () => choose("composing", !isComposing());
  return isOperator() && h(isComposing() ? "button" : "button.primary", { onclick }, isComposing() ? "Stop selecting" : "New campaign");
}

// The targets field is the one record of the selection. The map marks the terms that it can place;
// the grant that the server draws up names every qubit.
export function mapSelection(qubits) {
  if (!isComposing()) return null;
  const terms = termsOf(chosen("targets", ""));
  const known = new Set(qubits.map(({ id }) => id));
  const covers = (term, { id, mux, boxes, state }) => {
    const ends = term.split("-").map((end) => end.trim().replace(/^q?0*(?=\d+$)/i, ""));
    return term === "all" || (term === "failed" && state === "stopped") ||
      term === `mux:${mux}` || boxes.some((box) => term === `box:${box}`) ||
      (ends.every((end) => known.has(end)) &&
        qubitOrder(ends[0]) <= qubitOrder(id) && qubitOrder(id) <= qubitOrder(ends.at(-1)));
  };
  const marked = [...terms, ...draftGroups().flatMap(({ targets }) => termsOf(targets))];
  const ids = new Set(qubits.filter((qubit) => marked.some((term) => covers(term, qubit))).map(({ id }) => id));
  const toggle = (qubit) => {
    const term = { mux: `mux:${qubit.mux}`, box: `box:${qubit.boxes[0]}`, qubit: qubit.id }[chosen("unit", "mux")];
    const others = terms.filter((each) => !covers(each, qubit));
    choose("targets", (others.length < terms.length ? others : [...terms, term]).join(", "));
  };
  return { has: (id) => ids.has(id), toggle };
}

export function composer(view) {
  if (!isComposing()) return null;
  const { plans, tasks } = chosen("masthead");
  const [plan, targets] = [chosen("plan", plans.includes("tuneup") ? "tuneup" : plans[0]), chosen("targets", "")];
  const groups = [...draftGroups(), ...(targets.trim() ? [{ targets, plan }] : [])];
  const send = async () => {
    if (!groups.length) throw new Error("Select qubits on the map, or name them under Targets.");
    const name = [...new Set(groups.map((group) => group.plan))].join(", ").slice(0, 200);
    const asSent = groups.map((group) =>
      (plans.includes(group.plan) ? group : { targets: group.targets, name: group.plan, nodes: [{ task: group.plan }] }));
    const submission = { plan: { name, groups: asSent }, idempotency_key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const estimate = await ask("/campaigns/validate", submission);
    if (!estimate.grant) throw new Error("This selects no qubit that is not excluded.");
    choose("draft", { submission, estimate, groups });
    location.hash = link("inbox", null);
  };
  const button = (text, onclick, disabled) => h("button", { type: "button", onclick, disabled }, text);
  const keepGroup = () => {
    choose("groups", groups);
    choose("targets", "");
  };
  return h("section.card", { id: "composer" }, h("h2", null, "New campaign"),
    h("div", null, draftGroups().map((group) => h("p", null, `${group.plan} on ${group.targets} `,
      button("Remove", () => choose("groups", draftGroups().filter((each) => each !== group)))))),
    h("div.row", null, picker("A click selects", "unit", UNITS, chosen("unit", "mux")),
      ["all", "failed", "stale:12h", ...view.groups].map((term) => button(term, () => choose("targets", term)))),
    orderForm("compose", send,
      field("Targets", "targets", { placeholder: "Click the map, or write 0-7, mux:4" }),
      picker("Plan", "plan", [...plans.map((each) => [each, each]), ...tasks.map((each) => [each, `only ${each}`])], plan),
      button("Add a group with another plan", keepGroup, !targets.trim()),
      h("button.primary", null, "Review the grant")));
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
      ["Qubits", `${spans(grant.qids)} (${count(estimate.qubits)})`],
      ["Excluded", spans(Object.keys(estimate.excluded))],
      ["If nothing fails", `${plural(estimate.straight_actions, "action")}, about ${duration(estimate.estimated_chip_seconds)} of chip time${ifSimulated()}`],
      ["At most", `${plural(grant.max_actions, "action")}, within ${duration(grant.expires_in_seconds)}`],
      ["Tasks", grant.allowed_tasks.join(", ")],
      ["May write", bounds.join(", ")],
      ["Reconfiguring", grant.allow_reconfigure ? "allowed" : "not allowed"],
      ["Autonomy", spaced(grant.autonomy)],
    ]),
    orderForm("grant", send, h("button.primary", { value: "approve" }, "Approve and start"), h("button", { value: "discard" }, "Discard")));
}
