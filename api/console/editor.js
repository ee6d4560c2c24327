// The request's text, with tabs that show it as curl, C and Python.
import { button, el, fill } from "./dom.js";
import { layOut, parse, parseRequest } from "./json.js";
import { LANGUAGES } from "./snippets.js";

const JSON_TAB = "JSON";
const CHOICES = {
  precision: ["native", "tf32", "fp16", "bf16", "fp8", "int8"],
  report: ["summary", "steps", "profile", "none"],
};

/** @param {string} field The server spells names its own way in errors. */
function plain(field) {
  return field.toLowerCase().replaceAll("_", "");
}

export class Editor {
  /**
   * @param {Task} task
   * @param {string} text
   * @param {(text: string) => void} edited
   */
  constructor(task, text, edited) {
    this.task = task;
    this.edited = edited;
    this.shown = JSON_TAB;
    this.area = el("textarea", {
      "aria-label": "The request, as JSON",
      spellcheck: "false",
      autocapitalize: "off",
    });
    this.code = el("pre", { tabindex: 0, hidden: true });
    this.tabs = [JSON_TAB, ...LANGUAGES.keys()].map((name) =>
      button(name, () => this.show(name), { role: "tab", "aria-controls": "request" }),
    );
    this.copier = button("Copy", () => this.copy(), { "aria-live": "polite" });
    this.selects = Object.entries(CHOICES).map(([name, choices]) => this.select(name, choices));
    this.area.addEventListener("input", () => this.refresh());
    this.setText(text);
  }

  /** The tabs, and the text below them. */
  view() {
    const tabs = el("div", { role: "tablist", "aria-label": "Language" }, ...this.tabs);
    tabs.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: this.tabs.length - 1, ArrowRight: 1 }[event.key];
      if (!step) return;
      const at = this.tabs.findIndex((tab) => tab.textContent === this.shown);
      const next = this.tabs[(at + step) % this.tabs.length];
      next.focus();
      next.click();
    });
    const reset = button("Reset", () => this.setText(this.task.text));
    const panel = el("div", { id: "request", role: "tabpanel" }, this.area, this.code);
    const labels = this.selects.map((select) => el("label", {}, select.name, select));
    return el(
      "div",
      { class: "editor" },
      el("div", { class: "row" }, tabs, reset, this.copier),
      panel,
      el("div", { class: "row" }, ...labels),
    );
  }

  /** @param {string} text */
  setText(text) {
    this.area.value = text;
    this.area.rows = Math.min(Math.max(text.split("\n").length + 1, 10), 28);
    this.refresh();
  }

  /** Null while the text is not JSON. */
  request() {
    try {
      return parseRequest(this.area.value);
    } catch {
      return null;
    }
  }

  refresh() {
    this.edited(this.area.value);
    const request = this.request();
    const parameters = request?.get("parameters");
    for (const select of this.selects) {
      const value = parameters instanceof Map ? parameters.get(select.name) : null;
      select.value = typeof value === "string" ? value.toLowerCase() : select.options[0].value;
      select.disabled = !request;
    }
    this.show(this.shown);
  }

  /**
   * A menu that writes one of the request's `parameters` into its text.
   * @param {string} name
   * @param {string[]} choices
   */
  select(name, choices) {
    const select = el("select", { name }, ...choices.map((choice) => el("option", {}, choice)));
    select.addEventListener("change", () => {
      const request = parseRequest(this.area.value);
      const given = request.get("parameters");
      const parameters = given instanceof Map ? given : new Map();
      request.set("parameters", parameters.set(name, select.value));
      this.setText(layOut(request));
    });
    return select;
  }

  /** @param {string} name */
  show(name) {
    this.shown = name;
    for (const tab of this.tabs) {
      tab.setAttribute("aria-selected", String(tab.textContent === name));
      tab.tabIndex = tab.textContent === name ? 0 : -1;
    }
    const write = LANGUAGES.get(name);
    this.area.hidden = Boolean(write);
    this.code.hidden = !write;
    this.copier.textContent = "Copy";
    this.copier.disabled = false;
    try {
      fill(this.code, write?.(this.task, this.area.value));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      fill(this.code, `The request must be mended first: ${error.message}.`);
      this.copier.disabled = true;
    }
  }

  /** A page that is neither on loopback nor on HTTPS has only the older way to the clipboard. */
  async copy() {
    const text = this.area.hidden ? (this.code.textContent ?? "") : this.area.value;
    try {
      await navigator.clipboard.writeText(text);
      this.copier.textContent = "Copied";
    } catch {
      if (this.area.hidden) getSelection()?.selectAllChildren(this.code);
      else this.area.select();
      this.copier.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    }
  }

  /**
   * Selects the field that an error names, or else the nearest thing round it.
   * @param {string} field
   */
  point(field) {
    /** @type {import("./json.js").Spans} */
    const spans = new Map();
    if (!this.request()) return;
    parse(this.area.value, spans);
    const wanted = plain(field);
    // A field is entered when it ends, so the first that fits is the innermost.
    for (const [name, [start, end]] of spans) {
      const rest = wanted.startsWith(plain(name)) ? wanted.slice(plain(name).length) : "-";
      if (!name || !/^($|[.[])/.test(rest)) continue;
      this.show(JSON_TAB);
      this.area.setSelectionRange(start, end);
      this.area.focus({ preventScroll: true });
      return;
    }
  }
}
