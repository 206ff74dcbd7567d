// What a person approves for a watch, in words.

import { rounded } from "../common/format.js";
import { ifOwnClock } from "./watch_clock.js";
import { facts, firstOf } from "../common/widgets.js";

const SPEC_WORDS = {
  frequency_khz: (most) => `frequency within ${most} kHz`,
  gate_excess: (most) => `at most ${most.toExponential()} added to a gate's error`,
  max_gate_error: (most) => `gate error up to ${rounded(100 * most)} %`,
  min_readout_fidelity: (least) => `readout fidelity from ${rounded(100 * least)} %`,
  max_two_qubit_error: (most) => `two-qubit error up to ${rounded(100 * most)} %`,
  max_age_hours: (most) => `no value older than ${most} h`,
};
const specText = (spec) => Object.keys(SPEC_WORDS).filter((name) => name in spec).map((name) => SPEC_WORDS[name](spec[name]).replace(/(\d) (?=%|kHz|h$)/, "$1\u00a0")).join(", ");

export function termFacts(terms, targets) {
  const [groups, more] = firstOf("spec groups", Object.entries(terms.spec.groups), 6);
  return [facts([
    ["Targets", targets],
    ["At most", `${rounded(100 * terms.share)} % of ${terms.hours} h${ifOwnClock()}${terms.only_when_offered ? ", and only in offered windows" : ""}`],
    ["One commit", `moves a frequency by at most ${terms.largest_step_mhz} MHz, and an amplitude by ${rounded(100 * terms.largest_amplitude_step)}\u00a0%`],
    ["The lab's files", terms.apply ? "get each commit" : "are left alone"],
    ["Spec", specText(terms.spec)],
    ["But for", groups.length > 0 && groups.map(([name, own]) => `${name}: ${specText(own)}`).join("\n")],
  ]), more];
}
