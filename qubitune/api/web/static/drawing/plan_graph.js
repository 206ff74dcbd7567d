// A plan's nodes, with the way that one qubit took through them. Recovery nodes stand below.

import { h } from "../common/dom.js";
import { STATES } from "../common/format.js";

const NODE = { height: 46, gap: 30, rowPitch: 78, top: 26, characterWidth: 6.9 };

export function planGraph(plan) {
  const rows = [
    plan.straight.map((id) => plan.nodes.find((node) => node.id === id)),
    plan.nodes.filter((node) => !plan.straight.includes(node.id)),
  ];
  const longest = Math.max(16, ...plan.nodes.flatMap(({ id, task }) => [Math.min(id.length, 32) + 4, task.length]));
  const width = Math.round(longest * NODE.characterWidth) + 16;
  const boxes = new Map(rows.flatMap((nodes, row) => nodes.map((node, column) =>
    [node.id, { ...node, row, column, x: 2 + column * (width + NODE.gap), y: NODE.top + row * NODE.rowPitch }])));
  const walked = plan.path.map(({ node }) => node);
  if (!plan.ending && plan.at) walked.push(plan.at);
  const edges = new Map();
  const connect = (kind, ids) => ids.slice(1).forEach((to, index) => {
    const [a, b] = [boxes.get(ids[index]), boxes.get(to)];
    if (a && b) edges.set(JSON.stringify([a.id, b.id]), h(`path.${kind}`, { d: edgePath(a, b, width) }));
  });
  connect("planned", plan.straight);
  connect("walked", walked);
  const box = (node) => {
    const visits = plan.path.filter((visit) => visit.node === node.id).map(({ transition }) => transition === "pass");
    const here = !plan.ending && plan.at === node.id;
    const state = here ? plan.state : !visits.length ? "idle" : visits.at(-1) ? "passed" : "stopped";
    const marks = visits.slice(-6).map((passed) => (passed ? "✓" : "✕")).join("") + (here ? STATES[plan.state].glyph : "");
    return h(`g.node.${state}`, { transform: `translate(${node.x} ${node.y})` },
      h("rect", { width, height: NODE.height, rx: 6 }),
      h("text.name", { x: 8, y: 19 }, `${marks} ${node.id.slice(0, 32)}`),
      h("text", { x: 8, y: 36 }, node.task));
  };
  const size = [Math.max(rows[0].length, rows[1].length + 1) * (width + NODE.gap), NODE.top + NODE.height + 4 + (rows[1].length ? NODE.rowPitch : 0)];
  return h("div.scrolls", null, h("svg.graph", {
    viewBox: `0 0 ${size.join(" ")}`, css: `max-width:${size[0]}px;min-width:${0.8 * size[0]}px`,
    role: "img", "aria-label": `The path so far: ${walked.join(", ") || "none"}`,
  }, [...edges.values()], [...boxes.values()].map(box),
  rows[1].length > 0 && h("text", { x: rows[1].length * (width + NODE.gap) - 16, y: NODE.top + NODE.rowPitch + 27 }, "for recovery")));
}

function edgePath(a, b, width) {
  const [fromX, toX] = [a.x + width / 2, b.x + width / 2];
  const head = (x, y, down) => `M${x - 4} ${y - 7 * down}l4 ${7 * down}l4 ${-7 * down}`;
  if (a.row !== b.row) {
    const down = Math.sign(b.row - a.row);
    const [fromY, toY] = down > 0 ? [a.y + NODE.height, b.y] : [a.y, b.y + NODE.height];
    const [start, end] = [fromX - 12 * down, toX - 12 * down];
    return `M${start} ${fromY}C${start} ${toY} ${end} ${fromY} ${end} ${toY}${head(end, toY, down)}`;
  }
  if (b.column === a.column + 1) return `M${a.x + width} ${a.y + NODE.height / 2}H${b.x}m-7 -4l7 4l-7 4`;
  const [start, end] = [fromX + 52, toX + 28];
  return `M${start} ${a.y}C${start} ${a.y - 32} ${end} ${a.y - 32} ${end} ${b.y}${head(end, b.y, 1)}`;
}
