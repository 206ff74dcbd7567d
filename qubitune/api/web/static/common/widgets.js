// Small parts that several pages use.

import { app, choose, chosen, link } from "./app.js";
import { h } from "./dom.js";
import { STATES, count, directedLabel, duration, moment, pageOf, qubitOrder, targetLabel, targetsNamed } from "./format.js";

export const ifSimulated = () => (chosen("masthead").simulated ? " (simulated)" : "");

// A skipped coupling has no fault of its own, and must not hide those that have.
export const isSkipped = ({ cause }) => cause === "skipped";
export const targetTag = (target, word) => (isSkipped(target) ? stateTag("cancelled", word ?? "skipped") : stateTag(target.state, word));

export function stateTag(state, word = STATES[state].word) {
  return h(`span.tag.${STATES[state].look}`, null, `${STATES[state].glyph} ${word}`.trim());
}

export const targetLink = (id, campaign, label = targetLabel(id)) => h("a.qubit", { href: link(pageOf(id), campaign) }, label);

export function picker(label, key, options, value) {
  const onchange = ({ target }) => choose(key, target.value);
  return h("label", null, h("span", null, label), h("select", { value, onchange, "aria-label": label },
    options.map(([each, text]) => h("option", { value: each }, text))));
}

export function facts(rows) {
  const given = rows.filter(([, value]) => value);
  return h("dl", null, given.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));
}

// The first items, and a button for the rest.
export function firstOf(key, items, limit) {
  if (items.length <= limit || chosen(`all/${key}`, false)) return [items, null];
  const onclick = () => choose(`all/${key}`, true);
  return [items.slice(0, limit), h("button.quiet", { onclick }, `Show all ${count(items.length)}`)];
}

// Each column is {title, cell, order, numeric}; one with `order` can be sorted by. Blanks go last.
// `note` gives the text of a line under a row.
export function table(key, columns, rows, { initialOrder = [0, 1], note } = {}) {
  const [by, direction] = chosen(`order/${key}`, initialOrder);
  const order = columns[by]?.order;
  const sorted = !order ? rows : rows.toSorted((first, second) => {
    const [a, b] = [order(first), order(second)];
    return (a == null) - (b == null) || direction * ((a > b) - (a < b));
  });
  const [shown, more] = firstOf(key, sorted, 64);
  const kind = (tag, column) => (column.numeric ? `${tag}.number` : tag);
  const heads = columns.map((column, index) => {
    const sorts = Boolean(order) && index === by;
    const onclick = () => choose(`order/${key}`, [index, sorts ? -direction : 1]);
    const arrow = sorts && (direction > 0 ? " ▲" : " ▼");
    return h(kind("th", column), { "aria-sort": sorts && (direction > 0 ? "ascending" : "descending") },
      column.order ? h("button.quiet", { onclick }, column.title, arrow) : column.title);
  });
  const lines = (row) => {
    const text = note?.(row);
    const cells = columns.map((column) => h(kind("td", column), { "data-title": column.title }, h("span", null, column.cell(row))));
    return [h(text ? "tr.noted" : "tr", null, cells), text && h("tr.note", null, h("td.prose", { colspan: columns.length }, text))];
  };
  return h("div.scrolls", null, h("table", null, h("thead", null, h("tr", null, heads)), h("tbody", null, shown.map(lines))), more);
}

export const targetColumn = (title) => ({ title, cell: (row) => targetLink(row.id, undefined, directedLabel(row)), order: ({ id }) => qubitOrder(id) });

export function meter(label, used, most, text) {
  return h("div.meter", null, h("span.muted", null, label), h("strong", null, text),
    most != null && h("progress", { max: most, value: used, "aria-label": label }));
}

export function campaignCard(campaign) {
  const { progress, status, hardware_seconds: used, max_hardware_seconds: most } = campaign;
  return h("section.card.campaign", { id: campaign.campaign_id },
    h("div", null,
      h("h2", null, campaign.name, " ", h("span.tag", null, status)),
      h("p", null, `On ${targetsNamed(campaign.targets)}`),
      h("p.muted", null, `${campaign.submitted_by}, ${moment(campaign.submitted_at)}, ${campaign.campaign_id}`),
      status !== "running" && campaign.status_reason && h("p.prose", null, campaign.status_reason),
      app.controls.campaign?.(campaign)),
    campaign.ended || status === "cancelled"
      ? meter(progress.couplings ? "Passed" : "Qubits passed", progress.passed, campaign.targets.length, `${count(progress.passed)} of ${count(campaign.targets.length)}`)
      : meter("Progress", progress.nodes_done, progress.nodes, `${Math.floor((100 * progress.nodes_done) / progress.nodes)} %`),
    meter("Action budget", progress.actions_used, progress.max_actions,
      `${count(progress.actions_used)} of ${count(progress.max_actions)}`),
    most != null && meter(`Hardware budget${ifSimulated()}`, used, most, `${duration(used)} of ${duration(most)}`),
    meter(`Chip time${ifSimulated()}`, 0, null, duration(progress.chip_seconds)),
    meter("Of that, playing", 0, null, duration(progress.played_seconds)));
}
