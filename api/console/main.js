// Starts the console, and shows the page that the address names.
import { errorView } from "./api.js";
import { refreshCatalogue, showCatalogue, startCatalogue } from "./catalogue.js";
import { byId, fill } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { watchKey } from "./key.js";
import { monitorView } from "./monitor.js";
import { storedView, tensorView } from "./stored.js";
import { address, findTask } from "./tasks.js";
import { forgetUploads, watchDrops } from "./upload.js";
import { drafts, workbenchView } from "./workbench.js";

const HOME = address("examples", [...EXAMPLES.keys()][0]);
const view = byId("view");
let visit = new AbortController();

/**
 * @param {string} hash
 * @param {AbortSignal} leaving
 */
async function viewOf(hash, leaving) {
  const parts = hash.slice(2).split("/").map(decodeURIComponent);
  if (parts[0] === "monitor") return monitorView(leaving);
  if (parts[0] === "stored") return storedView(leaving);
  if (parts[0] === "tensors") return tensorView(parts[1] ?? "");
  return workbenchView(await findTask(parts), leaving);
}

/** @param {string} hash */
function markSection(hash) {
  const kind = hash.split("/")[1];
  const section = kind === "monitor" ? kind : /^(stored|tensors)$/.test(kind) ? "stored" : "run";
  for (const each of ["run", "stored", "monitor"]) {
    byId(`to-${each}`).setAttribute("aria-current", String(each === section));
  }
  showCatalogue(section === "run" ? hash : null);
  if (section !== "run") return;
  byId("to-run").setAttribute("href", hash);
  refreshCatalogue();
}

async function show() {
  visit.abort();
  visit = new AbortController();
  const leaving = visit.signal;
  const hash = location.hash.length > 2 ? location.hash : HOME;
  const content = await viewOf(hash, leaving).catch(errorView);
  if (leaving.aborted) return;
  markSection(hash);
  fill(view, content);
  scrollTo(0, 0);
  document.title = [view.querySelector("h1")?.textContent, "tensorpost"]
    .filter(Boolean)
    .join(" · ");
}

startCatalogue();
watchDrops();
watchKey(() => {
  drafts.clear();
  forgetUploads();
  show();
});
byId("skip").addEventListener("click", () => view.focus());
addEventListener("hashchange", show);
show();
