// The page that edits a request, runs it and shows the result.
import { errorView, ServerError } from "./api.js";
import { button, card, el, fill, muted, saveFile } from "./dom.js";
import { Editor } from "./editor.js";
import { size } from "./format.js";
import { outputViews } from "./pictures.js";
import { run } from "./reply.js";
import { reportViews } from "./report.js";
import { modelPorts, modelSummary, opSignature } from "./signature.js";

const REDRAW_MS = 150;

/**
 * Edits, by the text that they began from, so that they outlast a visit to another page.
 * @type {Map<string, string>}
 */
export const drafts = new Map();

/** @param {import("./reply.js").Outcome} outcome */
function outcomeViews({ reply, body }) {
  const save = button(`Save the reply (${size(body.size)})`, () => saveFile(body, "reply"));
  if (!reply) return [card("Outputs", muted("The reply is too large to draw."), save)];
  const outputs = card(outputsTitle(reply), ...outputViews(reply.outputs, reply.steps));
  outputs.firstElementChild?.append(save);
  return [outputs, ...(reply.report ? reportViews(reply.report) : [])];
}

/** @param {Reply} reply */
function outputsTitle({ steps }) {
  return steps === undefined ? "Outputs" : `Outputs of ${steps} steps`;
}

class Workbench {
  /** @param {Task} task */
  constructor(task) {
    const origin = task.path + task.text;
    this.task = task;
    this.editor = new Editor(task, drafts.get(origin) ?? task.text, (text) => {
      drafts.set(origin, text);
    });
    /** @type {AbortController | null} */
    this.running = null;
    this.runner = button("Run", () => (this.running ? this.running.abort() : this.run()), {
      id: "run",
      class: "primary",
      "aria-keyshortcuts": "Control+Enter",
    });
    this.status = el("p", { class: "unseen", role: "status" });
    const hint = muted("Press Run, or Ctrl+Enter. The outputs, timing and steps appear here.");
    this.result = el("div", { id: "result", class: "stack" }, el("div", { class: "empty" }, hint));
  }

  view() {
    const { title, summary, path, op, model } = this.task;
    const route = el("code", { class: "route" }, el("b", {}, "POST"), ` /${path}`);
    const request = el(
      "section",
      { class: "card", "aria-label": "Request" },
      el("div", { class: "row" }, route, this.runner),
      this.editor.view(),
    );
    const signature = op ? opSignature(op) : model && card(modelSummary(model), modelPorts(model));
    signature?.classList.add("signature");
    const bench = el("div", { class: "bench" }, request, this.result, signature);
    return el("div", {}, el("h1", {}, title), muted(summary), bench, this.status);
  }

  /** A function that draws a streaming loop's outputs so far, a few times a second. */
  stepDrawer() {
    let drawn = -Infinity;
    return (/** @type {Reply} */ sofar) => {
      if (performance.now() - drawn < REDRAW_MS) return;
      fill(this.result, card(outputsTitle(sofar), ...outputViews(sofar.outputs, sofar.steps)));
      drawn = performance.now();
    };
  }

  /** @param {AbortController | null} running */
  setRunning(running) {
    this.running = running;
    this.runner.textContent = running ? "Stop" : "Run";
    this.result.setAttribute("aria-busy", String(Boolean(running)));
  }

  async run() {
    if (this.running) return;
    const running = new AbortController();
    const { signal } = running;
    this.setRunning(running);
    this.status.textContent = "";
    try {
      const outcome = await run(this.task.path, this.editor.area.value, signal, this.stepDrawer());
      fill(this.result, ...outcomeViews(outcome));
      this.status.textContent = "The result is ready.";
    } catch (error) {
      const stopped = el("div", { class: "empty" }, muted("Stopped."));
      fill(this.result, signal.aborted ? stopped : errorView(error));
      if (error instanceof ServerError && error.field) this.editor.point(error.field);
    }
    running.abort(); // A loop whose events could not be shown must not go on.
    this.setRunning(null);
    const below = this.result.getBoundingClientRect().top > innerHeight * 0.6;
    if (below) this.result.scrollIntoView();
  }
}

/**
 * @param {Task} task
 * @param {AbortSignal} leaving
 */
export function workbenchView(task, leaving) {
  const workbench = new Workbench(task);
  leaving.addEventListener("abort", () => workbench.running?.abort());
  /** @param {KeyboardEvent} event */
  const shortcut = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    workbench.run();
  };
  document.addEventListener("keydown", shortcut, { signal: leaving });
  return workbench.view();
}
