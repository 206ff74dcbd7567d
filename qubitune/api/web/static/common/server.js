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

const SILENT = "The server does not answer.";
const UNKNOWN = "The server does not know this token, or it was revoked.";
const reach = (path, options) => fetch(path, options).catch(() => Promise.reject(new Error(SILENT)));
const bytesOf = (text) => new TextEncoder().encode(text);
const hexOf = (bytes) => Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");

// Any program can take the port of a killed server while this page goes on calling it. The proof
// is that of token_proof.py.
async function requireProof(token) {
  const hash = hexOf(await crypto.subtle.digest("SHA-256", bytesOf(token)));
  const challenge = `${hash.slice(0, 16)}.${crypto.randomUUID()}`;
  const reply = await reach("/health", { headers: { "Qubitune-Challenge": challenge }, cache: "no-store" });
  if (!reply.headers.has("Qubitune-Proof")) throw new Error(SILENT);
  const key = await crypto.subtle.importKey("raw", bytesOf(hash), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  if (reply.headers.get("Qubitune-Proof") === hexOf(await crypto.subtle.sign("HMAC", key, bytesOf(challenge)))) return;
  signOut(UNKNOWN);
  throw new Error(UNKNOWN);
}

export async function ask(path, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  // Over plain HTTP, a browser gives its cryptography only to pages from this machine.
  if (location.protocol === "http:" && isSecureContext) await requireProof(token);
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const reply = await reach(path, { headers, method: body ? "POST" : "GET", body: body && JSON.stringify(body) });
  if (reply.ok) return reply.json();
  const { detail } = await reply.json().catch(() => ({ detail: `The server failed with ${reply.status}.` }));
  if (reply.status === 401) signOut(UNKNOWN);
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
