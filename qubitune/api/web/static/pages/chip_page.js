// Which qubits and couplings are good, and why the others are not.

import { app, inScope, link, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { HEADLINES, STATES, ascending, count, headlinesFirst, labelled, plural, quantile, targetsNamed, textWithin, withError } from "../common/format.js";
import { gatesTable } from "./gates.js";
import { chipMap } from "../drawing/map.js";
import { outOfSpecCard } from "../common/spec_notes.js";
import { noteCards, notesOn, valueTags } from "../common/value_notes.js";
import { campaignCard, firstOf, ifSimulated, table, targetColumn, targetLink, targetTag } from "../common/widgets.js";

export const chipPage = {
  title: "Chip",
  draw: () => withView(inScope("overview"), (view) => [
    h("h1", null, headline(view)),
    h("div", null, view.campaigns.map(campaignCard)),
    h("div.split", null, chipMap(view),
      h("div", null, app.controls.composer?.(view), whyStopped(view, "qubit"), whyStopped(view, "coupling"),
        outOfSpecCard([...view.qubits, ...view.couplings].filter(({ spec }) => spec).map(({ id, spec }) => ({ id, ...spec }))),
        noteCards([...view.qubits, ...view.couplings]), hardwareNotes(view.notes ?? {}), spread(view))),
    gatesTable(view),
    view.qubits.some(({ state }) => state !== "idle") && valueTable(view),
  ]),
};

function headline({ qubits, couplings, stored }) {
  const number = (targets, ...states) => targets.filter(({ state }) => states.includes(state)).length;
  const shares = [[qubits, "qubit"], [couplings, "coupling"]].flatMap(([targets, kind]) => {
    const measured = targets.length - number(targets, "idle", "uncalibrated");
    return measured ? [`${count(number(targets, "good", "passed", "doubted", "drifted"))} of ${plural(measured, kind)}`] : [];
  });
  if (!shares.length) return "No qubit of this chip is calibrated yet";
  const all = [...qubits, ...couplings];
  const others = Object.keys(STATES).filter((state) => STATES[state].look !== "passed" && number(all, state));
  return [
    `${shares.join(" and ")} ${stored ? "good" : "passed"}${ifSimulated()}`,
    h("small", null, others.map((state) => `${count(number(all, state))} ${STATES[state].word}`).join(" · ")),
  ];
}

function whyStopped(view, kind) {
  const stopped = view[`${kind}s`].filter((target) => target.reason);
  const causes = [...Map.groupBy(stopped, (qubit) => qubit.cause)].sort((a, b) => b[1].length - a[1].length);
  const inFull = stopped.length <= 6 ? 6 : 1;
  return stopped.length > 0 && h("section.card", { id: kind === "qubit" ? "stopped" : "stopped-couplings" },
    h("h2", null, `Why ${plural(stopped.length, kind)} ${view.stored ? "failed" : "stopped"}`),
    causes.map(([cause, members]) => {
      const [shown, more] = firstOf(`${kind}/${cause}`, members, inFull);
      const rest = members.slice(shown.length);
      return h("div.cause", null,
        h("h3", null, targetTag(members[0], count(members.length)), " ", cause),
        shown.map(({ id, reason }) => h("p.prose", null, targetLink(id), " ", reason)),
        more && h("p", null, "Also ", rest.slice(0, 12).map(({ id }) => [targetLink(id), " "]), rest.length > 12 && "… ", more));
    }));
}

function hardwareNotes(notes) {
  const lines = Object.entries(notes).flatMap(([kind, reasons]) =>
    [...Map.groupBy(Object.keys(reasons), (id) => reasons[id])].map(([reason, ids]) =>
      h("p.prose", null, h("strong", null, `${kind}: ${targetsNamed(ids, Infinity)}. `), reason)));
  return lines.length > 0 && h("section.card", null, h("h2", null, "Set aside"), lines);
}

function shownNames(units) {
  return headlinesFirst(Object.keys(units)).slice(0, HEADLINES.size);
}

function spread({ qubits, units, stored }) {
  const passed = qubits.filter((qubit) => STATES[qubit.state].look === "passed");
  const rows = shownNames(units).flatMap((name) => {
    const sorted = passed.filter(({ values }) => values[name] && !values[name][2]).sort((a, b) => a.values[name][0] - b.values[name][0]);
    const numbers = ascending(sorted.map(({ values }) => values[name][0]));
    const text = textWithin(numbers[0], numbers.at(-1));
    return sorted.length ? [{ name, sorted, numbers, text }] : [];
  });
  const extreme = (end) => ({ sorted, numbers, text }) => [text(numbers.at(end)), " ", targetLink(sorted.at(end).id)];
  return rows.length > 0 && h("section.card", null,
    h("h2", null, `${stored ? "The good qubits" : "The qubits that passed"}${ifSimulated()}`),
    table("spread", [
      { title: "", cell: ({ name }) => labelled(name, units[name]) },
      { title: "Median", numeric: true, cell: ({ numbers, text }) => h("strong", null, text(quantile(numbers, 0.5))) },
      { title: "Lowest", numeric: true, cell: extreme(0) },
      { title: "Highest", numeric: true, cell: extreme(-1) },
    ], rows));
}

function valueTable({ qubits, units, stored }) {
  const [names, rows] = [shownNames(units), qubits.filter((qubit) => qubit.state !== "idle")];
  const valueColumn = (name) => ({
    title: labelled(name, units[name]),
    numeric: true,
    order: ({ values }) => values[name]?.[0],
    cell: ({ values }) => values[name] && [valueTags(values[name]), withError(...values[name])],
  });
  const result = { title: stored ? "Health" : "Result", cell: (qubit) => targetTag(qubit), order: ({ state }) => Object.keys(STATES).indexOf(state) };
  return h("section.card", null,
    h("h2", null, stored ? "Stored values" : "Values that this campaign committed", ifSimulated()),
    table("values", [targetColumn("Qubit"), result, ...names.map(valueColumn)], rows, { note: notesOn(names) }),
    h("p.muted", null, "Brackets hold one sigma. ", h("a", { href: link("changes") }, "What changed")));
}
