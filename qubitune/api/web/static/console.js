// The console: the shared pages on a live server, behind a token, with an operator's controls.

import { app, choose, chosen, outdate, retryFailed, start } from "./common/app.js";
import { composer, mapSelection, selectButton } from "./pages/composer.js";
import { h } from "./common/dom.js";
import { targetsNamed } from "./common/format.js";
import { answerForm, dismissalForm, inboxPage } from "./pages/inbox_page.js";
import { SHARED_PAGES } from "./pages/pages.js";
import { readingsCard } from "./drawing/readings.js";
import { ask, dropRefusal, hasToken, isOperator, keepToken, orderForm, signOut } from "./common/server.js";
import { agreed } from "./common/steady.js";
import { verdictForm } from "./pages/verdict_form.js";
import { logCard, resultPage } from "./watch/watch_log.js";
import { watchNotice, watchPage } from "./watch/watch_page.js";

const POLL_MS = 1000;

app.pages = new Map([...SHARED_PAGES, ["watch", watchPage], ["result", resultPage], ["inbox", inboxPage]]);
app.read = (path) => ask(path.startsWith("/") ? path : `/console/${path}`);
app.cover = () => (!hasToken() ? signInForm() : chosen("masthead") ? null : notices());
app.controls = {
  composer, selectButton, notices, selection: mapSelection, answer: answerForm, dismissal: dismissalForm,
  verdict: verdictForm, campaign: campaignControls, watched: (id) => [readingsCard(id), logCard(id)],
  account: () => h("span.account", null, `${chosen("masthead").caller.name} `,
    h("button.quiet", { onclick: () => signOut() }, "Sign out")),
};

function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    const token = event.target.querySelector("input").value.trim();
    if (!/^[ -~]+$/.test(token)) return signOut("A token has only plain ASCII characters.");
    keepToken(token);
    poll();
  };
  const problem = chosen("sign-in problem");
  return h("main.narrow", { id: "sign-in" }, h("h1", null, "qubitune"), h("form.card", { onsubmit, oninput: () => choose("sign-in problem", "") },
    h("div.row", null,
      h("label.wide", null, h("span", null, "Token"), h("input", { type: "password", required: true, autofocus: true, autocomplete: "off" })),
      h("button.primary", null, "Sign in")),
    problem && h("p.problem", { role: "alert" }, problem),
    h("p.muted", null, "An operator's or a viewer's. When it started, qubitune serve said where the operator's token is.")));
}

function notices() {
  const [told, silence] = [chosen("notices", []), chosen("silence")];
  return h("div.notices", { id: "notices", role: "status" },
    silence && h("p.problem", null, `${silence} What is shown may be out of date. Trying again…`),
    watchNotice(),
    told.map((text, index) => h("p.notice", null, text, " ",
      h("button.quiet", { "data-subject": index + text, onclick: () => choose("notices", told.toSpliced(index, 1)) }, "Close"))));
}

function campaignControls(campaign) {
  const quiet = chosen("masthead").hardware_quiet
    ? h("p.hardware", { role: "status" }, h("strong", null, "The hardware is quiet."), " Nothing plays on this chip.")
    : h("p.hardware", { role: "status" }, h("strong", null, "The hardware is not quiet."), " A job is ending, other work runs, or a qubit is quarantined.");
  return [campaignButtons(campaign), ["paused", "cancelled"].includes(campaign.status) && quiet];
}

function campaignButtons(campaign) {
  if (!isOperator() || campaign.ended || campaign.status === "cancelled") return null;
  const send = async (verb) => {
    if (verb === "cancel" && !agreed(`Cancel ${campaign.name} on ${targetsNamed(campaign.targets)}? It cannot be resumed.`)) return;
    await ask(`/campaigns/${encodeURIComponent(campaign.campaign_id)}/${verb}`, {});
  };
  return orderForm(campaign.campaign_id, send,
    campaign.status === "paused" ? h("button", { value: "resume" }, "Resume") : h("button", { value: "pause" }, "Pause"),
    h("button", { value: "cancel" }, "Cancel"));
}

async function poll() {
  if (!hasToken()) return;
  try {
    const masthead = await app.read("masthead");
    if (chosen("silence")) dropRefusal();
    retryFailed();
    if (chosen("silence") || JSON.stringify(masthead) !== JSON.stringify(chosen("masthead"))) {
      choose("masthead", masthead);
      choose("silence", "");
      outdate();
    }
  } catch (error) {
    if (error.status === 403) signOut("The console is for operators and viewers, and this is an agent's token.");
    else if (hasToken()) choose("silence", error.message);
  }
}

async function keepPolling() {
  if (!document.hidden || !chosen("masthead")) await poll();
  setTimeout(keepPolling, POLL_MS);
}

start();
keepPolling();
