// The couplings' two-qubit gates, as a table of the chip and as a card of one.

import { h } from "../common/dom.js";
import { STATES, controlFirst, errorPercent, gateFidelity, quantile, ascending, rounded, targetLabel, withError } from "../common/format.js";
import { notesOn, valueTags } from "../common/value_notes.js";
import { facts, ifSimulated, table, targetColumn, targetLink, targetTag } from "../common/widgets.js";

const LIMIT = "two_qubit_gate_coherence_limit";
const asError = (value) => 100 * (1 - value);
const FIGURES = [
  { name: "zx90_gate_fidelity", title: "Gate error", unit: "%", of: asError },
  { name: "cz_gate_fidelity", title: "CZ error", unit: "%", of: asError },
  { name: LIMIT, title: "Coherence limit", unit: "%", of: asError },
  { name: "zx90_leakage", title: "Leakage", unit: "%", of: (value) => 100 * value },
  { name: "zx90_gate_time", title: "Gate time", unit: "ns", of: Number },
  { name: "cz_leakage", title: "CZ leakage", unit: "%", of: (value) => 100 * value },
  { name: "cz_length", title: "Each flux lobe", unit: "ns", of: Number },
  { name: "bell_state_fidelity", title: "Bell fidelity", unit: "", of: Number },
  { name: "static_zz_interaction", title: "Static ZZ", unit: "kHz", of: (value) => 1e3 * value },
];

function figure({ of }, [value, error]) {
  return error ? withError(of(value), Math.abs(of(value + error) - of(value))) : rounded(of(value));
}

export function gatesTable({ couplings, coupling_units: units, stored }) {
  const rows = couplings.filter(({ state, values }) => STATES[state].look !== "idle" || Object.keys(values).length);
  const columns = FIGURES.filter(({ name }) => name in units).map((each) => ({
    title: each.title + (each.unit && ` (${each.unit})`),
    numeric: true,
    order: ({ values }) => values[each.name] && each.of(values[each.name][0]),
    cell: ({ values }) => values[each.name] && [valueTags(values[each.name]), figure(each, values[each.name])],
  }));
  const result = { title: stored ? "Health" : "Result", cell: (coupling) => targetTag(coupling), order: ({ state }) => Object.keys(STATES).indexOf(state) };
  return rows.length > 0 && h("section.card", { id: "gates" },
    h("h2", null, `Two-qubit gates${ifSimulated()} `, h("small", null, medians(couplings))),
    table("couplings", [targetColumn("Coupling"), result, ...columns], rows, { note: notesOn(["cr_amplitude", "cz_amplitude", ...FIGURES.map(({ name }) => name)]) }),
    h("p.muted", null, "An arrow points from the control to the target", "cz_reversed" in units && ", and a CZ's from the qubit that gets the flux pulse",
      ". The coherence limit is the error that relaxation and dephasing alone leave."));
}

function medians(couplings) {
  const good = couplings.filter((each) => STATES[each.state].look === "passed" && gateFidelity(each) && each.values[LIMIT]);
  const median = (fidelity) => errorPercent(quantile(ascending(good.map((each) => fidelity(each)[0])), 0.5));
  return good.length > 0 && `median error ${median(gateFidelity)} %, and coherence limit ${median(({ values }) => values[LIMIT])} %`;
}

export function gateCard(coupling) {
  const { id, values } = coupling;
  const ends = controlFirst(coupling);
  const parts = values.cz_reversed ? ["Pulsed", "Partner"] : ["Control", "Target"];
  const qubits = ends ? parts.map((part, at) => [part, targetLink(ends[at])]) : [["Qubits", id.split("-").map((each) => [targetLink(each), " "])]];
  return h("section.card", { id: "gate" }, h("h2", null, `The gate of ${targetLabel(id)}${ifSimulated()}`),
    facts([...qubits, ...FIGURES.map((each) =>
      [each.title, values[each.name] && [`${figure(each, values[each.name])} ${each.unit} `, valueTags(values[each.name])]])]));
}
