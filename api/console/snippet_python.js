// A request as a Python program. Numbers stay Python's own, which have no width, so the server
// gives them the types that it gives the JSON.
import { layOut, Numeral } from "./json.js";

/** @typedef {import("./snippets.js").Source} Source */

const NOT_FINITE = new Map([
  ["NaN", 'float("nan")'],
  ["Infinity", 'float("inf")'],
  ["-Infinity", 'float("-inf")'],
]);

/** @param {string} text */
function number(text) {
  if (text === "-0") return "-0.0";
  // As a float, an integer this long would be rounded.
  if (/^-?\d{16,}\.0+$/.test(text)) return text.split(".")[0];
  return NOT_FINITE.get(text) ?? text;
}

/** @type {import("./json.js").Spelling} */
function spell(scalar) {
  if (scalar instanceof Numeral) return number(scalar.text);
  if (typeof scalar === "string") return JSON.stringify(scalar);
  if (scalar === null) return "None";
  return scalar ? "True" : "False";
}

/**
 * In a bare array the server reads "NaN" as a number, where the package would see text.
 * @param {Json} value
 * @returns {Json}
 */
function unquoted(value) {
  if (Array.isArray(value)) return value.map(unquoted);
  return typeof value === "string" && NOT_FINITE.has(value) ? new Numeral(value) : value;
}

/** @param {Json} inputs */
function withBareArraysUnquoted(inputs) {
  if (!(inputs instanceof Map)) return unquoted(inputs);
  return new Map([...inputs].map(([name, value]) => [name, unquoted(value)]));
}

/** @param {Source} source */
function methodOf({ route, name, streams }) {
  if (route === "ops") return streams ? "client.stream_op" : "client.op";
  const owner = route === "models" ? `client.models[${spell(name)}]` : "client";
  return `${owner}.${streams ? "stream" : "run"}`;
}

/** @param {Source} source */
export function pythonProgram(source) {
  const { url, route, name, request, streams } = source;
  const lines = [...request].map(([member, value]) => {
    const plain = member === "inputs" ? withBareArraysUnquoted(value) : value;
    return `    ${member}=${layOut(plain, spell, "    ", member.length + 5)},\n`;
  });
  if (route === "ops") lines.unshift(`    ${spell(name)},\n`);
  const call = `${methodOf(source)}(\n${lines.join("")})`;
  const streamed = `steps = ${call}
for step in steps:
    print(step.step, step.items())
result = steps.result()`;
  return `import tensorpost

client = tensorpost.Client(${spell(url)})
${streams ? streamed : `result = ${call}`}
for name, value in result.items():
    print(name, value)
`;
}
