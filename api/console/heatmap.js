// A matrix as colours: a table of its numbers if it is small, else a canvas.
import { el, fill } from "./dom.js";
import { elementCount, extent, rounded } from "./format.js";

const MOST_WRITTEN = { rows: 12, columns: 8 };
const MOST_PIXELS = 1024;
const NOT_FINITE = [140, 140, 140];
const SEQUENTIAL = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const DIVERGING = [
  [33, 102, 172],
  [146, 197, 222],
  [244, 244, 244],
  [244, 165, 130],
  [178, 24, 43],
];

/** Colours for a set of numbers. With both signs among them, zero is in the middle. */
class Scale {
  /** @param {number[]} values */
  constructor(values) {
    const [low, high] = extent(values);
    const signed = low < 0 && high > 0;
    this.high = signed ? Math.max(-low, high) : high;
    this.low = signed ? -this.high : low;
    this.stops = signed ? DIVERGING : SEQUENTIAL;
  }

  /** @param {number} value */
  colour(value) {
    if (!Number.isFinite(value)) return NOT_FINITE;
    const share = (value / 2 - this.low / 2) / (this.high / 2 - this.low / 2) || 0;
    const place = share * (this.stops.length - 1);
    const [below, above] = [this.stops[Math.floor(place)], this.stops[Math.ceil(place)]];
    return below.map((level, index) => Math.round(level + (above[index] - level) * (place % 1)));
  }

  legend() {
    const ramp = el("span", { class: "ramp" });
    const colours = this.stops.map((stop) => `rgb(${stop})`);
    ramp.style.background = `linear-gradient(to right, ${colours})`;
    return el("span", { class: "row" }, rounded(this.low), ramp, rounded(this.high));
  }
}

/**
 * @param {number} rows
 * @param {number} columns
 * @param {(row: number, column: number) => number[]} colourAt
 */
export function canvas(rows, columns, colourAt) {
  const [height, width] = [Math.min(rows, MOST_PIXELS), Math.min(columns, MOST_PIXELS)];
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let y = 0; y < height; y++) {
    const row = Math.floor((y * rows) / height);
    for (let x = 0; x < width; x++) {
      image.data.set(colourAt(row, Math.floor((x * columns) / width)), 4 * (y * width + x));
    }
  }
  const element = el("canvas", { width, height, role: "img" });
  element.getContext("2d")?.putImageData(image, 0, 0);
  return element;
}

/**
 * @param {number[]} values
 * @param {number} columns
 * @param {Scale} scale
 * @param {(index: number) => string} textAt
 */
function written(values, columns, scale, textAt) {
  const cells = values.map((value, index) => {
    const [red, green, blue] = scale.colour(value);
    const text = Number.isInteger(value) ? textAt(index) : rounded(value, 4);
    const cell = el("td", { title: textAt(index) }, text);
    cell.style.background = `rgb(${red}, ${green}, ${blue})`;
    cell.style.color = 0.3 * red + 0.59 * green + 0.11 * blue > 130 ? "#000" : "#fff";
    return cell;
  });
  const rows = [];
  while (cells.length > 0) rows.push(el("tr", {}, ...cells.splice(0, columns)));
  return el("div", { class: "scrolls" }, el("table", { class: "heat" }, ...rows));
}

/**
 * @param {number[]} values
 * @param {number} columns
 * @param {Scale} scale
 * @param {(index: number) => string} textAt
 */
function painted(values, columns, scale, textAt) {
  const rows = values.length / columns;
  const picture = canvas(rows, columns, (row, at) => scale.colour(values[row * columns + at]));
  picture.className = "heat";
  picture.setAttribute("aria-label", `A heat map of ${rows} rows and ${columns} columns`);
  const reading = el("code");
  picture.addEventListener("pointermove", ({ offsetX, offsetY }) => {
    /** @type {(share: number, count: number) => number} */
    const place = (share, count) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    const row = place(offsetY / picture.clientHeight, rows);
    const column = place(offsetX / picture.clientWidth, columns);
    reading.textContent = `[${row}, ${column}] = ${textAt(row * columns + column)}`;
  });
  return el("div", {}, picture, el("div", { class: "legend" }, scale.legend(), reading));
}

/**
 * Shows the last two axes. A slider goes through the others.
 * @param {number[]} values
 * @param {number[]} shape
 * @param {(index: number) => string} textAt
 */
export function heatMap(values, shape, textAt) {
  const [rows, columns] = shape.slice(-2);
  const scale = new Scale(values);
  const draw = rows <= MOST_WRITTEN.rows && columns <= MOST_WRITTEN.columns ? written : painted;
  const count = elementCount(shape.slice(0, -2));
  const holder = el("div");
  const slider = el("input", { type: "range", max: count - 1, value: 0, "aria-label": "Matrix" });
  const caption = el("span");
  const show = () => {
    const start = slider.valueAsNumber * rows * columns;
    const matrix = values.slice(start, start + rows * columns);
    fill(
      holder,
      draw(matrix, columns, scale, (index) => textAt(start + index)),
    );
    caption.textContent = `Matrix ${slider.valueAsNumber + 1} of ${count}`;
  };
  slider.addEventListener("input", show);
  show();
  return el("div", {}, holder, count > 1 && el("div", { class: "legend" }, slider, caption));
}
