// Bars, lines and points, as SVG that is drawn for the width that it gets.
import { el, fill, svg } from "./dom.js";
import { extent, rounded } from "./format.js";

const MARGIN = { left: 52, right: 12, top: 10, bottom: 22 };
const LETTER_WIDTH = 7;
const MOST_POINTS = 5000;
export const COLOUR_COUNT = 10;

/**
 * @param {number} low
 * @param {number} high
 * @param {number} least The smallest step allowed.
 */
function ticks(low, high, least = 0) {
  const rough = Math.max((high - low) / 4, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 10) || 0;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** A chart's two scales, and its grid. */
class Frame {
  /**
   * @param {number} width
   * @param {number} height
   * @param {number[]} across The range of x.
   * @param {number[]} up
   */
  constructor(width, height, across, up) {
    this.width = width;
    this.height = height;
    this.across = across[0] < across[1] ? across : [across[0], across[0] + 1];
    this.up = up[0] < up[1] ? up : [up[0], up[0] + (Math.abs(up[0]) || 1)];
  }

  /** @param {number} value */
  x(value) {
    const [low, high] = this.across;
    return MARGIN.left + ((value - low) / (high - low)) * (this.width - MARGIN.left - MARGIN.right);
  }

  /** @param {number} value */
  y(value) {
    const [low, high] = this.up;
    const room = this.height - MARGIN.top - MARGIN.bottom;
    return MARGIN.top + (1 - (value - low) / (high - low)) * room;
  }

  grid() {
    return ticks(this.up[0], this.up[1]).flatMap((value) => {
      const y = this.y(value);
      return [
        svg("line", { x1: MARGIN.left, x2: this.width - MARGIN.right, y1: y, y2: y }),
        svg("text", { x: MARGIN.left - 8, y: y + 4, "text-anchor": "end" }, rounded(value, 4)),
      ];
    });
  }

  /**
   * @param {number} value
   * @param {string} text
   */
  label(value, text = rounded(value, 4)) {
    return svg("text", { x: this.x(value), y: this.height - 5, "text-anchor": "middle" }, text);
  }

  /** @param {number} least */
  labels(least = 0) {
    return ticks(this.across[0], this.across[1], least).map((value) => this.label(value));
  }
}

/**
 * @param {string} kind
 * @param {string} description For those who cannot see it.
 * @param {number} height
 * @param {(width: number) => SVGElement[]} draw
 */
function chart(kind, description, height, draw) {
  const holder = el("div", { class: `chart ${kind}`, role: "img", "aria-label": description });
  holder.style.height = `${height}px`;
  const observer = new ResizeObserver(() => {
    const width = holder.clientWidth;
    if (!holder.isConnected) observer.disconnect();
    else if (width > 0) fill(holder, svg("svg", { width, height }, ...draw(width)));
  });
  observer.observe(holder);
  return holder;
}

/**
 * @param {string} description
 * @param {number[]} values
 * @param {string[]} names
 */
export function bars(description, values, names, height = 170) {
  return chart("bars", description, height, (width) => {
    const frame = new Frame(width, height, [-0.5, values.length - 0.5], extent([0, ...values]));
    const pitch = frame.x(1) - frame.x(0);
    const thickness = Math.min(pitch * 0.75, 56);
    const longest = Math.max(...names.map((name) => name.length));
    const stride = Math.ceil(((longest + 1) * LETTER_WIDTH) / pitch);
    const marks = values.map((value, index) => {
      const [top, bottom] = extent([frame.y(0), frame.y(value)]);
      const box = { x: frame.x(index) - thickness / 2, y: top, height: bottom - top };
      const tip = svg("title", {}, `${names[index]}: ${value}`);
      return svg("rect", { ...box, width: thickness, rx: 2 }, tip);
    });
    const labels = names.flatMap((name, index) => (index % stride ? [] : frame.label(index, name)));
    return [...frame.grid(), ...marks, ...labels];
  });
}

/**
 * The places to draw: all, or of a long series each stretch's least and greatest, so peaks stay.
 * @param {number[]} values
 */
function placesToDraw(values) {
  const stride = Math.ceil(values.length / MOST_POINTS);
  const places = [];
  for (let start = 0; start < values.length; start += stride) {
    const part = values.slice(start, start + stride);
    const peaks = extent(part).map((value) => start + Math.max(part.indexOf(value), 0));
    places.push(...new Set(extent(peaks)));
  }
  return places;
}

/**
 * A value that is not finite breaks the line.
 * @param {string} description
 * @param {number[]} values
 * @param {{first?: number, fromZero?: boolean, height?: number}} options `first` is the first x.
 */
export function line(description, values, { first = 0, fromZero = false, height = 170 } = {}) {
  const places = placesToDraw(values);
  const range = extent(fromZero ? [0, ...extent(values)] : values);
  return chart("line", description, height, (width) => {
    const frame = new Frame(width, height, [first, first + values.length - 1], range);
    const moves = places.map((place, index) => {
      if (!Number.isFinite(values[place])) return "";
      const point = `${frame.x(first + place).toFixed(1)} ${frame.y(values[place]).toFixed(1)}`;
      return Number.isFinite(values[places[index - 1]]) ? `L${point}` : `M${point}h0`;
    });
    return [...frame.grid(), ...frame.labels(1), svg("path", { d: moves.join("") })];
  });
}

/**
 * @param {string} description
 * @param {number[]} pairs x and y in turn.
 * @param {(row: number) => number} colourOf
 */
export function scatter(description, pairs, colourOf, height = 300) {
  const count = pairs.length / 2;
  const stride = Math.ceil(count / MOST_POINTS);
  const ranges = [0, 1].map((axis) => {
    const [low, high] = extent(pairs.filter((_, index) => index % 2 === axis));
    return [low - (high - low) / 25, high + (high - low) / 25];
  });
  const picture = chart("scatter", description, height, (width) => {
    const frame = new Frame(width, height, ranges[0], ranges[1]);
    const points = [];
    for (let row = 0; row < count; row += stride) {
      const [cx, cy] = [frame.x(pairs[2 * row]), frame.y(pairs[2 * row + 1])];
      const look = { r: count > 1000 ? 2 : 3.5, class: `colour-${colourOf(row) % COLOUR_COUNT}` };
      if (Number.isFinite(cx + cy)) points.push(svg("circle", { cx, cy, ...look }));
    }
    return [...frame.grid(), ...frame.labels(), ...points];
  });
  return el("div", {}, picture, stride > 1 && el("small", {}, `One row in ${stride} is drawn.`));
}
