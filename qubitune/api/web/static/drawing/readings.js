// A target's values over days: the watch's readings, the stored value, and the spec.

import { choose, chosen, link, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { acrossAxis, enlargeable, plotFrame, upright } from "./figure.js";
import { count, gateError, isGateFidelity, labelled, plural, rounded } from "../common/format.js";
import { axisOver, logAxisOver } from "./plots.js";
import { timeAxis, watchMoment } from "../watch/watch_clock.js";
import { ifSimulated, picker } from "../common/widgets.js";

const SPANS = [["6", "6 hours"], ["24", "1 day"], ["72", "3 days"], ["168", "1 week"], ["744", "1 month"]];
const PLOT_NAMES = { drag_hpi_amplitude: "DRAG π/2 amplitude", drag_pi_amplitude: "DRAG π amplitude" };
const READING_KEYS = [["ink0", "●", "probe"], ["neutral", "○", "full measurement"], ["neutral", "─", "stored"],
  ["ink1", "▼", "commit by the watch"], ["neutral", "▽", "by another"], ["in-spec", "■", "in spec"], ["refused", "✕", "no reading"]];

export function readingsCard(id) {
  const [hours, untilS] = [chosen("span", "72"), chosen("until", null)];
  const query = new URLSearchParams({ hours, ...(untilS != null && { until_s: untilS }) });
  const mover = (text, enabled, toS) => h("button", { disabled: !enabled, onclick: () => choose("until", toS) }, text);
  return h("section.card", { id: "readings" }, h("h2", null, `Values over days${ifSimulated()}`),
    withView(`qubits/${encodeURIComponent(id)}/readings?${query}`, (view) => (!view.series ? h("p.muted", null, "The watch has not measured it yet.") : [
      h("div.row", null, picker("Span", "span", SPANS, hours),
        mover("← Earlier", view.has_earlier, view.start_s), mover("Later →", view.has_later, 2 * view.end_s - view.start_s), mover("Latest", untilS != null, null),
        h("span.muted", null, `${watchMoment(view.start_s)} to ${watchMoment(view.end_s)}`)),
      h("p", null, READING_KEYS.map(([ink, glyph, word]) => h("span.key", null, h(`span.${ink}`, null, glyph), ` ${word}`))),
      h("div.plots", null, view.series.map((series) => readingsFigure(series, view))),
      view.series.some(({ points, read }) => points.length < read) && h("p.muted", null, "Where probes crowd, only the outermost are drawn."),
      view.last_failed && h("p", null, h("a", { href: resultLink(view.last_failed) }, "The last look that gave no reading")),
    ])));
}

export const resultLink = (resultId) => link(`result/${encodeURIComponent(resultId)}`, null);

// A frequency moves by kHz, and a gate fidelity in its fourth digit.
function scaleOf({ name, unit, stored }) {
  if (unit === "GHz") return { of: (value) => 1e6 * (value - stored), label: `kHz from ${stored.toFixed(6)}` };
  return isGateFidelity(name) ? { of: gateError, label: "gate error", log: true } : { of: Number };
}

function readingsFigure(series, view) {
  const { name, unit, stored, read, points } = series;
  const label = PLOT_NAMES[name] ?? labelled(name, unit);
  const shown = points.length < read ? `${count(points.length)} of ${plural(read, "reading")}` : plural(read, "reading");
  const caption = [label, " ", h("strong", null, unit === "GHz" ? stored.toFixed(6) : rounded(stored, 5)), " ", h("span.key", null, shown)];
  return enlargeable(`readings/${name}`, `${label} over days`, caption, (width = 400, height = 210) => readingsPlot(series, view, label, width, height));
}

// A point is [time, value, error, stored value, whether a probe read it]. A level of the stored value
// is [time, value, who committed it, result, lowest in spec, highest in spec].
function readingsPlot(series, view, label, width, height) {
  const { points, levels } = series;
  const box = { left: 64, right: width - 16, top: 12, bottom: height - 38 };
  const scale = scaleOf(series);
  const endsOf = ([, value, error]) => [value - error, value + error].map((end) => (scale.log ? Math.max(scale.of(end), scale.of(value) / 10) : scale.of(end)));
  const heights = [...points.flatMap(endsOf), ...levels.flatMap(([, value, , , low, high]) => [value, low, high].filter((each) => each != null).map(scale.of))];
  const x = timeAxis(view.start_s, view.end_s, box.left, box.right);
  const y = scale.log ? logAxisOver(heights, box) : axisOver(heights, box.bottom, box.top, Math.max(5, height / 60), 0.08);
  const up = (value) => y.at(scale.of(value));
  const spans = levels.map(([atS], index) => [x.at(atS), index + 1 < levels.length ? x.at(levels[index + 1][0]) : box.right]);
  const band = levels.map(([, , , , low, high], index) => {
    const [from, to] = spans[index];
    return low == null ? "" : `M${from} ${up(low)}H${to}V${high != null ? up(high) : scale.log ? box.bottom : box.top}H${from}z`;
  });
  const marks = (isProbe, glyph) => points.filter((point) => point[4] === isProbe).map(([atS, value]) => `M${x.at(atS)} ${up(value)}${glyph}`).join("");
  const opening = (resultId) => resultId && ((event) => {
    event.stopPropagation();
    location.hash = resultLink(resultId);
  });
  return h("svg.plot", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${label} against ${x.label}` },
    h("path.allowed", { d: band.join("") }), plotFrame(y, box), scale.label && upright(12, box, scale.label),
    h("g.layer.ink0", null,
      h("path.errors.faint", { d: points.map((point) => `M${x.at(point[0])} ${endsOf(point).map(y.at).join("V")}`).join("") }),
      h("path.dots", { d: marks(true, "h0") })),
    h("g.layer.neutral", null,
      h("path.stored", { d: levels.map(([, value], index) => `${index ? "V" : `M${spans[0][0]} `}${up(value)}H${spans[index][1]}`).join("") }),
      h("path.rings", { d: marks(false, "m-2.5 0a2.5 2.5 0 0 0 5 0a2.5 2.5 0 0 0 -5 0") })),
    levels.slice(1).map(([atS, value, by, resultId]) =>
      h(`path.commit.${by}`, { d: `M${x.at(atS)} ${box.top}l-3.5 -8h7z`, onclick: opening(resultId) },
        h("title", null, `${rounded(value, 8)}, ${by === "watch" ? "committed by the watch" : "stored by another, and first seen"}, ${watchMoment(atS)}`))),
    series.failed.map(([atS, task, resultId]) =>
      h("path.unread", { d: `M${x.at(atS)} ${box.bottom - 6}m-3 -3l6 6m0 -6l-6 6`, onclick: opening(resultId) },
        h("title", null, `${task} gave no reading, ${watchMoment(atS)}`))),
    acrossAxis(x, box, box.bottom, x.label));
}
