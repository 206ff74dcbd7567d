// The chip map. Each state has a glyph and a lightness of its own, and the ramp only gets lighter,
// so nothing rests on telling hues apart.

import { app, chosen, link } from "../common/app.js";
import { h } from "../common/dom.js";
import { edges } from "./edges.js";
import { ORIGINS, STATES, ascending, count, directedLabel, errorPercent, gateFidelity, gateError, headlinesFirst, isGateFidelity, labelled, quantile, targetLabel, textWithin, unitText, withError } from "../common/format.js";
import { picker, stateTag } from "../common/widgets.js";

const RAMP = [[12, 36, 82], [58, 84, 128], [128, 134, 140], [196, 182, 116], [252, 232, 96]];
const MOST_COLUMNS_WITH_TEXT = 12;
const FEWEST_TO_CLIP = 50;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export function chipMap(view) {
  const { qubits, couplings } = view;
  const units = { ...view.units, ...view.coupling_units };
  const names = [view.units, view.coupling_units].flatMap((own) => headlinesFirst(Object.keys(own)));
  const name = names.find((each) => each === chosen("colour"));
  const onEdges = name in view.coupling_units;
  const colouring = name && rampOver((onEdges ? couplings : qubits).map(({ values }) => values[name]?.[0]), isGateFidelity(name), onEdges);
  const ramp = !onEdges && colouring;
  const [rows, columns] = [0, 1].map((axis) => 1 + Math.max(...qubits.map((qubit) => qubit.place[axis])));
  const byPlace = new Map(qubits.map((qubit) => [String(qubit.place), qubit]));
  const byId = new Map([...qubits, ...couplings].map((target) => [target.id, target]));
  const selection = app.controls.selection?.();
  const roomy = columns <= MOST_COLUMNS_WITH_TEXT;
  const entry = document.activeElement?.dataset.qubit ?? qubits[0].id;
  const describe = (qubit) => {
    const [value, error, doubt, remark, origin] = qubit.values[name] ?? [];
    const reading = value != null && `${withError(value, error)} ${unitText(units[name])}`.trim();
    const doing = qubit.cause ?? qubit.task;
    const gate = gateFidelity(qubit) && `gate error ${errorPercent(gateFidelity(qubit)[0])} %`;
    return [directedLabel(qubit), qubit.place && `MUX ${qubit.mux}`, STATES[qubit.state].word, doing, qubit.spec?.reasons.join("; "), gate, reading, ORIGINS[origin], doubt && `suspect: it ${doubt}`, remark]
      .filter(Boolean).join(", ");
  };

  const cell = (qubit) => {
    const [row, column] = qubit.place;
    const [value, , suspect] = qubit.values[name] ?? [];
    const apart = (down, right) => byPlace.get(`${row + down},${column + right}`)?.mux !== qubit.mux;
    const selected = selection?.has(qubit.id);
    const classes = [
      "a.cell", !ramp ? STATES[qubit.state].look : value == null ? "idle" : "valued",
      apart(-1, 0) && "n", apart(1, 0) && "s", apart(0, -1) && "w", apart(0, 1) && "e", selected && "selected",
    ];
    const paint = ramp && value != null ? ramp.paint(value) : `--done:${ramp ? 0 : (qubit.share ?? 0)}`;
    const glyph = !ramp || qubit.reason || qubit.spec ? STATES[qubit.state].glyph : suspect && "?";
    const text = !ramp ? columns <= 4 && !couplings.length && (qubit.task ?? qubit.cause?.split(": ").at(-1)) : value != null && ramp.text(value);
    return h(classes.filter(Boolean).join("."), {
      href: link(`qubit/${qubit.id}`), "data-qubit": qubit.id, "aria-label": describe(qubit),
      title: !roomy && describe(qubit), role: selection && "checkbox", "aria-checked": selection && String(selected),
      tabindex: qubit.id === entry ? 0 : -1, css: `grid-area:${row + 1}/${column + 1};${paint}`,
    }, roomy ? [h("b", null, targetLabel(qubit.id), ramp && glyph && ` ${glyph}`), !ramp && h("i", null, glyph), h("span", null, text)] : glyph);
  };

  const painted = onEdges && (({ values }) => values[name] && { paint: colouring.paint(values[name][0]), text: colouring.text(values[name][0]) });
  const qubitOf = (event) => {
    const { qubit, coupling } = event.target.closest(".cell, .edge")?.dataset ?? {};
    return byId.get(qubit ?? coupling);
  };
  // Written directly: drawing a thousand cells again for each move of the pointer would lag.
  const point = (event) => {
    if (qubitOf(event)) document.getElementById("pointed").textContent = describe(qubitOf(event));
  };
  const onclick = (event) => {
    if (!selection || !qubitOf(event)) return;
    event.preventDefault();
    selection.toggle(qubitOf(event));
  };
  const onkeydown = (event) => {
    if (event.key === " ") return onclick(event);
    if (!Object.hasOwn(ARROWS, event.key) || !qubitOf(event)?.place) return;
    event.preventDefault();
    const next = nearestTowards(qubits, qubitOf(event).place, ARROWS[event.key]);
    if (!next) return;
    const node = event.currentTarget.querySelector(`[data-qubit="${next.id}"]`);
    [event.target.tabIndex, node.tabIndex] = [-1, 0];
    node.focus();
  };
  const options = [["", view.stored ? "Health" : "Result"], ...names.map((each) => [each, labelled(each, units[each])])];
  return h("section.card", null,
    h("div.row.apart", null, picker("Colour by", "colour", options, name ?? ""), app.controls.selectButton?.()),
    colouring ? colouring.legend : stateLegend([...qubits, ...couplings]),
    h("p.muted", { id: "pointed" }, couplings.length
      ? `An arrow points from a gate's control to its target${"cz_reversed" in units ? ", and a CZ's from the pulsed qubit" : ""}.${onEdges ? "" : " A number on it is the gate's error in %."}`
      : "Qubits on one MUX stand together. Open one for its measurements."),
    h(`div.map.${roomy ? "roomy" : "dense"}${couplings.length ? ".coupled" : ""}`, {
      role: "group", "aria-label": "Chip map. The arrow keys move between qubits.", css: `--columns:${columns};--digits:${colouring?.digits ?? 1}`,
      onclick, onkeydown, onfocusin: point, onpointermove: point,
    }, qubits.map(cell), couplings.length > 0 && edges(view, { rows, columns }, { painted: painted || null, describe, selection })));
}

function nearestTowards(qubits, [row, column], [down, right]) {
  const ahead = ({ place }) => (place[0] - row) * down + (place[1] - column) * right;
  const aside = ({ place }) => Math.abs((place[0] - row) * right + (place[1] - column) * down);
  const cost = (qubit) => ahead(qubit) + 2 * aside(qubit);
  return qubits.filter((qubit) => ahead(qubit) > 0).sort((a, b) => cost(a) - cost(b))[0];
}

function stateLegend(qubits) {
  return h("div.row.legend", null, Object.entries(STATES).map(([state, { word }]) => {
    const number = qubits.filter((qubit) => qubit.state === state).length;
    return number > 0 && stateTag(state, `${count(number)} ${word}`);
  }));
}

// On a large chip the outermost 2 % are clipped, so that one outlier cannot flatten the rest.
function rampOver(values, asErrors, inPercent) {
  const sorted = ascending(values.filter((value) => value != null));
  const clipped = sorted.length >= FEWEST_TO_CLIP;
  const [low, high] = (clipped ? [0.02, 0.98] : [0, 1]).map((share) => quantile(sorted, share));
  const text = !asErrors ? textWithin(low, high) : inPercent ? errorPercent : (value) => gateError(value).toExponential(1);
  const logarithmic = asErrors || (low > 0 && high > 5 * low);
  const scaled = asErrors ? (value) => -Math.log(gateError(value)) : logarithmic ? Math.log : Number;
  const [below, above] = !clipped ? ["", ""] : asErrors ? ["≥ ", "≤ "] : ["≤ ", "≥ "];
  const paint = (value) => {
    const within = Math.min(high, Math.max(low, value));
    const share = scaled(high) > scaled(low) ? (scaled(within) - scaled(low)) / (scaled(high) - scaled(low)) : 0.5;
    const colour = [0, 1, 2].map((channel) => Math.round(quantile(RAMP.map((stop) => stop[channel]), share)));
    return `background:rgb(${colour});color:${share < 0.44 ? "#fff" : "#000"}`;
  };
  const legend = h("div.row.legend", null,
    h("span", null, `${!asErrors ? "" : inPercent ? "Gate error (%) " : "Gate error "}${below}${text(low)}`),
    h("span.ramp", { css: `background:linear-gradient(to right,${RAMP.map((stop) => `rgb(${stop})`)})` }),
    `${above}${text(high)}${logarithmic ? ", log scale" : ""}`,
    h("span.muted", null, "✕ needs a person, ! out of spec, ? suspect value, dashed: no value"));
  return { text, paint, legend, digits: Math.max(...sorted.map((value) => text(value).length)) };
}
