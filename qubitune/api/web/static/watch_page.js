// The watch: what was approved, how it stands, and what it did.

import { chosen, link, withView } from "./app.js";
import { h } from "./dom.js";
import { count, countedIds, moment, pageOf, plural, rounded, targetLabel, targetsNamed } from "./format.js";
import { asSentence, outOfSpecCard } from "./spec_notes.js";
import { HOUR_S, hoursText, ifOwnClock, watchMoment } from "./watch_clock.js";
import { logCard } from "./watch_log.js";
import { facts, firstOf, ifSimulated, meter } from "./widgets.js";

const percent = (share) => `${rounded(100 * share, 2)} %`;
const SPEC_WORDS = {
  frequency_khz: (most) => `frequency within ${most} kHz`,
  gate_excess: (most) => `at most ${most.toExponential()} added to a gate's error`,
  max_gate_error: (most) => `gate error up to ${rounded(100 * most)} %`,
  min_readout_fidelity: (least) => `readout fidelity from ${rounded(100 * least)} %`,
  max_two_qubit_error: (most) => `two-qubit error up to ${rounded(100 * most)} %`,
  max_age_hours: (most) => `no value older than ${most} h`,
};
const specText = (spec) => Object.keys(SPEC_WORDS).filter((name) => name in spec).map((name) => SPEC_WORDS[name](spec[name]).replace(/(\d) (?=%|kHz|h$)/, "$1\u00a0")).join(", ");

export const watchPage = {
  title: "Watch",
  draw: () => withView("watch", (view) => [
    h("h1", null, view.order ? watchHeadline(view) : "This chip has had no watch"),
    view.order ? [
      watchCard(view),
      h("div.split", null,
        h("section.card", { id: "terms" }, h("h2", null, "Its terms"), termFacts(view.order.terms, targetsNamed(view.targets))),
        h("div", null, outOfSpecCard(view.out_of_spec), windowsCard(view), recoveriesCard(view.recoveries))),
    ] : h("p", null, "A watch probes calibrated targets, and measures again what has moved."),
    (view.order || view.has_log) && logCard(),
  ]),
};

export function watchNotice() {
  const { lapsing, lapsed, left_s: leftS } = chosen("masthead")?.watch ?? {};
  return (lapsing || lapsed) && h("p.problem", { id: "lapsing" },
    h("strong", null, lapsed ? "The watch's grant has lapsed." : `The watch's grant lapses in ${hoursText(leftS)}${ifOwnClock()}.`),
    lapsed ? " Nothing keeps the chip in spec. " : " After that, nothing keeps the chip in spec. ",
    h("a", { href: link("watch", null) }, lapsed ? "Start another" : "Renew it"));
}

const isWatching = () => chosen("masthead").watch?.running;

function watchHeadline({ targets, out_of_spec: out }) {
  return [`${count(targets.length - out.length)} of ${countedIds(targets)} in spec${ifSimulated()}`,
    !isWatching() && h("small", null, "as last seen; nothing watches them now")];
}

function watchCard({ order, report }) {
  const status = order.status === "running" && !isWatching() ? "ended" : order.status;
  return h("section.card.campaign", { id: "watch" },
    h("div", null,
      h("h2", null, "The watch ", h("span.tag", null, status)),
      h("p", null, `From ${watchMoment(order.start_s)} to ${watchMoment(order.end_s)}${ifOwnClock()}`),
      h("p.muted", null, `Approved by ${order.approved_by}, ${moment(order.approved_at)}, ${order.watch_id}`),
      isWatching() && report.waits_for && h("p.prose", { id: "waits" }, h("strong", null, "It waits for "), asSentence(report.waits_for))),
    isWatching()
      ? meter(`Time left${ifOwnClock()}`, report.hours, report.hours + report.hours_left, hoursText(report.hours_left * HOUR_S))
      : meter(`Watched for${ifOwnClock()}`, 0, null, hoursText(report.hours * HOUR_S)),
    meter(`Share of the time${ifSimulated()}`, report.chip_share, report.share, `${percent(report.chip_share)} of ${percent(report.share)}`),
    meter("Its work", 0, null, [[report.probes, "probe"], [report.measurements, "measurement"], [report.commits, "commit"]].map((each) => h("div", null, plural(...each)))));
}

export function termFacts(terms, targets) {
  const [groups, more] = firstOf("spec groups", Object.entries(terms.spec.groups), 6);
  return [facts([
    ["Targets", targets],
    ["At most", `${rounded(100 * terms.share)} % of ${terms.hours} h${ifOwnClock()}${terms.only_when_offered ? ", and only in offered windows" : ""}`],
    ["One commit", `moves a frequency by at most ${terms.largest_step_mhz} MHz, and an amplitude by ${rounded(100 * terms.largest_amplitude_step)} %`],
    ["The lab's files", terms.apply ? "get each commit" : "are left alone"],
    ["Spec", specText(terms.spec)],
    ["But for", groups.length > 0 && groups.map(([name, own]) => `${name}: ${specText(own)}`).join("\n")],
  ]), more];
}

function windowsCard({ windows }) {
  const [shown, more] = firstOf("windows", windows.toSorted((a, b) => a.start_s - b.start_s), 6);
  return isWatching() && windows.length > 0 && h("section.card", { id: "windows" }, h("h2", null, `Windows${ifOwnClock()}`),
    shown.map(({ kind, start_s: startS, end_s: endS, targets, by, reason }) => h("p.prose", null,
      h("strong", null, kind === "offer" ? "Offered" : "Refused"),
      ` by ${by}: ${targets ? targetsNamed(targets) : "the whole chip"}, ${watchMoment(startS)} to ${watchMoment(endS)}. `, reason)), more);
}

function recoveriesCard(recoveries) {
  const [shown, more] = firstOf("recoveries", recoveries, 4);
  return recoveries.length > 0 && h("section.card", { id: "recoveries" },
    h("h2", null, "Its latest recoveries ", h("small", null, "plans that it ran where one task was not enough")),
    shown.map(({ id, name, at, targets }) => h("p", null,
      h("a", { href: link(targets.length === 1 ? pageOf(targets[0]) : "chip", id) }, `${name} on ${targets.length === 1 ? targetLabel(targets[0]) : targetsNamed(targets)}`),
      h("span.muted", null, ` ${moment(at)}`))), more);
}
