// An operator's orders to the watch: start, renew and stop it, and check the chip.

import { choose, chosen } from "../common/app.js";
import { h } from "../common/dom.js";
import { duration, targetsNamed } from "../common/format.js";
import { ask, field, isOperator, orderForm } from "../common/server.js";
import { notInSpec, outOfSpecLines, shareInSpec } from "../common/spec_notes.js";
import { agreed } from "../common/steady.js";
import { ifOwnClock } from "./watch_clock.js";
import { termFacts } from "./watch_terms.js";
import { ifSimulated, picker } from "../common/widgets.js";

// Each is [its label, the term, how many of the field's units make one of the term's].
const NUMBER_TERMS = [
  ["Hours", "hours", 1], ["Share of the time (%)", "share", 100],
  ["Largest frequency step (MHz)", "largest_step_mhz", 1], ["Largest amplitude step (%)", "largest_amplitude_step", 100],
];
const YES_OR_NO_TERMS = [["Apply to the lab's files", "apply"], ["Only in offered windows", "only_when_offered"]];

const tidy = (number) => Number(number.toPrecision(12));
const numberField = (label, key, usual) =>
  field(label, key, { type: "number", min: 0, step: "any", required: true, value: chosen(key, String(tidy(usual))) });

export function renewalForm({ watch_id: id, terms }) {
  const hours = chosen("renewal", String(terms.hours));
  const send = async (verb) => {
    if (verb === "renew") await ask("/watch/renew", { hours: Number(hours) });
    else if (agreed("Stop the watch? Nothing then keeps the chip in spec.")) await ask("/watch/stop", { reason: "in the console" });
  };
  return isOperator() && orderForm(`watch/${id}`, send,
    numberField(`Hours from now${ifOwnClock()}`, "renewal", terms.hours),
    h("button.primary", { value: "renew" }, "Renew on the same terms"), h("button", { value: "stop", formnovalidate: true }, "Stop"));
}

// `usual` are the terms of the last watch, whose spec stays.
export function startCard(usual) {
  if (!isOperator()) return null;
  if (chosen("watch draft")) return draftCard(chosen("watch draft"));
  const send = async () => {
    const request = { ...usual, targets: chosen("watch/targets", "").trim() || null };
    for (const [, name, factor] of NUMBER_TERMS) request[name] = tidy(chosen(`watch/${name}`, usual[name] * factor) / factor);
    for (const [, name] of YES_OR_NO_TERMS) request[name] = chosen(`watch/${name}`, String(usual[name])) === "true";
    choose("watch draft", { request, granted: await ask("/watch/validate", request) });
  };
  return h("section.card", { id: "new-watch" }, h("h2", null, "New watch"), orderForm("new watch", send,
    field("Targets", "watch/targets", { placeholder: "The whole chip, or write 0-7, mux:4" }),
    NUMBER_TERMS.map(([label, name, factor]) => numberField(label, `watch/${name}`, usual[name] * factor)),
    YES_OR_NO_TERMS.map(([label, name]) => picker(label, `watch/${name}`, [["false", "no"], ["true", "yes"]], chosen(`watch/${name}`, String(usual[name])))),
    h("button.primary", null, "Review the terms")));
}

function draftCard({ request, granted }) {
  const targets = Object.keys(granted.specs);
  const send = async (choice) => {
    if (choice === "approve") {
      // What "failed" or "stale:12h" selects may have changed since it was shown.
      const present = await ask("/watch/validate", request);
      if (JSON.stringify(present) !== JSON.stringify(granted)) {
        choose("watch draft", { request, granted: present });
        throw new Error("The terms have changed meanwhile, and nothing has started. Please read them again.");
      }
      await ask("/watch", request);
    }
    choose("watch draft", null);
  };
  return h("section.card", { id: "watch-draft" }, h("h2", null, "A watch to approve"),
    h("p", null, "It measures and commits on these terms without asking again."), termFacts(granted.terms, targetsNamed(targets)),
    orderForm("watch draft", send, h("button.primary", { value: "approve", "data-subject": JSON.stringify([granted.terms, targets]) }, "Approve and start"),
      h("button", { value: "discard" }, "Discard")));
}

// On coming back, an old check would pass for a fresh one.
addEventListener("hashchange", () => chosen("check") && choose("check", null));

export function checkCard() {
  const send = async () => {
    choose("check", null);
    choose("check", await ask("/watch/check", {}));
  };
  const report = chosen("check");
  return isOperator() && h("section.card", { id: "check" },
    orderForm("check", send, h("button", null, "Check the chip now"),
      h("span.muted", null, chosen("sending/check") ? "Probing…" : "One probe of each qubit. It writes no value.")),
    report && h("div", { role: "status" },
      h("p", null, h("strong", null, shareInSpec(report)), `, in ${duration(report.chip_seconds)} of chip time${ifSimulated()}.`),
      outOfSpecLines("checked", notInSpec(report))));
}
