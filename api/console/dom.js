// Builds elements. Strings only ever become text nodes, so a user's names cannot become markup.

/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @param {Element} element
 * @param {Child[]} children Those that are false, null or undefined are left out.
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id Of an element of index.html. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  const element = el("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

/** @param {Child[]} children */
export function muted(...children) {
  return el("p", { class: "muted" }, ...children);
}

/**
 * @param {Child} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), ...children);
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = el("tr", {}, ...headings.map((text) => el("th", { scope: "col" }, text)));
  const body = rows.map((row) => el("tr", {}, ...row.map((cell) => el("td", {}, cell))));
  const whole = el("table", {}, el("thead", {}, head), el("tbody", {}, ...body));
  return el("div", { class: "scrolls" }, whole);
}

/**
 * A table whose rows are made a page at a time.
 * @template T
 * @param {string[]} headings
 * @param {T[]} items
 * @param {(item: T) => Child[]} rowOf
 */
export function longTable(headings, items, rowOf) {
  const holder = el("div");
  /** @param {number} count */
  const show = (count) => {
    const rest = items.length - count;
    const more = rest > 0 && button(`Show more (${rest} left)`, () => show(count * 4));
    fill(holder, table(headings, items.slice(0, count).map(rowOf)), more);
  };
  show(50);
  return holder;
}

/** @param {[string, string][]} pairs Each a term and its value. */
export function facts(pairs) {
  const entries = pairs.map(([term, value]) =>
    el("div", {}, el("dt", {}, term), el("dd", {}, value)),
  );
  return el("dl", { class: "facts" }, ...entries);
}

/**
 * A coloured stretch of a bar. Styles are set as properties, which the page's policy allows.
 * @param {string} kind
 * @param {number} start From 0 to 1, as is `length`.
 * @param {number} length
 */
export function stretch(kind, start, length) {
  const element = el("span", { class: kind });
  element.style.left = `${100 * start}%`;
  element.style.width = `${100 * length}%`;
  return element;
}

/**
 * @param {Blob} content
 * @param {string} name
 */
export function saveFile(content, name) {
  const href = URL.createObjectURL(content);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
