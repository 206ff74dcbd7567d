// What the watch did and why, for the chip or for one target, and a result that it names.

import { choose, chosen, link, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { count, isGateFidelity, pageOf, rounded, shift, spaced, targetLabel, unitText } from "../common/format.js";
import { measurementBlock } from "../pages/measurement.js";
import { resultLink } from "../drawing/readings.js";
import { asSentence } from "../common/spec_notes.js";
import { ifOwnClock, watchMoment } from "./watch_clock.js";
import { picker, stateTag, targetLink } from "../common/widgets.js";

const EVENT_TAGS = {
  left_spec: ["out_of_spec", "left spec"], regained_spec: ["good", "regained spec"], defect: ["defect", "defect"],
  failed: ["failed", "failed"], apply_failed: ["failed", "apply failed"],
};
const LOG_FILTERS = [["true", "everything"], ["false", "no routine repairs"]];

export function logCard(target = "") {
  const routine = chosen("routine", "true");
  const key = `log pages/${target}/${routine}`;
  const pages = chosen(key, []);
  const query = new URLSearchParams({ routine, ...(target && { target }), ...(pages.length && { before: pages.at(-1) }) });
  return h("section.card", { id: "log" },
    h("div.row.apart", null, h("h2", null, `What the watch did${ifOwnClock()}`), picker("Show", "routine", LOG_FILTERS, routine)),
    withView(`watch/log?${query}`, ({ events, total, older }) => (total === 0 ? h("p.muted", null, "Nothing so far.") : [
      h("div", null, events.map((event) => eventLine(event, !target))),
      (older != null || pages.length > 0) && h("p.row", null,
        h("button", { disabled: !pages.length, onclick: () => choose(key, pages.slice(0, -1)) }, "← Newer"),
        h("button", { disabled: older == null, onclick: () => choose(key, [...pages, older]) }, "Older →"),
        h("span.muted", null, `${count(total)} in all`)),
    ])));
}

function changeText([name, before, after, unit]) {
  if (before == null) return `${name} ${rounded(after)} ${unitText(unit)}`.trim();
  if (unit === "GHz") return `${name} by ${shift(after - before, unit)}`;
  const digits = isGateFidelity(name) ? 6 : 4;
  return `${name} ${rounded(before, digits)} → ${rounded(after, digits)} ${unitText(unit)}`.trim();
}

function eventLine({ kind, at_s: atS, target, reason, task, result_id: resultId, campaign, changes, by_check: byCheck }, namesTarget) {
  const href = resultId ? resultLink(resultId) : campaign && link(pageOf(target), campaign);
  return h("div.event", null, h("span.muted", null, watchMoment(atS)),
    h("span", null, EVENT_TAGS[kind] ? stateTag(...EVENT_TAGS[kind]) : h("span.tag", null, spaced(kind))),
    h("span.prose", null, target && namesTarget && [targetLink(target, null), " "], reason && `${asSentence(reason)} `, byCheck && "Found by a check. ",
      href ? h("a", { href }, task) : task, changes.length > 0 && h("span.muted", null, ` ${changes.map(changeText).join(", ")}`)));
}

export const resultPage = {
  draw: (id) => withView(`results/${id ?? ""}`, (measurement) => [
    h("p", null, h("a", { href: link(pageOf(measurement.qubit), null) }, `← ${targetLabel(measurement.qubit)}`), " · ", h("a", { href: link("watch", null) }, "Watch")),
    h("h1", null, `${measurement.task} on ${targetLabel(measurement.qubit)}`),
    h("section.card", null, measurementBlock(measurement, null, true)),
  ]),
};
