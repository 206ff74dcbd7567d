// The watch: what was approved, how it stands, and what it did.

import { choose, chosen, link, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { moment, pageOf, plural, rounded, targetLabel, targetsNamed } from "../common/format.js";
import { isOperator } from "../common/server.js";
import { asSentence, notInSpec, outOfSpecCard, shareInSpec } from "../common/spec_notes.js";
import { HOUR_S, hoursText, ifOwnClock, watchMoment } from "./watch_clock.js";
import { logCard } from "./watch_log.js";
import { checkCard, renewalForm, startCard } from "./watch_orders.js";
import { termFacts } from "./watch_terms.js";
import { firstOf, ifSimulated, meter } from "../common/widgets.js";

const percent = (share) => `${rounded(100 * share, 3)} %`;

const isWatching = () => chosen("masthead").watch?.running;

export const watchPage = {
  title: "Watch",
  draw: () => withView("watch", ({ usual_terms: usual, has_log: hasLog, recoveries }) => [
    chosen("masthead").watch ? withView("/watch", (status) => [
      h("h1", null, watchHeadline(status)),
      watchCard(status),
      !isWatching() && startCard(status.terms),
      h("div.split", null,
        h("div", null, outOfSpecCard(notInSpec(status)), checkCard()),
        h("div", null, windowsCard(status),
          h("section.card", { id: "terms" }, h("h2", null, "Its terms"), termFacts(grantedTerms(status), targetsNamed(Object.keys(status.targets)))),
          recoveriesCard(recoveries))),
    ]) : h("div", null, h("h1", null, "This chip has had no watch"),
      h("p", null, "A watch probes calibrated targets, and measures again what has moved."), startCard(usual), checkCard()),
    hasLog && logCard(),
  ]),
};

export function watchNotice() {
  const { id, lapsing, lapsed, left_s: leftS } = chosen("masthead")?.watch ?? {};
  const toWatch = (text) => h("a", { href: link("watch", null) }, isOperator() ? text : "See the watch");
  if (lapsing) {
    return h("p.problem", { id: "lapsing" }, h("strong", null, `The watch's grant lapses within ${hoursText(leftS)}${ifOwnClock()}.`),
      " After that, nothing keeps the chip in spec. ", toWatch("Renew it"));
  }
  return lapsed && chosen("lapse seen") !== id && h("p.problem", { id: "lapsed" }, h("strong", null, "The watch's grant has lapsed."),
    " Nothing keeps the chip in spec. ", toWatch("Start another"), " ", h("button.quiet", { onclick: () => choose("lapse seen", id) }, "Close"));
}

// A renewal moves the end, and leaves the hours first ordered in the terms.
const grantedTerms = ({ terms, hours, hours_left: hoursLeft }) =>
  (isWatching() || hours > terms.hours ? { ...terms, hours: Number((hours + hoursLeft).toPrecision(4)) } : terms);

function watchHeadline(status) {
  return [shareInSpec(status), ifSimulated(), !isWatching() && h("small", null, "as last seen; nothing watches them now")];
}

function watchCard(status) {
  const { hours, hours_left: hoursLeft, share, chip_share: used, start_s: startS } = status;
  const isCutOff = status.status === "running" && !status.on_server;
  const endS = isWatching() ? status.now_s + hoursLeft * HOUR_S : startS + hours * HOUR_S;
  return h("section.card.campaign", { id: "watch" },
    h("div", null,
      h("h2", null, "The watch ", h("span.tag", null, isCutOff ? "cut off" : status.status)),
      h("p", null, `From ${watchMoment(startS)} to ${watchMoment(endS)}${ifOwnClock()}`),
      h("p.muted", null, `Approved by ${status.approved_by}, ${moment(status.approved_at)}, ${status.watch_id}`),
      isCutOff && h("p", null, "A command ran it, and a server does not go on with it."),
      status.trouble && h("p.problem", { role: "alert" }, `The server cannot run it just now, and keeps trying: ${status.trouble}`),
      isWatching() && status.waits_for && h("p.prose", { id: "waits" }, h("strong", null, "It waits for "), asSentence(status.waits_for)),
      isWatching() && renewalForm(status)),
    isWatching()
      ? meter(`Time left${ifOwnClock()}`, hoursLeft, hours + hoursLeft, hoursText(hoursLeft * HOUR_S))
      : meter(`Watched for${ifOwnClock()}`, 0, null, hoursText(hours * HOUR_S)),
    meter(`Share of the time${ifSimulated()}`, used, share, `${percent(used)} of ${percent(share)}`),
    meter("Its work", 0, null, [[status.probes, "probe"], [status.measurements, "measurement"], [status.commits, "commit"]].map((each) => h("div", null, plural(...each)))));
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
