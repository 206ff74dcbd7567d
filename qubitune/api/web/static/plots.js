// A parameter over time, as SVG.

import { h } from "./dom.js";
import { placedAxis, plotFrame } from "./figure.js";
import { ORIGINS, moment, withError } from "./format.js";

const PLOT = { width: 420, left: 58, right: 404 };
const CIRCLE = "m-4 0a4 4 0 0 0 8 0a4 4 0 0 0 -8 0";
const POINTS = { measured: CIRCLE, imported: CIRCLE, manual: "m-4 -4h8v8h-8z", suspect: "m-5 -5l10 10m0 -10l-10 10" };

// Maps the numbers' range, with a margin, onto `from` to `to`.
export function axisOver(numbers, from, to, ticksWanted = 5, margin = 0.05) {
  const finite = numbers.filter(Number.isFinite);
  let low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  let high = finite.reduce((a, b) => Math.max(a, b), low);
  const room = (high - low) * margin || (high > low ? 0 : Math.abs(low) * 0.01 || 1);
  return placedAxis({ low: low - room, high: high + room }, from, to, ticksWanted);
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
    plotFrame(y, { left, right: PLOT.right, top: 6, bottom: 110 }), h("path.trend", { d: `M${placed.join("L")}` }), h("path.bars", { d: bars.join("") }),
    points.map(([time, value, error, doubt, origin, reverted], index) =>
      h(`path.point.${doubt ? "suspect" : origin}${reverted ? ".reverted" : ""}`, { d: `M${placed[index]}${POINTS[doubt ? "suspect" : origin]}` },
        h("title", null, `${withError(value, error)}, ${ORIGINS[origin] ?? origin}${reverted ? " and put back" : ""}, ${moment(time)}`))),
    h("text", { x: left, y: 126 }, moment(times[0])),
    points.length > 1 && h("text.end", { x: PLOT.right, y: 126 }, moment(times.at(-1))));
}
