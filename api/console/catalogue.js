// The list of examples, models and ops beside the workbench, with its search.
import { call, listModels } from "./api.js";
import { button, byId, el, fill, muted } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { address } from "./tasks.js";

/** @typedef {{label: string, href: string, names: string[], summary: string}} Entry */

const panel = byId("catalogue");
const list = el("nav", { id: "entries", "aria-label": "Examples, models and ops" });
const search = el("input", {
  type: "search",
  placeholder: "Search ops and models",
  "aria-keyshortcuts": "/",
  "aria-label": "Search ops and models",
});
const toggle = button("Browse", () => setOpen(!panel.classList.contains("open")), {
  class: "browse",
  "aria-controls": "entries",
});

/** @type {Op[]} */
let ops = [];
/** @type {Model[]} */
let models = [];
let current = "";

/** @param {boolean} open Only a narrow page hides the list. */
function setOpen(open) {
  panel.classList.toggle("open", open);
  toggle.setAttribute("aria-expanded", String(open));
}

/** @param {string} name The server too ignores case and underscores. */
function plain(name) {
  return name.toLowerCase().replace(/[\s_-]/g, "");
}

/**
 * 0 for the very name, and more for a looser match; -1 for none.
 * @param {Entry} entry
 * @param {string} query
 */
function distance(entry, query) {
  const typed = plain(query);
  const names = entry.names.flatMap((name) => [name, name.replace("Normalization", "Norm")]);
  const words = query.toLowerCase().split(/\s+/);
  return [
    !typed || names.some((name) => plain(name) === typed),
    names.some((name) => plain(name).startsWith(typed)),
    names.some((name) => plain(name).includes(typed)),
    words.every((word) => entry.summary.toLowerCase().includes(word)),
  ].indexOf(true);
}

/** @returns {[string, Entry[]][]} */
function groups() {
  /** @type {(kind: string, id: string, names: string[], summary: string) => Entry} */
  const entry = (kind, id, names, summary) => {
    return { label: names[0], href: address(kind, id), names, summary };
  };
  return [
    ["Examples", [...EXAMPLES].map(([id, t]) => entry("examples", id, [t.title], t.summary))],
    ["Models", models.map(({ name }) => entry("models", name, [name], ""))],
    ["Ops", ops.map((op) => entry("ops", op.name, [op.name, ...op.aliases], op.summary))],
  ];
}

/** @param {Entry} entry */
function link({ label, href, summary }) {
  return el("a", { href, title: summary || label }, label);
}

function links() {
  return [...list.querySelectorAll("a")];
}

/** The list is one stop for Tab, and the arrows move within it. */
function markCurrent() {
  const all = links();
  const chosen = all.find((each) => each.getAttribute("href") === current);
  for (const each of all) {
    each.tabIndex = each === (chosen ?? all[0]) ? 0 : -1;
    each.setAttribute("aria-current", String(each === chosen));
  }
}

function revealCurrent() {
  list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function draw() {
  const found = groups()
    .map(([title, entries]) => {
      const ranked = entries.map((entry) => ({ entry, rank: distance(entry, search.value) }));
      const matches = ranked.filter(({ rank }) => rank >= 0).sort((a, b) => a.rank - b.rank);
      return { title, matches };
    })
    .filter(({ matches }) => matches.length > 0)
    .sort((a, b) => a.matches[0].rank - b.matches[0].rank);
  const sections = found.map(({ title, matches }) =>
    el("div", {}, el("h2", {}, title), ...matches.map(({ entry }) => link(entry))),
  );
  fill(list, ...sections, found.length === 0 && muted("Nothing matches."));
  markCurrent();
}

/** @param {KeyboardEvent} event */
function navigate(event) {
  if (event.key === "Enter" && event.target === search) links()[0]?.click();
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  event.preventDefault();
  setOpen(true);
  /** @type {HTMLElement[]} */
  const stops = [search, ...links()];
  const at = stops.indexOf(/** @type {HTMLElement} */ (event.target));
  stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
}

/** The view reports a server that refuses, so here a failure only leaves the list short. */
export async function refreshCatalogue() {
  const before = JSON.stringify([ops.length, models]);
  [ops, models] = await Promise.all([
    ops.length ? ops : call("v1/ops").then((listing) => listing.ops),
    listModels(),
  ]).catch(() => [[], []]);
  if (JSON.stringify([ops.length, models]) === before) return;
  draw();
  revealCurrent();
}

/** @param {string | null} hash The workbench's address, or null on a page that has no catalogue. */
export function showCatalogue(hash) {
  panel.hidden = hash === null;
  current = hash ?? "";
  setOpen(false);
  markCurrent();
  revealCurrent();
}

export function startCatalogue() {
  fill(panel, el("div", { class: "row" }, search, toggle), list);
  draw();
  search.addEventListener("input", () => {
    setOpen(true);
    draw();
  });
  panel.addEventListener("keydown", navigate);
  list.addEventListener("click", () => setOpen(false));
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, textarea");
    if (event.key !== "/" || typing || panel.hidden) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
}
