// The couplings on the chip map: a line between two qubits, and on it a badge with the gate's
// direction and error. Both lie over the grid of qubits, whose rows then have equal heights.

import { link } from "../common/app.js";
import { h } from "../common/dom.js";
import { STATES, controlFirst, errorPercent, gateFidelity, pageOf } from "../common/format.js";
import { isSkipped } from "../common/widgets.js";

const MOST_COLUMNS_WITH_ERRORS = 8;
const MUX_INSET = 0.05;

const lookOf = (coupling) => (isSkipped(coupling) ? "cancelled" : STATES[coupling.state].look);

// `painted` gives a coupling's {paint, text} under the chosen colouring, if it has that value.
export function edges({ qubits, couplings }, { rows, columns }, { painted, describe, selection }) {
  const qubitAt = new Map(qubits.map((qubit) => [String(qubit.place), qubit]));
  const centres = new Map(qubits.map(({ id, place: [row, column] }) => [id, [column + 0.5, row + 0.5]]));
  const endsOf = (coupling) => (controlFirst(coupling) ?? coupling.id.split("-")).map((id) => centres.get(id));
  const tile = ({ mux, place: [row, column] }) => {
    const inset = (down, right) => (qubitAt.get(`${row + down},${column + right}`)?.mux === mux ? 0 : MUX_INSET);
    return `M${column + inset(0, -1)} ${row + inset(-1, 0)}H${column + 1 - inset(0, 1)}V${row + 1 - inset(1, 0)}H${column + inset(0, -1)}z`;
  };
  const badge = (coupling) => {
    const [[x, y], [toX, toY]] = endsOf(coupling);
    const [look, valued, fidelity] = [lookOf(coupling), painted?.(coupling), gateFidelity(coupling)];
    const glyph = look === "cancelled" ? "–" : look !== "passed" && STATES[coupling.state].glyph;
    const text = painted ? valued?.text : fidelity && !coupling.reason && errorPercent(fidelity[0]);
    const selected = selection?.has(coupling.id);
    const classes = ["a.edge", !painted ? look : valued ? "valued" : "idle", selected && "selected"];
    return h(classes.filter(Boolean).join("."), {
      href: link(pageOf(coupling.id)), "data-coupling": coupling.id, "aria-label": describe(coupling), tabindex: -1,
      css: `left:${(50 * (x + toX)) / columns}%;top:${(50 * (y + toY)) / rows}%;${valued?.paint ?? ""}`,
    },
    h("span", null, controlFirst(coupling) && !coupling.reason && h("i", { css: `rotate:${Math.atan2(toY - y, toX - x)}rad` }, "→"), glyph),
    columns <= MOST_COLUMNS_WITH_ERRORS && text && h("span", null, text));
  };
  return [
    h("svg.wires", { viewBox: `0 0 ${columns} ${rows}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      h("path.mux", { d: qubits.map(tile).join("") }),
      h("path.wire", { d: couplings.map((coupling) => `M${endsOf(coupling).join("L")}`).join("") })),
    couplings.map(badge),
  ];
}
