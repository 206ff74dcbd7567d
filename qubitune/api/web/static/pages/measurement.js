// One measurement: its data and fit, what the gates said, how it was judged, and what came next.

import { app, choose, chosen, withView } from "../common/app.js";
import { h } from "../common/dom.js";
import { panelFigure } from "../drawing/figure.js";
import { duration, moment, plural, rounded, spaced, unitText, withError } from "../common/format.js";
import { facts, firstOf, ifSimulated, stateTag, table } from "../common/widgets.js";

const DESTINATIONS = new Map([["$default", "go on"], ["$complete", "commit and end"], ["$escalate", "stop and ask a person"]]);

export function measurementBlock(measurement, traces, openAtFirst) {
  const { action_id: id, result, visit, state, status } = measurement;
  const open = chosen(`open/${id}`, openAtFirst);
  const gated = state === "stopped" && result?.status === "SUCCESS";
  const overruled = result?.status === "SUCCESS" && (measurement.rejection ?? (measurement.veto && `was vetoed by ${measurement.veto}`));
  const onclick = (event) => {
    event.preventDefault();
    choose(`open/${id}`, !open);
  };
  return h("details.measurement", { id, open },
    h("summary", { onclick },
      h("strong", null, measurement.task), h("span", null, stateTag(state, gated ? "not accepted" : status), overruled && [" ", stateTag("stopped", "rejected by a person")]),
      h("span.muted", null, (overruled ? `It ${overruled}` : gated ? visit?.reason : result?.reason) ?? measurement.error ?? measurement.veto ?? measurement.reason)),
    open && h("div", null, result?.traces && traceGrid(measurement, traces),
      measurement.candidates.length > 0 && gateTable(measurement), measurementFacts(measurement),
      h("div", null, evaluationsOf(measurement).map((each) => evaluationBlock(measurement, each))),
      h("div", null, measurement.verdicts.map(verdictLine))));
}

function traceGrid(measurement, packed) {
  const draw = ({ panels, error }) => {
    if (error) return h("p.problem", null, error);
    const [shown, more] = firstOf(measurement.action_id, panels, 9);
    return [h("div.plots", null, shown.map((panel, index) => panelFigure(`${measurement.action_id}/${index}`, panel))), more];
  };
  if (packed) return draw(packed[measurement.action_id]);
  return withView(`/task-results/${encodeURIComponent(measurement.task_id)}/figure-data`, draw, true);
}

function gateTable({ action_id: id, candidates, visit }) {
  // If the node passed, a rejected candidate is one that it did not ask for.
  const rejected = () => (visit?.transition === "pass" ? stateTag("idle", "not taken") : stateTag("stopped", "rejected"));
  return table(`gates/${id}`, [
    { title: "Candidate", cell: (each) => each.parameter_name },
    { title: `Value${ifSimulated()}`, numeric: true, cell: (each) => `${withError(each.value, each.error)} ${unitText(each.unit)}` },
    { title: "Gates", cell: (each) => [each.accepted ? stateTag("passed", "accepted") : rejected(), " ", each.reason] },
    { title: "Written", cell: (each) => each.fate || (each.provisional ? "no: provisional" : "no") },
  ], candidates);
}

function pairs(numbers, digits) {
  const text = (value) => (Array.isArray(value) ? value.map(text).join(" to ") : typeof value === "number" ? rounded(value, digits) : value);
  return Object.entries(numbers ?? {}).map(([name, value]) => `${name} ${text(value)}`).join(", ");
}

// A coupling's task also reads its qubits and their neighbours, under names such as "Q4.t1".
function inputRows(inputs) {
  const owners = Map.groupBy(Object.entries(inputs ?? {}), ([key]) => key.slice(0, key.lastIndexOf(".") + 1));
  const mostFirst = [...owners].sort(([a, ofA], [b, ofB]) => Boolean(a) - Boolean(b) || ofB.length - ofA.length);
  return mostFirst.map(([owner, own]) => [
    owner ? `Inputs of ${owner.slice(0, -1)}` : "Inputs",
    pairs(Object.fromEntries(own.map(([key, value]) => [key.slice(owner.length), value])), 8),
  ]);
}

function measurementFacts(measurement) {
  const { result, visit } = measurement;
  const decision = visit?.decision;
  const next = decision && [
    DESTINATIONS.get(decision.next_node) ?? `go to ${decision.next_node}`,
    pairs({ ...decision.parameter_overrides, ...decision.run_parameters }, 8),
    decision.trace && `rule: ${spaced(decision.trace.rule)}`,
  ].filter(Boolean).join("; ");
  // A step and a decision quote the finding, which need not be read three times.
  const beyond = (text) => (text === result?.reason ? "" : text)
    .replace(`${measurement.task} ended in ${result?.status}: ${result?.reason}`, "").replace(/^[. ]+/, "");
  const followed = (text) => beyond(text) && `. ${beyond(text)}`;
  return facts([
    ["Finding", result?.reason ?? measurement.error],
    ["Veto", measurement.veto],
    ["Step", visit && `${spaced(visit.transition)} at the node ${visit.node_id}${followed(visit.reason)}`],
    ["Decision", next && [h("strong", null, next), followed(decision.reason)]],
    ["Fit", result && [spaced(result.reliability), pairs(result.metrics, 4)].filter(Boolean).join("; ")],
    ["Suggested range", result?.suggested_range?.map((end) => rounded(end, 7)).join(" to ")],
    ...inputRows(measurement.inputs),
    ["Settings", pairs(measurement.settings, 8)],
    ["Purpose", measurement.diagnosis],
    ["Record", [
      `${plural(measurement.jobs, "job")}, ${duration(measurement.chip_seconds)} of chip time${ifSimulated()}`,
      measurement.by, moment(measurement.at), measurement.task_id ?? measurement.action_id,
    ].join(" · ")],
  ]);
}

// A plan with fixed rules has no evaluations, and a person then judges the task's own diagnosis.
function evaluationsOf({ evaluations, result }) {
  if (evaluations.length || !result) return evaluations;
  return [{ evaluator: "statistical", assessment: { status: result.status, fit_reliability: result.reliability } }];
}

function evaluationBlock(measurement, evaluation) {
  const { assessment } = evaluation;
  const said = assessment ? `${assessment.status}, ${spaced(assessment.fit_reliability)}` : evaluation.status;
  const reason = assessment?.reason ?? evaluation.error;
  return h("div.evaluation", { id: evaluation.evaluation_id },
    h("p.prose", null, h("strong", null, `Evaluator ${evaluation.evaluator}${evaluation.shadow ? " (in shadow)" : ""}: `), said,
      reason && reason !== measurement.result.reason && `. ${reason}`),
    app.controls.verdict?.(measurement, evaluation));
}

function verdictLine({ by, agrees, status, note, at, marked_suspect: marked }) {
  return h("p.prose.verdict", null,
    h("strong", null, `${by} ${agrees ? "agreed with" : "corrected it to"} ${status}. `), note, " ",
    h("span.muted", null, marked.length > 0 && `Marked suspect: ${marked.join(", ")}. `, moment(at)));
}
