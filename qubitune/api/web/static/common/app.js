// The frame that the console and the report share: the address, the data, and drawing.
// A page is a function of the data and of `choices`, and is drawn whole whenever either changes.

import { h, patchChildren } from "./dom.js";
import { counted, moment, targetLabel } from "./format.js";
import { watchingOrders } from "./steady.js";

export const app = {
  read: null, // async (path) => view
  pages: new Map(), // name => {title, draw}
  controls: {}, // What only the console can do. The report leaves it empty.
  cover: () => null, // Drawn in place of everything, such as the sign-in form.
};

const choices = new Map();
const loaded = new Map();
let awaited = 0;
let drawingSoon = false;

export const chosen = (key, initial) => (choices.has(key) ? choices.get(key) : initial);

export function choose(key, value) {
  choices.set(key, value);
  redraw();
}

export function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const [page, id] = path.split("/");
  const campaign = new URLSearchParams(query).get("campaign");
  return { page: app.pages.has(page) ? page : "chip", id, campaign };
}

export function inScope(path, campaign = route().campaign) {
  return campaign ? `${path}?${new URLSearchParams({ campaign })}` : path;
}

export const link = (path, campaign) => `#/${inScope(path, campaign)}`;

// {data} or {error} once it has come, and the page is then drawn again.
export function load(path, fixed = false) {
  if (!loaded.has(path)) loaded.set(path, { outdated: true, fixed });
  const entry = loaded.get(path);
  if (entry.outdated && !entry.reading && !entry.resting) {
    const started = performance.now();
    Object.assign(entry, { outdated: false, reading: true });
    app.read(path).then(
      (data) => Object.assign(entry, { data, error: null }),
      (error) => Object.assign(entry, { error: error.message }),
    ).then(() => {
      // An open console must leave the server most of its time for the campaign.
      Object.assign(entry, { reading: false, resting: true });
      setTimeout(() => {
        entry.resting = false;
        if (entry.outdated) redraw();
      }, 4 * (performance.now() - started));
      redraw();
    });
  }
  if (!entry.data && !entry.error) awaited += 1;
  return entry;
}

export function withView(path, draw, fixed = false) {
  const { data, error } = load(path, fixed);
  const problem = error && h("p.problem", { role: "alert" }, error);
  return h("div", null, problem, data ? draw(data) : !error && h("p.muted", null, "Loading…"));
}

export function outdate(atOnce = false) {
  for (const entry of loaded.values()) {
    entry.outdated ||= !entry.fixed || Boolean(entry.error);
    if (atOnce) entry.resting = false;
  }
  redraw();
}

// A read that failed is tried again even if the ledger stands still.
export function retryFailed() {
  for (const entry of loaded.values()) {
    if (entry.error && !entry.outdated) {
      entry.outdated = true;
      redraw();
    }
  }
}

export function forget() {
  loaded.clear();
  choices.clear();
}

export function redraw() {
  if (drawingSoon) return;
  drawingSoon = true;
  queueMicrotask(() => {
    drawingSoon = false;
    const fresh = h("div", null, app.cover() ?? frame());
    watchingOrders(() => patchChildren(document.getElementById("root"), fresh));
  });
}

export function start() {
  addEventListener("hashchange", () => {
    for (const [path, entry] of loaded) if (entry.error) loaded.delete(path);
    outdate(true);
    scrollTo(0, 0);
    queueMicrotask(() => {
      if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
    });
  });
  addEventListener("resize", redraw);
  redraw();
}

function frame() {
  const { page, id } = route();
  const masthead = chosen("masthead");
  awaited = 0;
  const content = app.pages.get(page).draw(id);
  const chip = masthead.chip_id + (masthead.simulated ? " (simulated)" : "");
  document.title = `${app.pages.get(page).title ?? (page === "result" ? id : targetLabel(id ?? ""))} · ${chip} · qubitune`;
  const main = { id: `page-${page}-${id ?? ""}`, tabindex: -1, "aria-busy": String(awaited > 0) };
  return [topBar(masthead, page), app.controls.notices?.(), h("main", main, content)];
}

function topBar(masthead, current) {
  const tabs = [...app.pages].filter(([, page]) => page.title).map(([name, { title }]) =>
    h("a", { href: link(name), "aria-current": name === current && "page" }, title,
      name === "inbox" && masthead.waiting > 0 && h("span.badge", null, masthead.waiting)));
  return h("header", { id: "top" },
    h("strong", null, "qubitune"),
    h("span", null, masthead.chip_id),
    masthead.simulated && h("span.simulated", null, "simulated"),
    h("nav", { "aria-label": "Pages" }, tabs),
    masthead.campaigns.length > 0 && campaignPicker(masthead.campaigns),
    masthead.written_at && h("span.muted", null, `Report written ${moment(masthead.written_at)}`),
    app.controls.account?.());
}

function campaignPicker(campaigns) {
  const { page, id, campaign } = route();
  const onchange = ({ target }) => (location.hash = link(id ? `${page}/${id}` : page, target.value));
  return h("select", { "aria-label": "Campaign", value: campaign ?? "", onchange },
    h("option", { value: "" }, "Latest results"),
    campaign && !campaigns.some((each) => each.id === campaign) && h("option", { value: campaign }, campaign),
    campaigns.map((each) => h("option", { value: each.id },
      `${each.name}, ${counted(each)}, ${moment(each.at)}`)));
}
