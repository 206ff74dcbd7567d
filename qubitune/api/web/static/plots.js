// Plots as SVG: a measurement's traces, and a parameter over time.

import { h } from "./dom.js";
import { ORIGINS, decimalsFor, moment, withError } from "./format.js";

const PLOT = { width: 420, left: 58, right: 404 };
const CIRCLE = "m-4 0a4 4 0 0 0 8 0a4 4 0 0 0 -8 0";
const POINTS = { measured: CIRCLE, imported: CIRCLE, manual: "m-4 -4h8v8h-8z", suspect: "m-5 -5l10 10m0 -10l-10 10" };

// Maps the numbers' range, with a margin, onto `from` to `to`.
export function axisOver(numbers, from, to, ticksWanted = 5, margin = 0.05) {
  const finite = numbers.filter(Number.isFinite);
  let low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  let high = finite.reduce((a, b) => Math.max(a, b), low);
  const room = (high - low) * margin || (high > low ? 0 : Math.abs(low) * 0.01 || 1);
  [low, high] = [low - room, high + room];
  const power = 10 ** Math.floor(Math.log10((high - low) / ticksWanted));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= ticksWanted);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  return {
    ticks,
    at: (value) => Number((from + ((value - low) / (high - low)) * (to - from)).toFixed(1)),
    text: (value) => value.toFixed(decimalsFor(step, 1)),
  };
}

function panel(y, top, bottom, left = PLOT.left) {
  return [
    h("path.grid", { d: y.ticks.map((tick) => `M${left} ${y.at(tick)}H${PLOT.right}`).join("") }),
    h("rect.frame", { x: left, y: top, width: PLOT.right - left, height: bottom - top }),
    y.ticks.map((tick) => h("text.end", { x: left - 5, y: y.at(tick) + 4 }, y.text(tick))),
  ];
}

const dots = (points) => h("path.dots", { d: points.map((point) => `M${point}h0`).join("") });
const polyline = (selector, points) => points.length > 1 && h(selector, { d: `M${points.join("L")}` });

export function tracePlot(trace) {
  const order = [...trace.x.keys()].filter((index) => trace.x[index] != null).sort((a, b) => trace.x[a] - trace.x[b]);
  const residuals = trace.fit?.map((fit, index) => (fit == null || trace.y[index] == null ? null : trace.y[index] - fit));
  const largest = (residuals ?? []).reduce((most, each) => Math.max(most, Math.abs(each)), 0);
  const bottom = residuals ? 222 : 160;
  const x = axisOver(trace.x, PLOT.left, PLOT.right, 5, 0.02);
  const y = axisOver([...trace.y, ...(trace.fit ?? [])], 160, 6);
  const mark = Number((0.7 * largest).toPrecision(1));
  const off = { ...axisOver([-largest, largest], bottom, 168, 3, 0.1), ticks: [-mark, 0, mark], text: String };
  const points = (values, axis) =>
    order.filter((index) => values[index] != null).map((index) => [x.at(trace.x[index]), axis.at(values[index])]);
  const label = `${trace.label} against ${trace.x_label}`;
  return h("figure", null,
    h("figcaption", null, trace.label, " ", h("span.muted", null, residuals ? "● data, ─ fit, residuals below" : "● data, no fit")),
    h("svg.plot", { viewBox: `0 0 ${PLOT.width} ${bottom + 36}`, role: "img", "aria-label": label },
      panel(y, 6, 160),
      residuals && [polyline("path.fit", points(trace.fit, y)), panel(off, 168, bottom), dots(points(residuals, off))],
      dots(points(trace.y, y)),
      h("path.frame", { d: x.ticks.map((tick) => `M${x.at(tick)} ${bottom}v4`).join("") }),
      x.ticks.map((tick) => h("text.middle", { x: x.at(tick), y: bottom + 16 }, x.text(tick))),
      h("text.middle", { x: (PLOT.left + PLOT.right) / 2, y: bottom + 32 }, trace.x_label)));
}

// Each point is [time, value, error, doubt, origin, whether a revert put it back].
export function historyPlot(label, points) {
  const left = 78;
  const times = points.map(([time]) => Date.parse(time));
  const x = axisOver(times, left, PLOT.right);
  const y = axisOver(points.flatMap(([, value, error]) => [value - error, value + error]), 110, 6, 4, 0.12);
  const placed = points.map(([, value], index) => [x.at(times[index]), y.at(value)]);
  const bars = points.map(([, value, error], index) => `M${placed[index][0]} ${y.at(value - error)}V${y.at(value + error)}`);
  return h("svg.plot", { viewBox: `0 0 ${PLOT.width} 132`, role: "img", "aria-label": `${label} over time` },
    panel(y, 6, 110, left), polyline("path.trend", placed), h("path.bars", { d: bars.join("") }),
    points.map(([time, value, error, doubt, origin, reverted], index) =>
      h(`path.point.${doubt ? "suspect" : origin}${reverted ? ".reverted" : ""}`, { d: `M${placed[index]}${POINTS[doubt ? "suspect" : origin]}` },
        h("title", null, `${withError(value, error)}, ${ORIGINS[origin] ?? origin}${reverted ? " and put back" : ""}, ${moment(time)}`))),
    h("text", { x: left, y: 126 }, moment(times[0])),
    points.length > 1 && h("text.end", { x: PLOT.right, y: 126 }, moment(times.at(-1))));
}
