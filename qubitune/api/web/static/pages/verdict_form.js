// Agreeing with an evaluation, or correcting it.

import { choose, chosen } from "../common/app.js";
import { h } from "../common/dom.js";
import { targetLabel } from "../common/format.js";
import { ask, field, isOperator, orderForm } from "../common/server.js";
import { agreed } from "../common/steady.js";
import { picker } from "../common/widgets.js";

// Without an id of its own, the evaluation is the task's own diagnosis.
export function verdictForm(measurement, { evaluation_id: evaluationId, assessment }) {
  if (!isOperator()) return null;
  const id = evaluationId ?? measurement.task_id;
  const path = `/${evaluationId ? "evaluations" : "task-results"}/${encodeURIComponent(id)}/verdicts`;
  const correction = chosen(`correction/${id}`, "");
  const send = async () => {
    const status = correction || assessment?.status;
    if (!status) throw new Error("This evaluation has no answer to agree with. Choose the right status.");
    const warning = `${status} rejects this result of ${measurement.task} on ${targetLabel(measurement.qubit)} for good: it can no longer be committed or applied, ` +
      "and the values stored from it are marked suspect.";
    if (status !== "SUCCESS" && measurement.result.status === "SUCCESS" && !agreed(warning)) return;
    await ask(path, { agrees: !correction, status: correction || null, note: chosen(`note/${id}`, "") });
    choose(`note/${id}`, "");
  };
  const others = measurement.statuses.filter((status) => status !== assessment?.status);
  const options = [["", assessment ? "I agree" : "Choose a status"], ...others.map((status) => [status, `It is ${status}`])];
  return orderForm(`verdict/${id}`, send,
    picker("Your verdict", `correction/${id}`, options, correction),
    field("Note", `note/${id}`, { maxlength: 2000 }),
    h("button", { "data-subject": assessment?.status }, "Record verdict"));
}
