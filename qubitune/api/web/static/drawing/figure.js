// Draws the panels of a figure as SVG. The server has chosen their units, ranges and residuals.

import { choose, chosen } from "../common/app.js";
import { h } from "../common/dom.js";
import { decimalsFor } from "../common/format.js";

const PANEL_COLOURS = 6;
const CELL_RAMPS = {
  plain: [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]],
  diverging: [[5, 48, 97], [107, 172, 209], [247, 247, 247], [229, 131, 104], [103, 0, 31]],
};
const CELL_SHADES = 48;
const GLYPHS = {
  points: ["●", "h0"], dots: ["●", "h0"], left_out: ["✕", "m-4 -4l8 8m0 -8l-8 8"], fit_points: ["–", "m-4 0h8"],
  star: ["☆", "m0 -8l2 6h6l-5 4l2 6l-5 -4l-5 4l2 -6l-5 -4h6z"], rings: ["○", "m-2 0a2 2 0 0 0 4 0a2 2 0 0 0 -4 0"], curve: ["─"], guide: ["┄"],
};

// Maps `low` to `high` onto `from` to `to`, with round ticks.
export function placedAxis({ low, high, log, names }, from, to, ticksWanted = 5) {
  const warp = log ? Math.log10 : (value) => value;
  const at = (value) => Number((from + ((warp(value) - warp(low)) / (warp(high) - warp(low))) * (to - from)).toFixed(1));
  if (names?.length) return { at, ticks: [...names.keys()], text: (place) => names[place] };
  if (log && high > 8 * low) {
    const first = Math.floor(warp(low));
    const decades = Array.from({ length: Math.ceil(warp(high)) - first + 1 }, (_, index) => first + index);
    const ticks = decades.flatMap((power) => (high > 100 * low ? [1] : [1, 2, 5]).map((step) => Number(`${step}e${power}`)));
    return { at, ticks: ticks.filter((tick) => tick >= low && tick <= high), text: (value) => (low < 1e-3 ? value.toExponential(0) : String(value)) };
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / ticksWanted));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= ticksWanted);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  return { at, ticks, text: (value) => (log && low < 1e-3 ? Number(value.toPrecision(6)).toExponential() : value.toFixed(decimalsFor(step, 1))) };
}

export function plotFrame(y, { left, right, top, bottom }) {
  return [
    h("path.grid", { d: y.ticks.map((tick) => `M${left} ${y.at(tick)}H${right}`).join("") }),
    h("rect.frame", { x: left, y: top, width: right - left, height: bottom - top }),
    y.ticks.map((tick) => h("text.end", { x: left - 5, y: y.at(tick) + 4 }, y.text(tick))),
  ];
}

export function acrossAxis(x, { left, right }, floor, label) {
  return [
    h("path.frame", { d: x.ticks.map((tick) => `M${x.at(tick)} ${floor}v4`).join("") }),
    x.ticks.map((tick) => h("text.middle", { x: x.at(tick), y: floor + 16 }, x.text(tick))),
    h("text.middle", { x: (left + right) / 2, y: floor + 33 }, label),
  ];
}

export const upright = (x, { top, bottom }, text) => h("text.middle", { transform: `translate(${x} ${(top + bottom) / 2}) rotate(-90)` }, text);
const inkOf = ({ colour }) => (colour == null ? "neutral" : `ink${colour % PANEL_COLOURS}`);

function layerMarks(layer, x, y, low) {
  const [first, last] = layer.x;
  const across = (index) => (layer.x.length < layer.y.length ? first + ((last - first) * index) / (layer.y.length - 1) : layer.x[index]);
  const places = layer.y.map((height, index) => `${x.at(across(index))} ${y.at(height)}`);
  const [, glyph] = GLYPHS[layer.style];
  const bars = layer.error?.map((error, index) => `M${x.at(layer.x[index])} ${y.at(Math.max(layer.y[index] - error, low))}V${y.at(layer.y[index] + error)}`);
  return h(`g.layer.${inkOf(layer)}`, null, bars && h("path.errors", { d: bars.join("") }),
    h(`path.${layer.style}`, { d: glyph ? places.map((place) => `M${place}${glyph}`).join("") : `M${places.join("L")}` }));
}

function cellShade(shade, diverging) {
  const stops = CELL_RAMPS[diverging ? "diverging" : "plain"];
  const place = (shade / CELL_SHADES) * (stops.length - 1);
  const [below, above] = [stops[Math.floor(place)], stops[Math.ceil(place)]];
  return `fill: rgb(${below.map((part, index) => Math.round(part + (above[index] - part) * (place % 1)))})`;
}

// One path for each shade, which holds its cells and its step of the colour bar.
function cellMarks({ x_edges: xs, y_edges: ys, values, scale, diverging }, x, y, box) {
  const shadeOf = placedAxis(scale, 0, CELL_SHADES).at;
  const step = (box.bottom - box.top) / (CELL_SHADES + 1);
  const paths = Array.from({ length: CELL_SHADES + 1 }, (_, shade) => `M${box.right + 8} ${box.bottom - shade * step}h10v${-step}h-10z`);
  values.forEach((row, j) => row.forEach((value, i) => {
    if (value == null) return;
    const shade = Math.min(Math.max(Math.round(shadeOf(value)) || 0, 0), CELL_SHADES);
    paths[shade] += `M${x.at(xs[i])} ${y.at(ys[j])}H${x.at(xs[i + 1])}V${y.at(ys[j + 1])}H${x.at(xs[i])}z`;
  }));
  const bar = placedAxis(scale, box.bottom, box.top);
  return [
    h("g.cells", null, paths.map((d, shade) => h("path", { d, css: cellShade(shade, diverging) }))),
    bar.ticks.map((tick) => h("text", { x: box.right + 21, y: bar.at(tick) + 4 }, bar.text(tick))),
    upright(box.right + 70, box, scale.label),
  ];
}

function panelPlot({ title, x: across, y: up, layers = [], cells, residuals, square }, width, height) {
  const strip = residuals && { top: 0.74 * (height - 38), bottom: height - 38 };
  const box = { left: 58, right: width - (cells ? 76 : 12), top: 8, bottom: strip ? strip.top - 8 : height - 38 };
  if (square) {
    const side = Math.min(box.right - box.left, box.bottom - box.top);
    Object.assign(box, { right: box.left + side, bottom: box.top + side });
  }
  const floor = (strip ?? box).bottom;
  const x = placedAxis(across, box.left, box.right, Math.max(4, (box.right - box.left) / 65));
  const y = placedAxis(up, box.bottom, box.top, Math.max(5, height / 60));
  const off = strip && placedAxis(residuals.y, strip.bottom, strip.top, 4);
  return h("svg.plot", { viewBox: `0 0 ${width} ${floor + 38}`, role: "img", "aria-label": `${title}: ${up.label} against ${across.label}` },
    plotFrame(y, box), upright(12, box, up.label), cells && cellMarks(cells, x, y, box), layers.map((layer) => layerMarks(layer, x, y, up.low)),
    strip && [
      h("rect.band", { x: box.left, width: box.right - box.left, y: off.at(2), height: off.at(-2) - off.at(2) }),
      plotFrame(off, { ...box, ...strip }), h("g.small", null, upright(24, strip, residuals.y.label)),
      residuals.layers.map((layer) => layerMarks(layer, x, off)),
    ],
    acrossAxis(x, box, floor, across.label));
}

export function panelFigure(key, panel) {
  const named = new Map((panel.layers ?? []).filter(({ label }) => label).map((layer) => [layer.label, layer]));
  const legend = [...named].map(([label, layer]) => h("span.key", null, h(`span.${inkOf(layer)}`, null, GLYPHS[layer.style][0]), ` ${label}`));
  return enlargeable(key, panel.title, [panel.title, " ", legend], (width = 400, height = 300) => panelPlot(panel, width, height));
}

addEventListener("hashchange", () => chosen("enlarged", null) && choose("enlarged", null));

// `plot` draws at a width and height, or at its usual size. Enlarged, it fills the window; on an
// upright phone it lies on its side, where it has twice the length.
export function enlargeable(key, name, caption, plot, ...below) {
  const isLarge = chosen("enlarged", null) === key;
  const toggle = (event) => {
    event.currentTarget.closest("figure").querySelector("button").focus({ preventScroll: true });
    choose("enlarged", isLarge ? null : key);
  };
  const onkeydown = (event) => {
    if (event.key === "Tab") event.preventDefault();
    if (event.key === "Escape") toggle(event);
  };
  const isTurned = innerWidth < 600 && innerHeight > innerWidth;
  const [width, height] = isTurned ? [innerHeight, innerWidth] : [innerWidth, innerHeight];
  const zoom = Math.max(1, width / 900);
  return h("div", null, h(isLarge ? `figure.enlarged${isTurned ? ".turned" : ""}` : "figure",
    isLarge ? { role: "dialog", "aria-modal": "true", "aria-label": name, onkeydown } : null,
    h("figcaption", null, h("span", null, caption),
      h("button.quiet", { onclick: toggle, "aria-label": `${isLarge ? "Close" : "Enlarge"} ${name}` }, isLarge ? "Close" : "Enlarge")),
    h("div.canvas", { onclick: toggle }, isLarge ? plot((width - 32) / zoom, (height - 64) / zoom) : plot())), below);
}
