// A press acts only on what the person saw. A button that gives an order is dead for a moment after
// it appears, moves or comes to mean something else, and the second half of a double click is dead.

// Longer than it takes to see a change and hold back a click that was already meant.
const SETTLE_MS = 600;
const ORDERS = "form[id] button:not([type=button]), button[data-subject]";

const sightings = new WeakMap(); // button => {meaning, changedAt, movedAt}
let pointerDownAt = null;
let settling = 0;

const orderButtons = () => [...document.querySelectorAll(ORDERS)];

// `data-subject` holds whatever decides a button's effect, beyond its form and its value.
export function watchingOrders(change) {
  const before = new Map(orderButtons().map((button) => [button, button.getBoundingClientRect()]));
  change();
  const now = performance.now();
  for (const button of orderButtons()) {
    const meaning = JSON.stringify([button.form?.id, button.value, button.dataset.subject]);
    const [was, is] = [before.get(button), button.getBoundingClientRect()];
    if (sightings.get(button)?.meaning !== meaning) sightings.set(button, { meaning, changedAt: now, movedAt: now });
    else if (Math.hypot(is.x - was.x, is.y - was.y) > 2) sightings.get(button).movedAt = now;
  }
  dimUnsettled();
}

function dimUnsettled() {
  const buttons = orderButtons();
  const unsettled = new Set(buttons.filter((button) => performance.now() < sightings.get(button).movedAt + SETTLE_MS));
  for (const button of buttons) button.ariaDisabled = unsettled.has(button) ? "true" : null;
  clearTimeout(settling);
  if (unsettled.size) settling = setTimeout(dimUnsettled, 50);
}

// A dialog hides the page, and a double click on its button would go on to whatever lies beneath.
export function agreed(question) {
  const answer = confirm(question);
  for (const button of orderButtons()) sightings.get(button).movedAt = sightings.get(button).changedAt = performance.now();
  dimUnsettled();
  return answer;
}

addEventListener("pointerdown", (event) => (pointerDownAt = event.timeStamp), true);
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}, true);
addEventListener("click", (event) => {
  const sighting = sightings.get(event.target.closest(ORDERS));
  // A screen reader clicks without a pointer going down.
  const pressedAt = pointerDownAt ?? event.timeStamp;
  pointerDownAt = null;
  if (!sighting) return;
  // The focus moves with its button, so to the keyboard only a new meaning matters.
  const steadyMs = event.detail ? pressedAt - sighting.movedAt : event.timeStamp - sighting.changedAt;
  if (event.detail > 1 || steadyMs < SETTLE_MS) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);
