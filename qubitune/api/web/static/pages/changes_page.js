// What a campaign changed: results against each qubit's health before, values against those stored.

import { chosen, inScope, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { againstErrors, ascending, count, headlinesFirst, labelled, quantile, rounded, shift, withError } from "../common/format.js";
import { noteCards, notesOn, valueTags } from "../common/value_notes.js";
import { campaignCard, facts, firstOf, ifSimulated, picker, stateTag, table, targetColumn, targetLink } from "../common/widgets.js";

const wasWell = (was) => ["good", "suspect"].includes(was);
const TURNS = [
  ["Newly stopped", ({ was, state }) => state === "stopped" && wasWell(was)],
  ["Still stopped", ({ was, state }) => state === "stopped" && was === "failed"],
  ["Stopped, with no result before", ({ was, state }) => state === "stopped" && was === "uncalibrated"],
  ["Stopped before any measurement", ({ was, state }) => state === "stopped" && !was],
  ["Passed, but an earlier failure stands", ({ state }) => state === "failed"],
  ["Passed, and now out of spec", ({ state }) => state === "drifted"],
  ["Passed, with a suspect value", ({ state }) => state === "doubted"],
  ["Recovered", ({ was, state }) => state === "passed" && was === "failed"],
  ["Passed, with no result before", ({ was, state }) => state === "passed" && was !== "failed" && !wasWell(was)],
  ["Passed again", ({ was, state }) => state === "passed" && wasWell(was)],
  ["In progress", ({ state }) => state === "running"],
  ["Paused", ({ state }) => state === "paused"],
  ["Cancelled before a result", ({ state }) => state === "cancelled"],
];

export const changesPage = {
  title: "Changes",
  draw: () => withView(inScope("changes"), (view) => [
    h("h1", null, `What changed${ifSimulated()}`),
    view.campaign
      ? [campaignCard(view.campaign), turns([...view.qubits, ...view.couplings]), noteCards([...view.qubits, ...view.couplings]),
        view.qubits.length > 0 && valueChanges(view.qubits, view.units, "Qubit"),
        view.couplings.length > 0 && valueChanges(view.couplings, view.coupling_units, "Coupling")]
      : h("p", null, "No campaign has run on this chip."),
  ]),
};

function turns(qubits) {
  return h("section.card", { id: "turns" }, h("h2", null, "Results, against the health before"),
    facts(TURNS.map(([name, applies]) => {
      const members = qubits.filter(applies);
      const [shown, more] = firstOf(name, members, 20);
      return [`${name}: ${count(members.length)}`, members.length && [shown.map(({ id }) => [targetLink(id), " "]), more]];
    })));
}

// Amplitudes and lifetimes are compared by their ratio.
const unitOfMove = (unit) => (["a.u.", "us"].includes(unit) ? "%" : unit);

function movesOf(qubits, name, unit) {
  return qubits.filter(({ values }) => values[name]).map(({ id, values, errors_before: errors }) => {
    const [after, error, doubt, , , before] = values[name];
    const moved = (after - before) * (unitOfMove(unit) === "%" ? 100 / before : 1);
    const size = before == null ? null : againstErrors(after - before, error, errors[name]);
    return { id, values, size, doubt, before, after, error, moved: before == null || !Number.isFinite(moved) ? null : moved };
  });
}

function valueChanges(qubits, units, title) {
  const kind = title.toLowerCase();
  const names = headlinesFirst(Object.keys(units));
  if (!names.length) return h("p", null, `This campaign has committed no value of a ${kind}.`);
  const summaries = names.map((name) => {
    const moves = movesOf(qubits, name, units[name]);
    const known = moves.filter(({ moved, doubt }) => moved != null && !doubt).sort((a, b) => Math.abs(b.moved) - Math.abs(a.moved));
    return { name, allNew: moves.every(({ before }) => before == null), written: moves.length, suspect: moves.filter(({ doubt }) => doubt).length, known };
  });
  const name = names.find((each) => each === chosen(`changed/${kind}`)) ?? names[0];
  const median = (known) => quantile(ascending(known.map(({ moved }) => moved)), 0.5);
  const number = (title, cell, order) => ({ title, cell, order, numeric: true });
  const text = (moved, parameter) => shift(moved, unitOfMove(units[parameter]));
  return h("div.split", null,
    h("section.card", null, h("h2", null, `${title}s' values, against those stored before`), table(`moves/${kind}`, [
      { title: "Parameter", cell: (row) => labelled(row.name) },
      number("Written", ({ written, suspect }) => [count(written), suspect > 0 && [" ", stateTag("suspect", `${count(suspect)} suspect`)]]),
      number("Median change", (row) => (row.known.length ? text(median(row.known), row.name) : row.allNew && "all new")),
      number("Beyond error", ({ known }) => {
        const judged = known.filter(({ size }) => size);
        return judged.length > 0 && `${count(judged.filter(({ size }) => size.exceeds).length)} of ${count(judged.length)}`;
      }),
      number("Largest", ({ known: [most], name }) => Boolean(most?.moved) && [text(most.moved, name), " ", targetLink(most.id)]),
    ], summaries)),
    h("section.card", null,
      picker(`Each ${kind}'s`, `changed/${kind}`, names.map((each) => [each, labelled(each, units[each])]), name),
      table(`moved/${kind}`, [
        targetColumn(title),
        number("Before", ({ before }) => (before == null ? "none" : rounded(before, units[name] === "GHz" ? 8 : 5)), (row) => row.before),
        number("After", ({ values, after, error }) => [valueTags(values[name]), withError(after, error)], (row) => row.after),
        number("Change", ({ moved }) => moved != null && text(moved, name), ({ moved }) => moved && Math.abs(moved)),
        number("Against its error", ({ size }) => size && h(size.exceeds ? "strong" : "span.muted", null, size.text), ({ size }) => size?.sigmas),
      ], movesOf(qubits, name, units[name]), { initialOrder: [3, -1], note: notesOn([name]) })));
}
