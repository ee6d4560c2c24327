// Files that are dropped or picked: each gets a card that stores it and shows what it became.
import { call, errorView, listModels, listTensors, pathOf, send } from "./api.js";
import { button, el, fill, longTable, muted } from "./dom.js";
import { size, typeAndShape } from "./format.js";
import { RECIPES, tableParts } from "./recipes.js";
import { modelPorts, modelSummary } from "./signature.js";
import { address } from "./tasks.js";

/** The document gets this whenever the console has stored or deleted something. */
export const STORED_EVENT = "tensorpost-stored";

/** Workbooks go as tables too, so that the server says how to save them. */
const TABLE_FILE = /\.(csv|tsv|txt|xlsx?|ods|parquet)$/i;
const MODEL_FILE = /\.(onnx|pth?|ckpt)$/i;
const MOST_GRAPH_BYTES = 16 << 20;

/** @typedef {"model" | "table" | "tensors"} Kind */

/**
 * @param {File} file
 * @returns {Promise<Kind>}
 */
async function kindOf(file) {
  if (TABLE_FILE.test(file.name)) return "table";
  if (MODEL_FILE.test(file.name)) return "model";
  if (!/\.json$/i.test(file.name)) return "tensors";
  const text = await file.slice(0, MOST_GRAPH_BYTES).text();
  return /"nodes"\s*:/i.test(text.replaceAll("\0", "")) ? "model" : "tensors"; // UTF-16 has NULs
}

/**
 * Links to the requests that suit a stored table.
 * @param {string} name
 * @param {Port[]} tensors
 */
export function tableLinks(name, tensors) {
  const parts = tableParts(name, tensors);
  return RECIPES.filter((recipe) => parts && recipe.fits(parts)).map(({ id, label }) =>
    el("a", { class: "action", href: address("tables", name, id) }, label),
  );
}

/** @param {Table} table */
function tableViews({ rows, encoding, delimiter, columns, left_out, warnings }) {
  const omitted = left_out.lines.map(({ line, why }) => `line ${line} (${why})`).join(", ");
  return [
    muted(`${rows} rows, read as ${[encoding, delimiter].filter(Boolean).join(", ")}.`),
    omitted && muted(`Left out: ${omitted}.`),
    ...warnings.map((text) => el("p", { class: "warning" }, text)),
    longTable(["Column", "Holds", "Used as", "Missing"], columns, (column) => [
      column.name,
      column.holds,
      column.use === "left_out" ? `left out: ${column.why}` : column.use,
      String(column.missing),
    ]),
  ];
}

/** @param {string} name Of a table. */
function labelNames(name) {
  return [`${name}/y`, `${name}/classes`];
}

class Upload {
  /**
   * @param {File} file
   * @param {Kind} kind
   */
  constructor(file, kind) {
    this.file = file;
    this.kind = kind;
    /** @type {string[]} What this card has stored, or has leave to replace. */
    this.own = [];
    this.name = el("input", { name: "name", required: true });
    this.name.value = file.name.replace(/(.)\.[^.]*$/, "$1");
    this.label = el("select", { name: "label" }, el("option", { value: "" }, "none"));
    this.options = el("input", { name: "options", placeholder: "decimal=comma&drop=id" });
    this.submit = el("button", { type: "submit" }, "Store again");
    this.outcome = el("div", { class: "stack", "aria-live": "polite" });
    this.label.addEventListener("change", () => this.store());
  }

  view() {
    const isTable = this.kind === "table";
    const form = el(
      "form",
      { class: "row" },
      el("label", {}, "name", this.name),
      isTable && el("label", {}, "label", this.label),
      isTable && el("label", {}, "options", this.options),
      this.submit,
    );
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.store();
    });
    const close = button("Dismiss", () => view.remove());
    const title = el("h2", {}, `${this.file.name}, ${size(this.file.size)}`, close);
    const view = el("section", { class: "card upload" }, title, form, this.outcome);
    return view;
  }

  /** @param {string} name Finds what storing under it might replace. */
  async findClashes(name) {
    const taken = await (this.kind === "model" ? listModels() : listTensors());
    /** @param {string} other */
    const isPart = (other) =>
      this.kind === "table"
        ? labelNames(name).includes(other)
        : this.kind === "tensors" && other.startsWith(`${name}/`);
    const others = taken.map((each) => each.name).filter((each) => !this.own.includes(each));
    return others.filter((other) => other === name || isPart(other));
  }

  async store() {
    const name = this.name.value;
    this.submit.disabled = this.label.disabled = true;
    fill(this.outcome, muted("Storing…"));
    try {
      const clashes = await this.findClashes(name);
      if (clashes.length > 0) fill(this.outcome, ...this.clashViews(clashes));
      else if (this.kind === "model") fill(this.outcome, ...(await this.putModel(name)));
      else fill(this.outcome, ...(await this.putTensors(name)));
      document.dispatchEvent(new Event(STORED_EVENT));
    } catch (error) {
      fill(this.outcome, errorView(error));
    }
    this.submit.disabled = this.label.disabled = false;
  }

  /** @param {string[]} clashes Consent covers these alone, as the name can still be edited. */
  clashViews(clashes) {
    const more = clashes.length > 1 ? `, with ${clashes.length - 1} more under that name` : "";
    const text = `"${clashes[0]}" is already stored${more}. Choose another name, or replace it.`;
    const replace = button("Replace", () => {
      this.own = this.own.concat(clashes);
      this.store();
    });
    return [el("p", { class: "warning" }, text), el("div", { class: "row" }, replace)];
  }

  /** @param {string} name */
  async putModel(name) {
    /** @type {Model} */
    const model = await call(pathOf("models", name), { method: "PUT", body: this.file });
    this.own = [name];
    const run = el("a", { class: "action", href: address("models", name) }, "Run it");
    return [el("div", { class: "row" }, run), muted(modelSummary(model)), modelPorts(model)];
  }

  query() {
    if (this.kind !== "table") return "";
    const pairs = [["format", "csv"], ...new URLSearchParams(this.options.value)];
    if (this.label.value) pairs.push(["label", this.label.value]);
    return `?${pairs.map((pair) => pair.map(encodeURIComponent).join("=")).join("&")}`;
  }

  /** @param {string} name */
  async putTensors(name) {
    const path = pathOf("tensors", name) + this.query();
    /** @type {{tensors: StoredTensor[], table?: Table}} */
    const { tensors, table } = await call(path, { method: "PUT", body: this.file });
    const stored = tensors.map((tensor) => tensor.name);
    // The label of an earlier try or table would otherwise pass for this one's.
    for (const stale of labelNames(name)) {
      if (!this.own.includes(stale) || stored.includes(stale)) continue;
      await send(pathOf("tensors", stale), { method: "DELETE" });
    }
    this.own = stored;
    if (table) this.offerLabels(table.columns);
    return [
      el("div", { class: "row" }, ...tableLinks(name, tensors)),
      ...(table ? tableViews(table) : []),
      longTable(["Stored as", "Type and shape"], tensors, (tensor) => [
        el("a", { href: address("tensors", tensor.name) }, tensor.name),
        typeAndShape(tensor),
      ]),
    ];
  }

  /** @param {TableColumn[]} columns */
  offerLabels(columns) {
    const chosen = this.label.value;
    this.label.length = 1;
    for (const { name } of columns) this.label.append(el("option", { value: name }, name));
    this.label.value = chosen;
  }
}

const cards = el("div", { class: "stack" });
const picker = el("input", { id: "picker", type: "file", multiple: true, hidden: true });

/** It lasts while the user visits other pages, and so do the uploads in it. */
export const uploadView = el(
  "div",
  { class: "stack" },
  el(
    "div",
    { class: "empty" },
    el("p", {}, "Drop a model or a table anywhere on the console"),
    muted("ONNX, a graph as JSON, CSV, .npy or .safetensors"),
    button("Choose files", () => picker.click(), { class: "primary" }),
    picker,
  ),
  cards,
);

/** Another key must not see these names. */
export function forgetUploads() {
  fill(cards);
}

/** @param {File[]} files One at a time, so that two of one name are noticed. */
async function receive(files) {
  if (files.length > 0) location.hash = address("stored");
  for (const file of files) {
    const upload = new Upload(file, await kindOf(file));
    cards.prepend(upload.view());
    await upload.store();
  }
}

export function watchDrops() {
  picker.addEventListener("change", () => {
    receive([...(picker.files ?? [])]);
    picker.value = "";
  });
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") receive([...event.dataTransfer.files]);
    });
  }
}
