// One qubit or coupling: how it stands, its way through each plan, and its values over time.

import { app, chosen, inScope, link, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { enlargeable } from "../drawing/figure.js";
import { HEADLINES, directedLabel, headlinesFirst, isCoupling, labelled, moment, withError } from "../common/format.js";
import { gateCard } from "./gates.js";
import { measurementBlock } from "./measurement.js";
import { planGraph } from "../drawing/plan_graph.js";
import { historyPlot, stepsOf } from "../drawing/plots.js";
import { ownSpecCard } from "../common/spec_notes.js";
import { ownNoteCards, valueTags } from "../common/value_notes.js";
import { firstOf, ifSimulated, stateTag, targetLink, targetTag } from "../common/widgets.js";

export const qubitPage = {
  draw: (id) => withView(inScope(`qubits/${encodeURIComponent(id)}`), (view) => {
    const measurements = view.plans.flatMap((plan) => plan.measurements);
    const telling = view.plans.some(({ state }) => state === "stopped") && (measurements.findLast(({ state }) => state === "stopped") ?? measurements.at(-1));
    const block = (each) => measurementBlock(each, view.traces, each === telling);
    const campaign = view.campaign && `${view.campaign.name}, ${moment(view.campaign.at)}`;
    return [
      h("p", null, h("a", { href: link("chip") }, "← Chip")),
      h("h1", null, `${directedLabel(view)} `, targetTag(view), inSpecTag(view),
        h("small", null, [isCoupling(view.id) ? "coupling" : `MUX ${view.mux}`, view.boxes?.join(", "), campaign].filter(Boolean).join(" · "))),
      (view.reason || view.failures.length > 0) && reasonCard(view),
      view.spec && ownSpecCard(view.spec),
      view.couplings.length > 0 && h("p", { id: "couplings" }, "Its couplings: ", view.couplings.map((each) => [targetLink(each), " "])),
      isCoupling(view.id) && gateCard(view),
      ownNoteCards(view.values),
      view.watch && app.controls.watched?.(view.id),
      view.plans.map((plan) => planBlock(plan, block)),
      view.steps.length > 0 && h("section.card", null, h("h2", null, "Measurements outside a plan"), view.steps.map(block)),
      historyBlock(view.history),
    ];
  }),
};

function inSpecTag({ state, watch }) {
  const isWatched = watch?.covered && chosen("masthead").watch?.running;
  return watch?.in_spec && state === "good" && [" ", stateTag("good", isWatched ? "in spec" : "in spec when last seen")];
}

function reasonCard(view) {
  const { failures } = view;
  const ending = ({ task }) => `This stands until ${task ? `${task} succeeds` : "those values are committed"}, or an operator dismisses it.`;
  return h("section.card.alarm", { id: "reason" },
    h("div", null, failures.length
      ? failures.map((each) => h("p.prose", null, each.reason, /[.!?]$/.test(each.reason) ? " " : ". ", h("span.muted", null, ending(each))))
      : h("p.prose", null, view.reason)),
    view.resumable && app.controls.answer(view.resumable),
    failures.length > 0 && app.controls.dismissal?.(view));
}

function planBlock(plan, block) {
  const begun = plan.state !== "idle";
  const tag = begun ? stateTag(plan.state) : stateTag("idle", "not reached");
  return h("section.card", null, h("h2", null, `Plan: ${plan.name} `, tag), begun && planGraph(plan),
    h("div", null, plan.measurements.map(block)));
}

function historyBlock(history) {
  const [names, more] = firstOf("history", headlinesFirst(Object.keys(history)), HEADLINES.size);
  return names.length > 0 && h("section.card", { id: "history" },
    h("h2", null, `Stored values over time${ifSimulated()} `, h("small", null, "● measured, ○ imported or put back, □ set by hand, ✕ suspect; a thick line is a change beyond error")),
    h("div.plots", null, names.map((name) => {
      const { unit, remark, points } = history[name];
      const [, value, error, doubt, origin] = points.at(-1);
      const doubts = points.filter((point) => point[3]).map(([time, number, sigma, why]) => `✕ ${withError(number, sigma)} of ${moment(time)} ${why}`);
      const [notes, further] = firstOf(`doubts/${name}`, [...(remark ? [`! It ${remark}`] : []), ...doubts.reverse()], 3);
      const label = labelled(name, unit);
      const step = stepsOf(points).at(-1);
      const caption = [label, " ", h("strong", null, withError(value, error)), " ", valueTags([value, error, doubt, remark, origin]),
        step && h("span.key", null, `changed ${step.text}`)];
      return enlargeable(`history/${name}`, label, caption, (width, height) => historyPlot(name, label, points, width, height),
        notes.map((text) => h("p.prose.muted", null, text)), further);
    })), more);
}
