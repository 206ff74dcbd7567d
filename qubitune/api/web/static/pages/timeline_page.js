// Every hardware job of a campaign, in a lane for each MUX.

import { chosen, inScope, link, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { count, duration, isCoupling, pageOf, plural, targetLabel } from "../common/format.js";
import { axisOver } from "../drawing/plots.js";
import { campaignCard, ifSimulated, picker, table } from "../common/widgets.js";

const LANES = { left: 70, top: 24, widest: 1230, margins: 40, spareHeight: 620 };
const BY_NAME = new Intl.Collator("en", { numeric: true });

export const timelinePage = {
  title: "Timeline",
  draw: () => withView(inScope("timeline"), (view) => [
    h("h1", null, `Hardware jobs${ifSimulated()}`),
    view.campaign ? campaignCard(view.campaign) : h("p", null, "No campaign has run on this chip."),
    view.lanes?.length > 0 && [laneChart(view), timeByTask(view)],
  ]),
};

function laneChart({ lanes, tasks }) {
  const zoom = Number(chosen("zoom", "1"));
  const marked = tasks.indexOf(chosen("marked task"));
  const pitch = Math.min(44, Math.max(zoom > 1 ? 14 : 3, Math.floor(LANES.spareHeight / lanes.length)));
  const shownWidth = Math.min(LANES.widest, innerWidth - LANES.margins);
  const [width, height] = [shownWidth * zoom, LANES.top + pitch * lanes.length];
  const endMs = lanes.reduce((last, { jobs }) => jobs.reduce((most, job) => Math.max(most, job[4]), last), 1);
  const x = axisOver([0, endMs / 1e3], LANES.left, width - 20, Math.max(3, width / 120), 0);
  const perMs = (width - 20 - LANES.left) / endMs;
  const top = (lane) => LANES.top + lane * pitch;
  // One path for each kind of job: an element for each of 50,000 jobs would take seconds.
  const paths = { even: [], odd: [], "even.paired": [], "odd.paired": [], marked: [], failed: [] };
  const names = [];
  const room = pitch >= 28 ? 12 : 0;
  const margin = Math.max(0.3, (pitch - room) * 0.15);
  const slots = lanes.map(({ jobs }) => slotsOf(jobs));
  slots.forEach((own, lane) => turnsOf(own).forEach((turn, index) => {
    const [[first], [last], label] = [turn[0], turn.at(-1), labelOf(turn[0])];
    const busyMs = turn.reduce((sum, [job]) => sum + job[4] - job[3], 0);
    const centre = LANES.left + ((first[3] + last[4]) / 2) * perMs;
    const fills = busyMs * perMs > Math.max(26, 7.5 * label.length) && busyMs > 0.6 * (last[4] - first[3]);
    if (room && fills) names.push(h("text.middle", { x: centre, y: top(lane) + 11 }, label));
    turn.forEach((slot) => slot.forEach(([id, task, failed, start, end], row) => {
      const kind = failed ? "failed" : task === marked ? "marked" : ((index + row) % 2 ? "odd" : "even") + (isCoupling(id) ? ".paired" : "");
      const inset = failed && slot.length === 1 ? 0 : margin;
      const share = (pitch - room - 2 * inset) / slot.length;
      const [fromX, fromY, length, thickness] = [
        LANES.left + start * perMs, top(lane) + room + inset + row * share, Math.max((end - start) * perMs - 0.4, 0.6), share,
      ].map((number) => Math.round(10 * number) / 10);
      paths[kind].push(`M${fromX} ${fromY}h${length}v${thickness}h-${length}z`);
    }));
  }));
  const jobAt = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const scale = width / box.width;
    const ms = ((event.clientX - box.left) * scale - LANES.left) / perMs;
    const y = (event.clientY - box.top) * scale;
    const lane = Math.floor((y - LANES.top) / pitch);
    const slot = slots[lane]?.find(([job]) => job[3] <= ms && ms <= job[4] + 1 / perMs);
    const depth = (y - top(lane) - room - margin) / (pitch - room - 2 * margin);
    return slot?.[Math.min(Math.max(Math.floor(depth * slot.length), 0), slot.length - 1)];
  };
  const onpointermove = (event) => {
    const [qubit, task, failed, start, end] = jobAt(event) ?? [];
    if (!qubit) return;
    document.getElementById("pointed").textContent =
      `${targetLabel(qubit)}, ${tasks[task]}, ${start / 1e3} to ${end / 1e3} s${failed ? ", in a measurement that failed" : ""}`;
  };
  const onclick = (event) => {
    if (jobAt(event)) location.hash = link(pageOf(jobAt(event)[0]));
  };
  const labelEvery = 2 ** Math.ceil(Math.log2(Math.max(1, 14 / pitch)));
  const allJobs = jobsOnce(lanes);
  const jobCount = plural(allJobs.length, "job");
  return h("section.card", null,
    h("div.row.legend", null,
      picker("Zoom", "zoom", ["1", "4", "16"].map((each) => [each, `${each}×`]), String(zoom)),
      picker("Mark", "marked task", [["", "no task"], ...tasks.map((task) => [task, task])], tasks[marked] ?? ""),
      h("span", null, h("i.swatch.even"), h("i.swatch.odd"), " a job; the shade changes with the qubit, and joined jobs are stacked"),
      allJobs.some(([id]) => isCoupling(id)) && h("span", null, h("i.swatch.even.paired"), h("i.swatch.odd.paired"), " of a coupling"),
      marked >= 0 && h("span", null, h("i.swatch.marked"), ` ${tasks[marked]}`),
      h("span", null, h("i.swatch.failed"), " in a measurement that failed")),
    h("p.muted", { id: "pointed" }, `${jobCount}. Point at one to name it, or click to open its page.`),
    h("div.scrolls", { tabindex: 0 }, h("svg.lanes", {
      viewBox: `0 0 ${width} ${height}`, css: `width:${100 * zoom}%`, role: "img",
      "aria-label": `${jobCount} on ${lanes.length} MUXes. The table below sums them up.`, onpointermove, onclick,
    },
    h("path.grid", { d: x.ticks.map((tick) => `M${x.at(tick)} ${LANES.top - 4}V${height}`).join("") }),
    x.ticks.map((tick) => h("text.middle", { x: x.at(tick), y: 14 }, `${x.text(tick)} s`)),
    lanes.map(({ mux }, lane) => lane % labelEvery === 0 &&
      h("text.end", { x: LANES.left - 8, y: top(lane) + (pitch + room) / 2 + 4 }, `MUX ${mux}`)),
    names, Object.entries(paths).map(([kind, parts]) => h(`path.${kind}`, { d: parts.join("") })))));
}

// A coupling between two MUXes is in both lanes.
function jobsOnce(lanes) {
  const firstLane = new Map();
  return lanes.flatMap(({ jobs }, lane) => jobs.filter(([id]) => {
    if (!firstLane.has(id)) firstLane.set(id, lane);
    return firstLane.get(id) === lane;
  }));
}

// The jobs of a lane that played together, in order of time.
function slotsOf(jobs) {
  const sorted = jobs.toSorted((a, b) => a[3] - b[3] || a[4] - b[4] || BY_NAME.compare(a[0], b[0]));
  return runsOf(sorted, (job) => `${job[3]} ${job[4]}`);
}

const labelOf = (slot) => slot.map(([id]) => targetLabel(id)).join(" ");

// Stretches in which the same qubits played.
const turnsOf = (slots) => runsOf(slots, labelOf);

function runsOf(items, keyOf) {
  const runs = [];
  for (const item of items) {
    if (runs.length && keyOf(runs.at(-1)[0]) === keyOf(item)) runs.at(-1).push(item);
    else runs.push([item]);
  }
  return runs;
}

function timeByTask({ lanes, tasks }) {
  const rows = tasks.map((task) => ({ task, jobs: 0, failed: 0, ms: 0 }));
  const sharers = new Map(lanes.flatMap(({ jobs }) => slotsOf(jobs).flatMap((slot) => slot.map((job) => [job, slot.length]))));
  for (const job of jobsOnce(lanes)) {
    const [, task, failed, start, end] = job;
    rows[task].jobs += 1;
    rows[task].failed += failed;
    rows[task].ms += (end - start) / sharers.get(job);
  }
  const totalMs = rows.reduce((sum, { ms }) => sum + ms, 0) || 1;
  const number = (title, key, text) => ({ title, numeric: true, order: (row) => row[key], cell: (row) => text(row[key]) });
  return h("section.card", null, h("h2", null, `Hardware time by task, summed over all MUXes${ifSimulated()}`),
    table("tasks", [
      { title: "Task", cell: ({ task }) => task, order: ({ task }) => task },
      number("Jobs", "jobs", count),
      number("In failed measurements", "failed", count),
      number("Time", "ms", (ms) => duration(ms / 1e3)),
      number("Share", "ms", (ms) => `${((100 * ms) / totalMs).toFixed(0)} %`),
    ], rows, { initialOrder: [3, -1] }));
}
