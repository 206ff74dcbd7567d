// Talking to the server. The token stays in this tab's storage, and travels only in a header.

import { choose, chosen, forget, outdate } from "./app.js";
import { h } from "./dom.js";

const TOKEN_KEY = "qubitune-token";

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) != null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);
export const isOperator = () => chosen("masthead").caller.role === "operator";

export function signOut(why = "") {
  sessionStorage.removeItem(TOKEN_KEY);
  forget();
  choose("sign-in problem", why);
}

export async function ask(path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`, "Content-Type": "application/json" };
  const reply = await fetch(path, { headers, method: body ? "POST" : "GET", body: body && JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server does not answer.")));
  if (reply.ok) return reply.json();
  const { detail } = await reply.json().catch(() => ({ detail: `The server failed with ${reply.status}.` }));
  if (reply.status === 401) signOut("The server does not know this token, or it was revoked.");
  throw Object.assign(new Error(detail), { status: reply.status });
}

// A refusal is about one attempt, so it goes as soon as the person does anything else.
export function dropRefusal() {
  if (chosen("refusal")) choose("refusal", null);
}
addEventListener("hashchange", dropRefusal);
addEventListener("input", ({ target }) => target.matches("input") && dropRefusal());
addEventListener("change", ({ target }) => target.matches("select") && dropRefusal());
addEventListener("click", ({ target }) => target.closest("a, button:not(form button), button[type=button]") && dropRefusal());

// A form that is sent once at a time and shows a refusal beside itself. `send` gets the value of
// the button that was pressed.
export function orderForm(key, send, ...children) {
  const onsubmit = async (event) => {
    event.preventDefault();
    if (chosen(`sending/${key}`)) return;
    choose(`sending/${key}`, true);
    dropRefusal();
    await send(event.submitter?.value).catch((error) => choose("refusal", { key, text: error.message }));
    choose(`sending/${key}`, false);
    outdate(true);
  };
  const refusal = chosen("refusal");
  return h("form", { id: `form/${key}`, onsubmit, "aria-busy": chosen(`sending/${key}`) && "true" },
    h("div.row", null, children), refusal?.key === key && h("p.problem", { role: "alert" }, refusal.text));
}

export function field(label, key, properties = {}) {
  const oninput = ({ target }) => choose(key, target.value);
  return h(properties.type ? "label" : "label.wide", null, h("span", null, label),
    h("input", { autocomplete: "off", value: chosen(key, ""), oninput, ...properties }));
}

// It stays until it is closed, since it may hold a token that is shown only once.
export function tell(text) {
  choose("notices", [...chosen("notices", []), text]);
}
