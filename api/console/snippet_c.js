// A request as a C program. Each part gets its own typed call where that means exactly the same,
// and otherwise goes as JSON, which the library passes on digit for digit.
import { elementCount } from "./format.js";
import { flow, layOut, Numeral, oneLine } from "./json.js";

/** @typedef {import("./snippets.js").Source} Source */

const PRINT = `static void print(const tp_result *result) {
    for (size_t i = 0; i < tp_result_count(result); i++) {
        const tp_tensor *t = tp_result_tensor(result, i);
        printf("%s %s", t->name, tp_datatype_name(t->datatype));
        for (size_t j = 0; t->data && j < t->count && j < 16; j++) {
            if (t->datatype == TP_FP32)
                printf(" %.9g", ((const float *)t->data)[j]);
            else if (t->datatype == TP_FP64)
                printf(" %.17g", ((const double *)t->data)[j]);
            else if (t->datatype == TP_INT64)
                printf(" %" PRId64, ((const int64_t *)t->data)[j]);
        }
        puts(t->count > 16 ? " ..." : "");
    }
}
`;

const ON_STEP = String.raw`static bool on_step(void *context, int64_t step, const tp_result *outputs) {
    (void)context;
    printf("step %" PRId64 "\n", step);
    print(outputs);
    return true;
}
`;

/** @param {string} text A doubled ? could start a trigraph. */
function literal(text) {
  /** @param {string} letter */
  const octal = (letter) =>
    [...new TextEncoder().encode(letter)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`);
  const escaped = text
    .replace(/["\\]|(?<=\?)\?/g, "\\$&")
    .replace(/\p{C}/gu, (letter) => (letter === "\n" ? "\\n" : octal(letter).join("")));
  return `"${escaped}"`;
}

/** @param {Json} value */
function jsonLiteral(value) {
  if (oneLine(value).length < 70) return literal(oneLine(value));
  return layOut(value).split("\n").map(literal).join("\n        ");
}

/**
 * @param {Json | undefined} value
 * @returns {value is string}
 */
function isText(value) {
  return typeof value === "string" && !value.includes("\0");
}

/**
 * A constant of an array of that datatype, or null if C has no plain one.
 * @param {Json} value
 * @param {string} datatype
 */
function constant(value, datatype) {
  if (!(value instanceof Numeral)) return null;
  const { text } = value;
  if (datatype === "INT64") {
    return value.isInteger && BigInt(text.replace("-", "")) < 2n ** 63n ? text : null;
  }
  if (/NaN|Infinity/.test(text)) return text.toUpperCase();
  const size = Math.abs(Number(text));
  if (size > 1e38 || (size < 1e-37 && /[1-9]/.test(text))) return null;
  if (value.isInteger && size < 2 ** 24 && text !== "-0") return text;
  return `${text}${value.isInteger ? ".0" : ""}${datatype === "FP32" ? "f" : ""}`;
}

/**
 * The shape and elements of nested arrays; null if they are ragged.
 * @param {Json} data
 */
function flatten(data) {
  const shape = [];
  let elements = [data];
  for (let first = data; Array.isArray(first); first = elements[0]) {
    const { length } = first;
    if (!elements.every((row) => Array.isArray(row) && row.length === length)) return null;
    shape.push(length);
    elements = elements.flat();
  }
  return { shape, elements };
}

/**
 * @param {Json} value An input.
 * @param {string} usual The datatype of bare numbers, or "" if only the server can tell.
 */
function arrayOf(value, usual) {
  const full = value instanceof Map ? value : new Map().set("data", value);
  if (![...full.keys()].every((key) => ["datatype", "shape", "data"].includes(key))) return null;
  const datatype = full.get("datatype") ?? usual;
  const type = new Map().set("FP32", "float").set("FP64", "double").set("INT64", "int64_t");
  const flat = flatten(full.get("data") ?? null);
  if (!type.has(datatype) || !flat || flat.elements.length === 0) return null;
  const given = full.has("shape") ? oneLine(full.get("shape")) : `[${flat.shape.join(", ")}]`;
  if (!/^\[[\d, ]*\]$/.test(given)) return null;
  /** @type {number[]} */
  const shape = JSON.parse(given);
  const constants = flat.elements.map((element) => constant(element, datatype) ?? "");
  if (constants.includes("") || constants.length !== elementCount(shape)) return null;
  return { type: type.get(datatype), datatype, shape, constants };
}

/**
 * Bare numbers are FP32 when an op takes that for each input and none says otherwise. Circuit
 * alone prefers FP64.
 * @param {JsonObject} inputs
 * @param {Op | undefined} op
 */
function usualDatatype(inputs, op) {
  const isPlain = [...inputs].every(([name, value]) => {
    const port = op?.inputs.find((each) => each.name === name && !each.variadic);
    return port?.types.includes("FP32") && !(value instanceof Map) && arrayOf(value, "FP32");
  });
  return isPlain && op?.name !== "Circuit" ? "FP32" : "";
}

/**
 * @param {JsonObject} inputs
 * @param {Op | undefined} op
 */
function inputCalls(inputs, op) {
  const usual = usualDatatype(inputs, op);
  return [...inputs].flatMap(([name, value], index) => {
    const lead = `request, ${literal(name)}`;
    if (isText(value) && value.startsWith("@")) {
      return `tp_input_stored(${lead}, ${literal(value.slice(1))});`;
    }
    const array = arrayOf(value, usual);
    if (!array) return `tp_input_json(${lead}, ${jsonLiteral(value)});`;
    const data = `input${index}`;
    const shape = array.shape.length ? `TP_SHAPE(${array.shape.join(", ")})` : "0, NULL";
    return [
      `static const ${array.type} ${data}[] = {${flow(array.constants, "        ")}};`,
      `tp_input(${lead}, TP_${array.datatype}, ${shape}, ${data}, sizeof ${data});`,
    ];
  });
}

/** @param {JsonObject} attributes */
function attributeCalls(attributes) {
  return [...attributes].map(([name, value]) => {
    const lead = `request, ${literal(name)}`;
    const integer = constant(value, "INT64");
    if (integer && integer !== "-0") return `tp_attribute_int(${lead}, ${integer});`;
    if (isText(value)) return `tp_attribute_string(${lead}, ${literal(value)});`;
    return `tp_attribute_json(${lead}, ${jsonLiteral(value)});`;
  });
}

/** @param {Json | undefined} names */
function nameList(names) {
  if (!Array.isArray(names) || !names.every(isText)) return null;
  return `TP_NAMES(${names.map(literal).join(", ") || "NULL"})`;
}

/**
 * Null for a node that is more than an op with its inputs, outputs and attributes.
 * @param {Json} node
 */
function nodeCalls(node) {
  if (!(node instanceof Map)) return null;
  const { op, inputs, outputs, attributes = new Map(), ...rest } = Object.fromEntries(node);
  const lists = [nameList(inputs), nameList(outputs)];
  const isPlain = !lists.includes(null) && Object.keys(rest).length === 0;
  if (!isPlain || !isText(op) || !(attributes instanceof Map)) return null;
  return [`tp_node(request, ${literal(op)}, ${lists.join(", ")});`, ...attributeCalls(attributes)];
}

/**
 * Null where a member has no calls of its own.
 * @param {string} member
 * @param {Json} value
 * @param {Op | undefined} op
 */
function memberCalls(member, value, op) {
  if (value instanceof Map) {
    if (member === "inputs") return inputCalls(value, op);
    if (member === "attributes") return attributeCalls(value);
    const pairs = [...value];
    if (member !== "parameters" || !pairs.every((pair) => pair.every(isText))) return null;
    return pairs.map(
      (pair) => `tp_parameter_string(request, ${pair.map(String).map(literal).join(", ")});`,
    );
  }
  if (!Array.isArray(value)) return null;
  if (member === "outputs" && value.every(isText)) {
    return value.map((name) => `tp_output(request, ${literal(name)});`);
  }
  const nodes = member === "nodes" ? value.map(nodeCalls) : [null];
  return nodes.includes(null) ? null : nodes.flatMap((calls) => calls ?? []);
}

/**
 * The library knows inputs by name alone, so those that go by position get their ports' names.
 * @param {Json[]} list
 * @param {{name: string, variadic?: boolean}[]} ports
 */
function byName(list, ports) {
  /** @type {JsonObject} */
  const inputs = new Map();
  const variadic = ports.find((port) => port.variadic);
  const rest = [];
  for (const [place, entry] of list.entries()) {
    const own = entry instanceof Map && entry.get("name");
    const name = typeof own === "string" ? own : (ports[place] ?? variadic)?.name;
    if (entry === null || entry === "") continue;
    if (!name || inputs.has(name))
      throw new SyntaxError(`inputs[${place}] needs a name of its own`);
    if (name === variadic?.name) rest.push(entry);
    else inputs.set(name, entry);
  }
  return variadic && rest.length > 0 ? inputs.set(variadic.name, rest) : inputs;
}

/** @param {Source} source */
export function cProgram({ url, route, name, op, model, request, streams }) {
  const inputs = request.get("inputs");
  const ports = op?.inputs ?? (route === "models" && model ? model.inputs : []);
  if (Array.isArray(inputs)) request.set("inputs", byName(inputs, ports));
  const named = `tp_request_${route === "ops" ? "op" : "model"}(${literal(name)})`;
  const calls = [...request].flatMap(
    ([member, value]) =>
      memberCalls(member, value, op) ??
      `tp_request_json(request, ${jsonLiteral(new Map().set(member, value))});`,
  );
  const run = streams ? "tp_stream(client, request, on_step, NULL" : "tp_run(client, request";
  return String.raw`/* cc request.c $(pkg-config --cflags --libs tensorpost) */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorpost.h>

static tp_request *make_request(void) {
    tp_request *request = ${route === "run" ? "tp_request_graph()" : named};
    ${[...calls, "return request;"].join("\n    ")}
}

${streams ? `${PRINT}\n${ON_STEP}` : PRINT}
int main(void) {
    tp_client *client = tp_client_create(${literal(url)});
    tp_client_set_api_key(client, getenv("TENSORPOST_API_KEY"));
    tp_request *request = make_request();
    tp_result *result;
    tp_status status = ${run}, &result);
    if (status == TP_OK)
        print(result);
    else
        fprintf(stderr, "%s\n", tp_last_error(client)->message);
    tp_result_destroy(result);
    tp_request_destroy(request);
    tp_client_destroy(client);
    return status != TP_OK;
}
`;
}
