// Why a watch or a check has found targets out of spec. Each has {reasons, defect}.

import { h } from "./dom.js";
import { countedIds } from "./format.js";
import { firstOf, stateTag, targetLink } from "./widgets.js";

export const asSentence = (text) => text + (/[.!?]$/.test(text) ? "" : ".");

function specWords({ reasons, defect }) {
  const said = asSentence(reasons.join("; "));
  return [said, defect && [" ", h("strong", null, "The watch could not mend it"), said.includes(defect) ? "." : `: ${asSentence(defect)}`]];
}

export function outOfSpecCard(targets) {
  const [shown, more] = firstOf("out of spec", targets.toSorted((a, b) => Boolean(b.defect) - Boolean(a.defect)), 8);
  return targets.length > 0 && h("section.card", { id: "out-of-spec" },
    h("h2", null, "Out of spec ", h("small", null, countedIds(targets.map(({ id }) => id)))),
    shown.map((each) => h("p.prose", null, targetLink(each.id, null), " ", each.defect && [stateTag("defect", "defect"), " "], specWords(each))), more);
}

export const ownSpecCard = (spec) => h("section.card.alarm", { id: "out-of-spec" }, h("h2", null, "Out of spec"), h("p.prose", null, specWords(spec)));
