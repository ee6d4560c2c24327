// A run's report: its timing as a waterfall, and its steps.
import { card, el, facts, longTable, stretch } from "./dom.js";
import { duration, size } from "./format.js";

/**
 * @param {string} name
 * @param {number} start In microseconds, as are `time` and `whole`.
 * @param {number} time
 * @param {number} whole
 */
function phaseRow(name, start, time, whole) {
  const kind = ["compute", "total"].includes(name) ? name : "phase";
  const bar = el("span", { class: "track" }, stretch(kind, start / whole, time / whole));
  return el("li", {}, el("span", {}, name), bar, el("span", {}, duration(time)));
}

/**
 * Each phase starts where the one before it ended. The report gives lengths, not starts, so time
 * between phases shows as the total's overhang.
 * @param {Record<string, number>} timing In microseconds, with a `total`.
 */
export function waterfall({ total, ...phases }) {
  const sum = Object.values(phases).reduce((a, b) => a + b, 0);
  const whole = Math.max(total, sum) || 1;
  const rows = [];
  let start = 0;
  for (const [name, time] of Object.entries(phases)) {
    rows.push(phaseRow(name, start, time, whole));
    start += time;
  }
  return el("ol", { class: "waterfall" }, ...rows, phaseRow("total", 0, total, whole));
}

/** @param {RunReport} report */
function stepsTable(report) {
  const steps = report.steps ?? report.algorithms;
  const timed = steps.some((step) => step.time_us !== undefined);
  const headings = ["Ops", "Algorithm", "Precision", timed ? "Time" : "Count", "Chosen by"];
  return longTable(headings, steps, (step) => {
    const where = step.device ? `${step.provider}, on ${step.device}` : step.provider;
    return [
      el("span", { class: "ops" }, step.ops.join(" + ") || "–"),
      el("span", {}, el("code", {}, step.algorithm), " ", el("small", {}, where)),
      el("span", { class: "tag" }, step.precision),
      el("span", { class: "figure" }, timed ? duration(step.time_us ?? 0) : `${step.count ?? 1}`),
      step.chosen_by,
    ];
  });
}

/** @param {RunReport} report */
export function reportViews(report) {
  const summary = facts([
    report.split
      ? ["Devices", `${report.devices?.join(", ")}, with ${report.split.rows.join(" + ")} rows`]
      : ["Device", report.device],
    ["Computed in", report.precision.compute.join(", ") || "–"],
    ["Plan", report.plan],
    ["CUDA Graph", report.cuda_graph],
    ["Batch", String(report.batch_size)],
    ["Memory", size(report.memory_bytes)],
  ]);
  const warnings = (report.warnings ?? []).map((text) => el("p", { class: "warning" }, text));
  return [
    ...warnings,
    card("Timing", summary, waterfall(report.timing_us)),
    report.algorithms.length > 0 && card("Steps", stepsTable(report)),
  ];
}
