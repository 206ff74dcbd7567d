// Numbers, names and states in words.

// A qubit's health, then what a campaign made of it. `look` is the style that it shares.
export const STATES = {
  failed: { glyph: "✕", word: "failed", look: "stopped" },
  stopped: { glyph: "✕", word: "stopped", look: "stopped" },
  defect: { glyph: "!!", word: "out of spec, and not mended", look: "defective" },
  out_of_spec: { glyph: "!", word: "out of spec", look: "astray" },
  drifted: { glyph: "!", word: "passed, and now out of spec", look: "astray" },
  suspect: { glyph: "?", word: "suspect", look: "doubted" },
  doubted: { glyph: "?", word: "passed, with a suspect value", look: "doubted" },
  running: { glyph: "▸", word: "in progress", look: "running" },
  paused: { glyph: "‖", word: "paused", look: "paused" },
  cancelled: { glyph: "–", word: "cancelled", look: "cancelled" },
  good: { glyph: "✓", word: "good", look: "passed" },
  passed: { glyph: "✓", word: "passed", look: "passed" },
  uncalibrated: { glyph: "", word: "uncalibrated", look: "idle" },
  idle: { glyph: "", word: "not measured", look: "idle" },
};

export const ORIGINS = { imported: "imported", manual: "set by hand" };

export const HEADLINES = new Map([
  ["qubit_frequency", "Frequency"],
  ["t1", "T1"],
  ["t2_echo", "T2 echo"],
  ["t2_star", "T2*"],
  ["average_gate_fidelity", "Gate fidelity"],
  ["average_readout_fidelity", "Readout fidelity"],
]);

const COUPLING_HEADLINES = new Map([
  ["zx90_gate_fidelity", "ZX90 fidelity"],
  ["cz_gate_fidelity", "CZ fidelity"],
  ["two_qubit_gate_coherence_limit", "Coherence limit"],
  ["bell_state_fidelity", "Bell fidelity"],
  ["static_zz_interaction", "Static ZZ"],
  ["zx90_gate_time", "ZX90 time"],
  ["cr_amplitude", "CR amplitude"],
  ["cz_length", "CZ length"],
  ["cz_amplitude", "CZ amplitude"],
]);

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const spaced = (name) => name.replaceAll("_", " ");
export const unitText = (unit) => (unit === "us" ? "µs" : (unit ?? ""));
export const rounded = (number, digits = 4) => String(Number(number.toPrecision(digits)));

export function labelled(name, unit) {
  return (HEADLINES.get(name) ?? COUPLING_HEADLINES.get(name) ?? name) + (unit ? ` (${unitText(unit)})` : "");
}

export function headlinesFirst(names) {
  return [...new Set([...HEADLINES.keys(), ...COUPLING_HEADLINES.keys(), ...names])].filter((name) => names.includes(name));
}

// The decimals that show `step` to that many digits.
export function decimalsFor(step, digits) {
  return step > 0 ? Math.min(12, Math.max(0, digits - 1 - Math.floor(Math.log10(step)))) : 3;
}

// 41.2(13) is 41.2 with a sigma of 1.3.
export function withError(value, error) {
  if (!error) return rounded(value, 8);
  const decimals = decimalsFor(Number(error.toPrecision(2)), 2);
  return `${value.toFixed(decimals)}(${Math.round(error * 10 ** decimals)})`;
}

// A frequency moves by kHz, which reads as nothing in GHz.
export function shift(difference, unit) {
  if (difference === 0) return "none";
  const small = Math.abs(difference) < 1e-3;
  const [factor, shown] = unit !== "GHz" ? [1, unit] : small ? [1e6, "kHz"] : [1e3, "MHz"];
  const sign = difference > 0 ? "+" : "";
  return `${sign}${rounded(difference * factor, 2)} ${shown}`.trim();
}

// With the decimals that tell the numbers from `low` to `high` apart, and at least three digits.
export function textWithin(low, high) {
  const decimals = Math.max(...[high - low, Math.abs(low) || 1].map((size) => decimalsFor(size, 3)));
  return (value) => value.toFixed(decimals);
}

// By chance alone, one change in twenty is larger.
const CHANCE_SIGMAS = 2;

// How a change compares with the errors of its two values. Null if neither has one.
export function againstErrors(difference, ...errors) {
  const sigmas = Math.abs(difference) / Math.hypot(...errors.map((error) => error ?? 0));
  if (!Number.isFinite(sigmas)) return null;
  const exceeds = sigmas > CHANCE_SIGMAS;
  return { sigmas, exceeds, text: `${exceeds ? "beyond" : "within"} error, ${sigmas < 10 ? sigmas.toFixed(1) : count(Math.round(sigmas))}σ` };
}

// Gate fidelities differ in their fourth digit, so they are drawn as errors, on a log scale.
const LEAST_GATE_ERROR = 1e-6;
export const isGateFidelity = (name) => /gate_(fidelity|coherence_limit)$/.test(name);
export const gateError = (fidelity) => Math.max(1 - fidelity, LEAST_GATE_ERROR);
export const errorPercent = (fidelity) => (100 * gateError(fidelity)).toFixed(fidelity > 0.9 ? 2 : 1);

export function duration(seconds) {
  if (seconds < 600) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const MOMENTS = new Intl.DateTimeFormat("en-GB", {
  day: "numeric", month: "short", year: "numeric",
  hour: "2-digit", minute: "2-digit", timeZoneName: "short",
});
export const moment = (time) => MOMENTS.format(new Date(time));

export const ascending = (numbers) => [...numbers].sort((a, b) => a - b);

export function quantile(sorted, share) {
  const place = share * (sorted.length - 1);
  const below = sorted[Math.floor(place)];
  return below + (sorted[Math.ceil(place)] - below) * (place % 1);
}

const isNumbered = (id) => /^\d+$/.test(id);
export const isCoupling = (id) => id.includes("-");
export const kindOf = (id) => (isCoupling(id) ? "coupling" : "qubit");
export const pageOf = (id) => `${kindOf(id)}/${id}`;
export const targetLabel = (id) => id.split("-").map((qubit) => (isNumbered(qubit) ? `Q${qubit}` : qubit)).join("-");
// In a selection, 1-4 is a range.
export const termOf = (id) => (isCoupling(id) ? `coupling:${id}` : id);

// A coupling's control and target, if its values hold its direction.
export function controlFirst({ id, values }) {
  const reversed = values.cz_reversed ?? values.cr_reversed;
  return reversed && (Math.round(reversed[0]) ? id.split("-").reverse() : id.split("-"));
}

export const gateFidelity = ({ values }) => (values.cz_reversed ? values.cz_gate_fidelity : values.zx90_gate_fidelity);

export const directedLabel = (target) => controlFirst(target)?.map(targetLabel).join("→") ?? targetLabel(target.id);

// "16 qubits and 24 couplings"
export const counted = ({ qubits, couplings }) =>
  [(qubits || !couplings) && plural(qubits, "qubit"), couplings && plural(couplings, "coupling")].filter(Boolean).join(" and ");

export function countedIds(ids) {
  const couplings = ids.filter(isCoupling).length;
  return counted({ qubits: ids.length - couplings, couplings });
}

// Compares as the server sorts: numbers before names, and A2 before A10.
export const qubitOrder = (id) => id.replace(/\d+/g, (digits) => digits.padStart(32, "0"));

// "0-3, 7, A1, coupling:1-4", as the server reads it.
export function spans(ids) {
  const runs = [];
  for (const id of ids.toSorted((a, b) => isCoupling(a) - isCoupling(b) || (qubitOrder(a) < qubitOrder(b) ? -1 : 1))) {
    if (isNumbered(id) && runs.at(-1)?.[1] === String(id - 1)) runs.at(-1)[1] = id;
    else runs.push([id, id]);
  }
  return runs.map(([first, last]) => (first === last ? termOf(first) : `${first}-${last}`)).join(", ");
}

// Couplings have no ranges, so many are only counted.
export function targetsNamed(ids, mostListed = 6) {
  const { qubit = [], coupling = [] } = Object.groupBy(ids, kindOf);
  const named = (members, kind, list) => members.length && `${kind}${members.length === 1 ? "" : "s"} ${list}`;
  const couplings = coupling.length > mostListed ? plural(coupling.length, "coupling") : named(coupling, "coupling", coupling.join(", "));
  return [named(qubit, "qubit", spans(qubit)), couplings].filter(Boolean).join(" and ");
}
