// Building and updating the page. A string only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "text", "marker", "defs", "title"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onfocusin", "onpointermove"];

// h("a.chip.stopped", {href}, ...children). A child that is false or null keeps its place, so that
// its siblings stay matched from one drawing to the next.
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const child of children.flat(Infinity)) node.append(child || child === 0 ? child : "");
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value === false || value == null) continue;
    if (name === "css") node.style.cssText = node.css = value;
    else if (name === "value") node.value = node.wanted = value;
    else if (HANDLERS.includes(name)) node[name] = value;
    else node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

// Makes the children of `shown` equal to those of `fresh`, keeping the nodes that it can: a live
// update must not take the focus, the scroll position or a half-made click from the user.
export function patchChildren(shown, fresh) {
  const wanted = [...fresh.childNodes];
  const wantedIds = new Set(wanted.map((node) => node.id));
  for (const node of [...shown.children]) if (node.id && !wantedIds.has(node.id)) node.remove();
  let place = shown.firstChild;
  for (const node of wanted) {
    if (place?.nodeName === node.nodeName && place.id === node.id) {
      patchNode(place, node);
      place = place.nextSibling;
    } else if (place && !place.id) {
      const next = place.nextSibling;
      place.replaceWith(node);
      place = next;
    } else {
      shown.insertBefore(node, place);
    }
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

function patchNode(shown, fresh) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "style" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "style" && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  // The policy forbids the style attribute, but not the same through the object model.
  if (shown.css !== fresh.css) shown.style.cssText = (shown.css = fresh.css) ?? "";
  for (const name of HANDLERS) if (shown[name] !== fresh[name]) shown[name] = fresh[name];
  patchChildren(shown, fresh);
  if (fresh.wanted !== undefined && shown.value !== fresh.wanted) shown.value = fresh.wanted;
}
