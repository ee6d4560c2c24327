// Writes first requests for what a user has stored: a model's inputs, and things to do to a table.
import { call, pathOf } from "./api.js";
import { node } from "./examples.js";
import { elementCount, typeAndShape } from "./format.js";
import { requestText } from "./json.js";

/** A larger input is made on the server, since nobody could edit it. */
const MOST_TYPED = 256;
/** A label with more values than this is taken for a quantity. */
const MOST_CLASSES = 32;
const RANDOM_TYPES = ["FP16", "BF16", "FP32", "FP64"];

/** @param {Port} port */
function sampleShape(port) {
  return port.shape.map((length) => (length < 0 ? 1 : length));
}

/**
 * Integers are 1, which serves as an index, a mask and a size.
 * @param {Port} port
 */
function sampleTensor(port) {
  const { datatype } = port;
  const shape = sampleShape(port);
  const length = elementCount(shape) * (datatype.startsWith("COMPLEX") ? 2 : 1);
  const data = Array.from({ length }, (_, index) => {
    if (datatype === "BYTES") return "text";
    return /INT|BOOL/.test(datatype) ? 1 : Number(Math.sin(index + 1).toFixed(1));
  });
  return { datatype: datatype === "UNKNOWN" ? undefined : datatype, shape, data };
}

/** @param {Port} port */
function sampleNode(port) {
  const shape = sampleShape(port);
  const datatype = port.datatype === "UNKNOWN" ? "FP32" : port.datatype;
  return RANDOM_TYPES.includes(datatype)
    ? node("RandomUniform", [], port.name, { shape, dtype: datatype, seed: 1 })
    : node("ConstantOfShape", [], port.name, { shape, value: { datatype, data: [1] } });
}

/**
 * @param {Model} model
 * @returns {Task}
 */
export function modelTask(model) {
  const large = model.inputs.filter((port) => elementCount(sampleShape(port)) > MOST_TYPED);
  const small = model.inputs.filter((port) => !large.includes(port));
  const inputs = Object.fromEntries(small.map((port) => [port.name, sampleTensor(port)]));
  const summary = 'The inputs are made up. Edit them, or name a stored tensor as "@name".';
  const task = { title: model.name, summary, model };
  if (large.length === 0) {
    return { ...task, path: `${pathOf("models", model.name)}/run`, text: requestText({ inputs }) };
  }
  /** @param {Port[]} ports */
  const sameNames = (ports) => Object.fromEntries(ports.map(({ name }) => [name, name]));
  const called = {
    model: model.name,
    inputs: sameNames(model.inputs),
    outputs: sameNames(model.outputs),
  };
  const nodes = [...large.map(sampleNode), called];
  return { ...task, path: "v1/run", text: requestText({ inputs, nodes }) };
}

/** @typedef {{X: Port, y?: Port, classes?: Port}} Parts The tensors that a CSV file became. */

/**
 * @param {string} name
 * @param {Port[]} tensors
 * @returns {Parts | null} Null unless that tensor could be a table.
 */
export function tableParts(name, tensors) {
  /** @param {string} suffix */
  const find = (suffix) => tensors.find((tensor) => tensor.name === name + suffix);
  const X = find("");
  if (X?.shape.length !== 2 || X.shape[0] < 4 || /BYTES|COMPLEX|FP8/.test(X.datatype)) return null;
  const y = find("/y");
  return y?.shape[0] === X.shape[0] ? { X, y, classes: find("/classes") } : { X };
}

/** @param {Parts} parts */
function clusterRequest({ X, classes }) {
  const attributes = { n_clusters: Math.min(classes?.shape[0] ?? 3, X.shape[0]), random_state: 0 };
  const fit = node("KMeansFit", ["X"], ["centres", "labels"], attributes);
  const inputs = { X: `@${X.name}` };
  if (X.shape[1] < 2) return { inputs, nodes: [fit] };
  const nodes = [
    fit,
    node("PCAFit", ["X"], ["axes", "mean"], { n_components: 2 }),
    node("PCATransform", ["X", "axes", "mean"], "embedding"),
  ];
  return { inputs, nodes, outputs: ["embedding", "labels", "centres"] };
}

/** @param {Parts} parts */
function embedRequest({ X, y, classes }) {
  const perplexity = Math.min(30, Math.floor(X.shape[0] / 3));
  const labels = y?.datatype === "INT64" ? `@${y.name}` : undefined;
  const inputs = { X: `@${X.name}`, labels, classes: labels && classes && `@${classes.name}` };
  return {
    inputs,
    nodes: [node("TSNE", ["X"], "embedding", { perplexity, random_state: 0 })],
    outputs: ["embedding", labels && "labels", inputs.classes && "classes"].filter(Boolean),
  };
}

/**
 * Whole numbers may be codes or prices. Codes are few, and come again and again.
 * @param {Port} y
 */
async function holdsCodes(y) {
  const nodes = [
    node("Unique", ["y"], "values"),
    node("Slice", ["values", "start", "end"], "first"),
  ];
  const inputs = { y: `@${y.name}`, start: [0], end: [MOST_CLASSES + 1] };
  const reply = await call("v1/run", { method: "POST", body: JSON.stringify({ inputs, nodes }) });
  /** @type {unknown[]} */
  const values = reply.outputs[0].data;
  const areFew = values.length <= Math.min(MOST_CLASSES, y.shape[0] / 2);
  return areFew && values.every((value) => Number.isInteger(Number(value)));
}

/** @param {Parts} parts */
async function hasClasses({ y, classes }) {
  if (!y) return false;
  if (/BOOL|BYTES/.test(y.datatype) || (classes && y.datatype === "INT64")) return true;
  return holdsCodes(y);
}

/** @param {Parts} parts */
async function forestRequest(parts) {
  const { X, y } = parts;
  const task = (await hasClasses(parts)) ? "classification" : "regression";
  return {
    inputs: { X: `@${X.name}`, y: `@${y?.name}` },
    attributes: { task, random_state: 0 },
    outputs: ["feature_importances", { name: "forest", store: `${X.name}/forest` }],
  };
}

/**
 * @typedef {object} Recipe
 * @property {string} id
 * @property {string} label
 * @property {string} path
 * @property {(parts: Parts) => boolean} fits
 * @property {(parts: Parts) => object | Promise<object>} request
 */

/** @type {Recipe[]} */
export const RECIPES = [
  { id: "cluster", label: "k-means", path: "v1/run", fits: () => true, request: clusterRequest },
  {
    id: "embed",
    label: "t-SNE",
    path: "v1/run",
    fits: ({ X }) => X.shape[1] > 1,
    request: embedRequest,
  },
  {
    id: "forest",
    label: "Random forest",
    path: "v1/ops/RandomForestFit",
    fits: ({ y }) => Boolean(y),
    request: forestRequest,
  },
];

/**
 * @param {Recipe} recipe
 * @param {Parts} parts
 * @returns {Promise<Task>}
 */
export async function tableTask(recipe, parts) {
  return {
    title: `${recipe.label} on ${parts.X.name}`,
    summary: `The stored table is ${typeAndShape(parts.X)}.`,
    path: recipe.path,
    text: requestText(await recipe.request(parts)),
  };
}
