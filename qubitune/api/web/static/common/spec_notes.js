// Why a watch or a check has found targets out of spec. Each has {reasons, defect}.

import { h } from "./dom.js";
import { count, countedIds, kindOf, plural } from "./format.js";
import { firstOf, stateTag, targetLink } from "./widgets.js";

export const asSentence = (text) => text + (/[.!?]$/.test(text) ? "" : ".");

function specWords({ reasons, defect }) {
  const said = asSentence(reasons.join("; "));
  return [said, defect && [" ", h("strong", null, "The watch could not mend it"), said.includes(defect) ? "." : [". ", h("span.muted", null, `It reported: ${asSentence(defect)}`)]]];
}

// Of a watch's report or a check's.
export const notInSpec = ({ targets }) => Object.entries(targets).filter(([, verdict]) => !verdict.in_spec).map(([id, verdict]) => ({ id, ...verdict }));

// "15 of 16 qubits and 2 of 2 couplings in spec"
export function shareInSpec({ targets }) {
  const shares = Object.entries(Object.groupBy(Object.keys(targets), kindOf)).map(([kind, ids]) =>
    `${count(ids.filter((id) => targets[id].in_spec).length)} of ${plural(ids.length, kind)}`);
  return `${shares.join(" and ") || "Nothing"} in spec`;
}

export function outOfSpecLines(key, targets) {
  const [shown, more] = firstOf(key, targets.toSorted((a, b) => Boolean(b.defect) - Boolean(a.defect)), 8);
  return [shown.map((each) => h("p.prose", null, targetLink(each.id, null), " ", each.defect && [stateTag("defect", "defect"), " "], specWords(each))), more];
}

export const outOfSpecCard = (targets) => targets.length > 0 && h("section.card", { id: "out-of-spec" },
  h("h2", null, "Out of spec ", h("small", null, countedIds(targets.map(({ id }) => id)))), outOfSpecLines("out of spec", targets));

export const ownSpecCard = (spec) => h("section.card.alarm", { id: "out-of-spec" }, h("h2", null, "Out of spec"), h("p.prose", null, specWords(spec)));
