// Chooses how to show each output, from its name, type and shape and those of the others.
import { bars, COLOUR_COUNT, line, scatter } from "./charts.js";
import { el, muted } from "./dom.js";
import { elementCount, exact, typeAndShape } from "./format.js";
import { canvas, heatMap } from "./heatmap.js";

const MOST_BARS = 64;
const MOST_LISTED = 1000;
const MOST_LISTED_OPEN = 16;
const MOST_OUTPUTS = 100;

/** @param {Tensor} tensor */
function isComplex(tensor) {
  return tensor.datatype.startsWith("COMPLEX");
}

/**
 * Of complex numbers, the magnitudes.
 * @param {Tensor} tensor
 */
function numbers(tensor) {
  const parts = (tensor.data ?? []).map(Number);
  if (!isComplex(tensor)) return parts;
  const length = parts.length / 2;
  return Array.from({ length }, (_, index) => Math.hypot(parts[2 * index], parts[2 * index + 1]));
}

/**
 * @param {Tensor} tensor
 * @param {number} index
 */
function elementText(tensor, index) {
  const data = tensor.data ?? [];
  if (tensor.datatype === "BYTES") return JSON.stringify(data[index]);
  if (!isComplex(tensor)) return exact(data[index]);
  return `${exact(data[2 * index])}+${exact(data[2 * index + 1])}i`.replace("+-", "-");
}

/**
 * @param {Tensor} tensor
 * @param {boolean} isReordered By its picture, so that the list would mislead beside it.
 */
function valuesView(tensor, isReordered) {
  const count = elementCount(tensor.shape);
  const columns = tensor.shape.length > 1 ? tensor.shape[tensor.shape.length - 1] : Infinity;
  let text = "";
  for (let index = 0; index < Math.min(count, MOST_LISTED); index++) {
    if (index > 0) text += index % columns ? ", " : "\n";
    text += elementText(tensor, index);
  }
  const title = count > MOST_LISTED ? `The first ${MOST_LISTED} values of ${count}` : "Values";
  const open = count <= MOST_LISTED_OPEN && !isReordered;
  return el("details", { open }, el("summary", {}, title), el("pre", {}, text));
}

/**
 * Bits are written as Qiskit does, with bit 0 last.
 * @param {Tensor} counts
 * @param {Tensor} outcomes
 */
function histogram(counts, outcomes) {
  const width = outcomes.shape[1];
  const all = numbers(counts).map((count, row) => {
    const bits = (outcomes.data ?? []).slice(row * width, (row + 1) * width);
    return { count, bits: bits.reverse().join("") };
  });
  const shown = all.sort((a, b) => b.count - a.count).slice(0, MOST_BARS);
  shown.sort((a, b) => a.bits.localeCompare(b.bits));
  const heights = shown.map(({ count }) => count);
  const names = shown.map(({ bits }) => bits);
  const which = all.length > MOST_BARS ? `The ${MOST_BARS} most frequent outcomes` : "Outcomes";
  const picture = bars("A histogram of counts", heights, names, 220);
  return el("div", {}, picture, el("small", {}, `${which}, with bit 0 on the right.`));
}

/**
 * @param {Tensor} points
 * @param {Tensor | undefined} labels
 * @param {Tensor | undefined} classes Their names.
 */
function embedding(points, labels, classes) {
  const codes = labels ? numbers(labels) : [];
  const distinct = [...new Set(codes)].sort((a, b) => a - b);
  const colours = new Map(distinct.map((code, index) => [code, index]));
  const picture = scatter("A scatter plot", numbers(points), (row) => colours.get(codes[row]) ?? 0);
  const keys = distinct.slice(0, COLOUR_COUNT).map((code, index) => {
    const name = String(classes?.data?.[code] ?? code);
    return el("span", {}, el("i", { class: `swatch colour-${index}` }), name);
  });
  const more = distinct.length - keys.length;
  const legend = el("div", { class: "legend" }, ...keys, more > 0 && `and ${more} more`);
  return el("div", {}, picture, legend);
}

/** @param {Tensor} tensor */
function image(tensor) {
  const [rows, columns] = tensor.shape;
  const levels = numbers(tensor);
  const picture = canvas(rows, columns, (row, column) => {
    const start = 3 * (row * columns + column);
    return levels.slice(start, start + 3);
  });
  picture.setAttribute("aria-label", "The tensor as an RGB image");
  return picture;
}

/**
 * @param {Tensor} tensor
 * @param {number} [steps] Of the loop that made it.
 */
function plainPicture(tensor, steps) {
  const { shape, datatype } = tensor;
  if (datatype === "BYTES" || elementCount(shape) < 2) return null;
  if (datatype === "UINT8" && shape.length === 3 && shape[2] === 3) return image(tensor);
  const values = numbers(tensor);
  const long = shape.filter((length) => length > 1);
  if (long.length > 1) return heatMap(values, long, (index) => elementText(tensor, index));
  if (values.length > MOST_BARS || shape[0] === steps) return line("A line chart", values);
  return bars("A bar chart", values, [...values.keys()].map(String));
}

/**
 * Pictures that take several outputs. One that only lends its values to another maps to null.
 * @param {Tensor[]} outputs Those that have data.
 */
function jointPictures(outputs) {
  /** @type {Map<Tensor | undefined, Element | null>} */
  const pictures = new Map();
  /** @param {string} name */
  const named = (name) => outputs.find((output) => output.name === name);
  const [counts, outcomes] = [named("counts"), named("outcomes")];
  const paired = outcomes?.shape.length === 2 && `${counts?.shape}` === `${outcomes.shape[0]}`;
  if (counts && outcomes && paired) {
    pictures.set(counts, histogram(counts, outcomes)).set(outcomes, null);
  }
  for (const points of outputs) {
    const { shape, datatype, name } = points;
    if (shape.length !== 2 || shape[1] !== 2 || !/^(FP|BF)/.test(datatype)) continue;
    const labels = outputs.find(
      (other) => /INT|BOOL/.test(other.datatype) && `${other.shape}` === `${shape[0]}`,
    );
    if (!labels && name !== "embedding") continue;
    pictures.set(points, embedding(points, labels, named("classes"))).set(labels, null);
  }
  return pictures;
}

/**
 * @param {Tensor} tensor
 * @param {Element | null | undefined} joint Undefined for one that stands alone.
 * @param {number} [steps]
 */
function outputView(tensor, joint, steps) {
  const picture = joint === undefined && tensor.data ? plainPicture(tensor, steps) : joint;
  const note = picture && isComplex(tensor) ? ", drawn as magnitudes" : "";
  const kind = el("small", {}, typeAndShape(tensor) + note);
  const caption = el("figcaption", {}, el("code", {}, tensor.name), kind);
  const absence = tensor.stored ? `Stored as ${tensor.stored}.` : "Raw bytes, in the saved reply.";
  const values = tensor.data ? valuesView(tensor, Boolean(joint)) : muted(absence);
  return el("figure", {}, caption, picture, values);
}

/**
 * @param {Tensor[]} outputs
 * @param {number} [steps]
 */
export function outputViews(outputs, steps) {
  const shown = outputs.slice(0, MOST_OUTPUTS);
  const joint = jointPictures(shown.filter((output) => output.data?.length));
  const lends = (/** @type {Tensor} */ output) => Number(joint.get(output) === null);
  shown.sort((a, b) => lends(a) - lends(b));
  const views = shown.map((output) => outputView(output, joint.get(output), steps));
  const more = outputs.length - shown.length;
  return more > 0 ? [...views, muted(`${more} more are in the saved reply.`)] : views;
}
