// The report: the same pages, on data that is packed into the file and unpacked when it is shown.

import { app, choose, start } from "./common/app.js";
import { SHARED_PAGES } from "./pages/pages.js";

function unpacked(path) {
  const packed = document.getElementById(`packed/${path}`);
  if (!packed) throw new Error(`This report holds no ${path}.`);
  const bytes = Uint8Array.from(atob(packed.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

app.pages = new Map(SHARED_PAGES);
app.read = async (path) => {
  const view = await unpacked(path);
  return path.startsWith("qubits/") ? { ...view, traces: await unpacked(path.replace("qubits/", "figures/")) } : view;
};
choose("masthead", await app.read("masthead"));
start();
