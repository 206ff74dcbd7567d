// What the server says against a value, or about it. Each value is [value, error, doubt, remark, origin].

import { h } from "./dom.js";
import { ORIGINS, STATES, countedIds } from "./format.js";
import { firstOf, targetLink, stateTag } from "./widgets.js";

const KINDS = [
  { id: "suspect", place: 2, title: "Suspect values" },
  { id: "remarks", place: 3, title: "Worth a look" },
];

// A gate's dozen values turn suspect together.
const subject = (names) => (names.length === 1 ? names[0] : names.some((name) => name.endsWith("_reversed")) ? "its gate" : `${names.join(", ")}: each`);

// A sentence for each thing that is said, which reads on from the parameters' names.
function sentences(values, place) {
  const said = Object.keys(values).filter((name) => values[name][place]);
  return [...Map.groupBy(said, (name) => values[name][place])].map(([text, names]) =>
    `${subject(names)} ${text.replace(/\.$/, "")}.`);
}

export function valueTags([, , doubt, remark, origin]) {
  return [doubt && stateTag("suspect"), remark && h("span.tag.remark", null, "! note"), ORIGINS[origin] && h("span.tag", null, ORIGINS[origin])]
    .filter(Boolean).map((tag) => [tag, " "]);
}

// For the line under a row that shows these values.
export function notesOn(names) {
  return ({ values }) => {
    const shown = Object.fromEntries(names.filter((name) => values[name]).map((name) => [name, values[name]]));
    return KINDS.flatMap(({ place }) => sentences(shown, place)).join(" ");
  };
}

export function noteCards(qubits) {
  const isDoubted = ({ state }) => STATES[state].look === "doubted";
  return KINDS.map(({ id, place, title }) => {
    const noted = qubits.filter(({ values }) => Object.values(values).some((value) => value[place]));
    const [shown, more] = firstOf(id, noted.toSorted((a, b) => isDoubted(b) - isDoubted(a)), 4);
    return noted.length > 0 && h("section.card", { id },
      h("h2", null, title, " ", h("small", null, `on ${countedIds(noted.map((each) => each.id))}`)),
      shown.map((qubit) => h("p.prose", null, targetLink(qubit.id), " ", sentences(qubit.values, place).join(" "))), more);
  });
}

export function ownNoteCards(values) {
  return KINDS.map(({ id, place, title }) => {
    const said = sentences(values, place);
    return said.length > 0 && h("section.card", { id }, h("h2", null, title), said.map((text) => h("p.prose", null, text)));
  });
}
