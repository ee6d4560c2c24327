// The page that watches devices, the queue and batches, from /v1/devices and /metrics.
import { call, errorView, ServerError, send } from "./api.js";
import { bars, line } from "./charts.js";
import { card, el, facts, fill, muted, stretch } from "./dom.js";
import { rounded, size } from "./format.js";
import { Metrics } from "./metrics.js";
import { waterfall } from "./report.js";

const PERIOD_MS = 1000;
const KEPT = 60;

/** @typedef {{time: number, devices: Device[], metrics: Metrics}} Reading */
/** @typedef {(now: Reading, before: Reading) => number} Measure */

/** @param {AbortSignal} signal */
async function read(signal) {
  const [{ devices }, text] = await Promise.all([
    call("v1/devices", { signal }),
    send("metrics", { signal }).then((response) => response.text()),
  ]);
  return { time: performance.now(), devices, metrics: new Metrics(text) };
}

/**
 * How far a counter rose. A restart, which sets it back, gives NaN.
 * @param {string} name
 * @param {(labels: Map<string, string>) => boolean} [wanted]
 * @returns {Measure}
 */
function rise(name, wanted) {
  return (now, before) => {
    const change = now.metrics.sum(name, wanted) - before.metrics.sum(name, wanted);
    return change < 0 ? Number.NaN : change;
  };
}

/**
 * @param {Measure} measure
 * @returns {Measure}
 */
function perSecond(measure) {
  return (now, before) => (1000 * measure(now, before)) / (now.time - before.time);
}

const runs = rise("tensorpost_request_phase_seconds_count", (of) => of.get("phase") === "total");
const errors = rise("tensorpost_requests_total", (of) => Number(of.get("code")) >= 400);
const batched = rise("tensorpost_batch_size_sum");
const batches = rise("tensorpost_batch_size_count");

/** @type {[string, Measure][]} */
const SERIES = [
  ["Runs a second", perSecond(runs)],
  ["Errors a second", perSecond(errors)],
  ["Queue", (now) => now.devices.reduce((sum, device) => sum + device.jobs_queued, 0)],
  ["Mean batch size", (now, before) => batched(now, before) / batches(now, before)],
];

/**
 * @param {Device} device
 * @param {number} index
 */
function deviceCard(device, index) {
  const { name, model, memory, versions, jobs_in_flight, jobs_queued, plans } = device;
  const [used, cached] = [memory.in_use / memory.limit, memory.cached / memory.limit];
  const libraries = Object.entries(versions).map((pair) => pair.join(" "));
  return card(
    `Device ${index}: ${name}`,
    muted([model, ...libraries].join(" · ")),
    el("div", { class: "track" }, stretch("compute", 0, used), stretch("phase", used, cached)),
    facts([
      ["In use", size(memory.in_use)],
      ["Cached", size(memory.cached)],
      ["Limit", size(memory.limit)],
      ["In flight", String(jobs_in_flight)],
      ["Queued", String(jobs_queued)],
      ["Plans", String(plans)],
    ]),
  );
}

/**
 * @param {string} title
 * @param {Measure} measure
 * @param {Reading[]} readings
 */
function seriesCard(title, measure, readings) {
  const recent = readings.slice(1).map((now, index) => measure(now, readings[index]));
  const values = [...Array(KEPT - recent.length).fill(Number.NaN), ...recent];
  const latest = values[KEPT - 1];
  const figure = el("p", { class: "latest" }, Number.isFinite(latest) ? rounded(latest) : "–");
  const options = { first: 1 - KEPT, fromZero: true, height: 130 };
  return card(title, figure, line(`${title}, over the last minute`, values, options));
}

/** @param {Metrics} metrics */
function batchCard(metrics) {
  const buckets = [...metrics.by("tensorpost_batch_size_bucket", "le")];
  const counts = buckets.map(([, count], index) => count - (buckets[index - 1]?.[1] ?? 0));
  const names = buckets.map(([bound]) => (bound === "+Inf" ? "more" : `≤${Number(bound)}`));
  const picture = counts.some(Boolean) && bars("A histogram of batch sizes", counts, names, 190);
  return card("Batch sizes, since the server started", picture || muted("Nothing has run yet."));
}

/** @param {Metrics} metrics */
function phaseCard(metrics) {
  const counts = metrics.by("tensorpost_request_phase_seconds_count", "phase");
  const means = [...metrics.by("tensorpost_request_phase_seconds_sum", "phase")]
    .map(([phase, seconds]) => [phase, (1e6 * seconds) / (counts.get(phase) ?? 0)])
    .filter(([, mean]) => Number.isFinite(mean));
  const timing = Object.fromEntries(means);
  const picture = "total" in timing && waterfall(timing);
  return card("The mean run, since the server started", picture || muted("Nothing has run yet."));
}

/** @param {Reading[]} readings */
function dashboard(readings) {
  const { devices, metrics } = readings[readings.length - 1];
  const unready = metrics.sum("tensorpost_ready") === 0;
  const series = SERIES.map(([title, measure]) => seriesCard(title, measure, readings));
  return [
    unready && el("p", { class: "warning" }, "The server is not ready: see its log."),
    el("div", { class: "tiles" }, ...devices.map(deviceCard)),
    el("div", { class: "tiles small" }, ...series),
    el("div", { class: "tiles" }, batchCard(metrics), phaseCard(metrics)),
  ];
}

/** @param {AbortSignal} leaving */
export async function monitorView(leaving) {
  const readings = [await read(leaving)];
  const trouble = el("div");
  const board = el("div", { class: "stack" }, ...dashboard(readings));
  const tick = async () => {
    if (leaving.aborted) return;
    try {
      readings.push(await read(leaving));
      if (readings.length > KEPT + 1) readings.shift();
      fill(trouble);
      fill(board, ...dashboard(readings));
    } catch (error) {
      const alert = errorView(error);
      if (alert.textContent !== trouble.textContent) fill(trouble, alert);
      // Asking again would only bring the dialog back; a new key reloads the page's view.
      if (error instanceof ServerError && error.status === 401) return;
    }
    setTimeout(tick, PERIOD_MS);
  };
  setTimeout(tick, PERIOD_MS);
  const summary = muted("Read every second. The lines show the last minute, for all clients.");
  return el(
    "div",
    { class: "stack" },
    el("div", {}, el("h1", {}, "Monitor"), summary),
    trouble,
    board,
  );
}
