// JSON with nothing lost. JSON.parse rounds 64-bit integers, makes 1.0 into 1, reorders keys that
// look like numbers and refuses NaN, and each of those changes what a request means.

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const NUMBER = String.raw`-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?`;
const TOKEN = new RegExp(`${STRING}|${NUMBER}|NaN|-?Infinity|true|false|null|\\S`, "g");
const MOST_DEPTH = 64;
const LINE_WIDTH = 70;

/** A number as it was written. */
export class Numeral {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  get isInteger() {
    return /^-?\d+$/.test(this.text);
  }
}

/** @typedef {Map<string, [number, number]>} Spans Where each field starts and ends in the text. */

class Parser {
  /**
   * @param {string} text
   * @param {Spans} [spans]
   */
  constructor(text, spans) {
    this.text = text;
    this.spans = spans;
    this.tokens = text.matchAll(TOKEN);
    this.token = "";
    this.start = 0;
    this.end = 0; // of the token before
    this.take();
  }

  take() {
    const taken = this.token;
    const next = this.tokens.next().value;
    this.end = this.start + taken.length;
    this.token = next ? next[0] : "";
    this.start = next ? next.index : this.text.length;
    return taken;
  }

  /** @param {string} problem */
  error(problem) {
    const line = this.text.slice(0, this.start).split("\n").length;
    return new SyntaxError(`line ${line} ${problem}`);
  }

  /** @param {string} token */
  expect(token) {
    if (this.token !== token) throw this.error(`needs ${token || "to end"}`);
    this.take();
  }

  /**
   * @param {string} closer
   * @param {() => void} readEntry
   */
  entries(closer, readEntry) {
    this.take();
    for (let count = 0; this.token !== closer; count++) {
      if (count > 0) this.expect(",");
      readEntry();
    }
    this.take();
  }

  /** @returns {string} */
  string() {
    if (!this.token.startsWith('"')) throw this.error("needs a name in double quotes");
    try {
      return JSON.parse(this.take());
    } catch {
      throw this.error("has a broken string");
    }
  }

  /**
   * @param {string} field
   * @param {number} depth
   */
  object(field, depth) {
    /** @type {JsonObject} */
    const members = new Map();
    this.entries("}", () => {
      const start = this.start;
      const key = this.string();
      if (members.has(key)) throw this.error(`gives "${key}" twice`);
      this.expect(":");
      members.set(key, this.value(field ? `${field}.${key}` : key, depth + 1, start));
    });
    return members;
  }

  /**
   * @param {string} field
   * @param {number} depth
   */
  array(field, depth) {
    /** @type {Json[]} */
    const items = [];
    this.entries("]", () => items.push(this.value(`${field}[${items.length}]`, depth + 1)));
    return items;
  }

  /** @returns {Json} */
  scalar() {
    if (this.token.startsWith('"')) return this.string();
    if (/^(true|false|null)$/.test(this.token)) return JSON.parse(this.take());
    if (/\d|NaN|Infinity/.test(this.token)) return new Numeral(this.take());
    throw this.error("needs a value");
  }

  /**
   * @param {string} field
   * @param {number} depth
   * @returns {Json}
   */
  value(field, depth, start = this.start) {
    if (depth > MOST_DEPTH) throw this.error("is nested too deeply");
    let value;
    if (this.token === "{") value = this.object(field, depth);
    else if (this.token === "[") value = this.array(field, depth);
    else value = this.scalar();
    this.spans?.set(field, [start, this.end]);
    return value;
  }
}

/**
 * Throws a SyntaxError that names the line.
 * @param {string} text
 * @param {Spans} [spans] Filled by field, spelled as in the server's errors: nodes[2].inputs.
 */
export function parse(text, spans) {
  const parser = new Parser(text, spans);
  const value = parser.value("", 0);
  parser.expect("");
  return value;
}

/** @param {string} text */
export function parseRequest(text) {
  const request = parse(text);
  if (!(request instanceof Map)) throw new SyntaxError("it needs braces round it");
  return request;
}

/**
 * JSON.parse, but an integer that a double cannot hold comes as a string of its digits.
 * @param {string} text
 */
export function parseReply(text) {
  if (!/[[,]-?\d{16}/.test(text)) return JSON.parse(text);
  /** @param {string} token */
  const quoteLong = (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  return JSON.parse(text.replace(TOKEN, quoteLong));
}

/** @typedef {(scalar: null | boolean | string | Numeral) => string} Spelling */

/** @type {Spelling} */
export function spellJson(scalar) {
  return scalar instanceof Numeral ? scalar.text : JSON.stringify(scalar);
}

/**
 * @param {Json} value
 * @param {Spelling} spell
 * @returns {string}
 */
export function oneLine(value, spell = spellJson) {
  if (Array.isArray(value)) return `[${value.map((item) => oneLine(item, spell)).join(", ")}]`;
  if (!(value instanceof Map)) return spell(value);
  const members = [...value].map(([key, item]) => `${spell(key)}: ${oneLine(item, spell)}`);
  return `{${members.join(", ")}}`;
}

/**
 * Joins pieces with commas, starting a line wherever the next would not fit.
 * @param {string[]} pieces
 * @param {string} indent
 */
export function flow(pieces, indent) {
  const lines = [];
  let line = "";
  for (const piece of pieces) {
    const fits = indent.length + line.length + piece.length + 3 <= LINE_WIDTH;
    if (line && (!fits || piece.includes("\n"))) {
      lines.push(line);
      line = "";
    }
    line += line ? `, ${piece}` : piece;
  }
  return [...lines, line].join(`,\n${indent}`);
}

/**
 * Lays a value out over as few lines as stay readable.
 * @param {Json} value
 * @param {Spelling} spell
 * @param {string} indent
 * @param {number} used How much of its first line is taken.
 * @returns {string}
 */
export function layOut(value, spell = spellJson, indent = "", used = 0) {
  const short = oneLine(value, spell);
  const isScalar = !Array.isArray(value) && !(value instanceof Map);
  if (isScalar || short.length === 2 || (used > 0 && used + short.length < LINE_WIDTH))
    return short;
  const inner = `${indent}  `;
  if (Array.isArray(value)) {
    const hugging = value.every((item) => item instanceof Map);
    const items = value.map((item) =>
      item instanceof Map ? hug(item, spell, inner) : layOut(item, spell, inner, inner.length),
    );
    return `[\n${inner}${hugging ? items.join(`,\n${inner}`) : flow(items, inner)}\n${indent}]`;
  }
  return `{\n${inner}${members(value, spell, inner).join(`,\n${inner}`)}\n${indent}}`;
}

/**
 * @param {JsonObject} object
 * @param {Spelling} spell
 * @param {string} indent
 */
function members(object, spell, indent) {
  return [...object].map(([key, item]) => {
    const lead = `${spell(key)}: `;
    return lead + layOut(item, spell, indent, indent.length + lead.length);
  });
}

/**
 * An object in a list, such as a node, with its braces on the lines of its members.
 * @param {JsonObject} object
 * @param {Spelling} spell
 * @param {string} indent
 */
function hug(object, spell, indent) {
  return `{${flow(members(object, spell, `${indent} `), `${indent} `)}}`;
}

/** @param {object} request Made of plain objects, arrays and numbers. */
export function requestText(request) {
  return layOut(parse(JSON.stringify(request)));
}
