// A parameter over time, as SVG.

import { h } from "../common/dom.js";
import { placedAxis, plotFrame, upright } from "./figure.js";
import { ORIGINS, againstErrors, gateError, isGateFidelity, moment, withError } from "../common/format.js";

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

// Each point is [time, value, error, doubt, origin, whether a revert put it back]. The first has no step.
export const stepsOf = (points) =>
  points.map(([, value, error], index) => index > 0 && againstErrors(value - points[index - 1][1], error, points[index - 1][2]));

export function logAxisOver(ends, { top, bottom }) {
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  return placedAxis({ low: low / 2, high: Math.max(high * 2, low * 5), log: true }, bottom, top);
}

export function historyPlot(name, label, points, width = 420, height = 132) {
  const box = { left: 78, right: width - 16, top: 6, bottom: height - 22 };
  const asErrors = isGateFidelity(name);
  const heights = points.map(([, value, error]) => {
    const middle = asErrors ? gateError(value) : value;
    return [middle, Math.max(middle - error, asErrors ? middle / 10 : -Infinity), middle + error];
  });
  const times = points.map(([time]) => Date.parse(time));
  const x = axisOver(times, box.left, box.right);
  const y = asErrors ? logAxisOver(heights.flat(), box) : axisOver(heights.flat(), box.bottom, box.top, Math.max(4, height / 60), 0.12);
  const placed = heights.map(([middle], index) => [x.at(times[index]), y.at(middle)]);
  const bars = heights.map(([, low, high], index) => `M${placed[index][0]} ${y.at(low)}V${y.at(high)}`);
  const steps = stepsOf(points);
  const joins = (exceeding) => steps.map((step, index) => (index && Boolean(step?.exceeds) === exceeding ? `M${placed[index - 1]}L${placed[index]}` : "")).join("");
  return h("svg.plot", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${label} over time` },
    plotFrame(y, box), asErrors && upright(16, box, "gate error"),
    h("path.trend", { d: joins(false) }), h("path.trend.exceeds", { d: joins(true) }), h("path.bars", { d: bars.join("") }),
    points.map(([time, value, error, doubt, origin, reverted], index) =>
      h(`path.point.${doubt ? "suspect" : origin}${reverted ? ".reverted" : ""}`, { d: `M${placed[index]}${POINTS[doubt ? "suspect" : origin]}` },
        h("title", null, `${withError(value, error)}, ${ORIGINS[origin] ?? origin}${reverted ? " and put back" : ""}, ${moment(time)}`,
          steps[index] && `; changed ${steps[index].text}`))),
    h("text", { x: box.left, y: height - 6 }, moment(times[0])),
    points.length > 1 && h("text.end", { x: box.right, y: height - 6 }, moment(times.at(-1))));
}
