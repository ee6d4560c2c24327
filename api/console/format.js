// Numbers, sizes and times as people read them.

/**
 * @param {number} number
 * @param {number} digits
 */
export function rounded(number, digits = 3) {
  if (!Number.isFinite(number) || (Number.isInteger(number) && Math.abs(number) < 1e7)) {
    return String(number);
  }
  const near = Number(number.toPrecision(digits));
  return Math.abs(near) < 1e-3 || Math.abs(near) >= 1e7 ? near.toExponential() : String(near);
}

/** @param {number} microseconds */
export function duration(microseconds) {
  if (microseconds >= 1e6) return `${rounded(microseconds / 1e6)} s`;
  if (microseconds >= 1e3) return `${rounded(microseconds / 1e3)} ms`;
  return `${rounded(microseconds)} µs`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${rounded(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {Port} tensor */
export function typeAndShape(tensor) {
  return `${tensor.datatype} [${tensor.shape.join(", ")}]`;
}

/** @param {number[]} shape */
export function elementCount(shape) {
  return shape.reduce((count, length) => count * length, 1);
}

/** @param {TensorElement} element */
export function exact(element) {
  return Object.is(element, -0) ? "-0" : String(element);
}

/**
 * The least and the greatest of those that are finite; [0, 0] if none is.
 * @param {Iterable<number>} numbers
 * @returns {[number, number]}
 */
export function extent(numbers) {
  let low = Infinity;
  let high = -Infinity;
  for (const number of numbers) {
    if (!Number.isFinite(number)) continue;
    low = Math.min(low, number);
    high = Math.max(high, number);
  }
  return low <= high ? [low, high] : [0, 0];
}
