// What an op or a model takes and gives.
import { card, el, longTable, muted, table } from "./dom.js";
import { size, typeAndShape } from "./format.js";

/**
 * @param {string} name
 * @param {(string | false | undefined)[]} notes
 */
function named(name, ...notes) {
  const note = notes.filter(Boolean).join(", ");
  return el("span", {}, el("code", {}, name), note && el("small", {}, ` ${note}`));
}

/** @param {OpPort} port */
function portRow(port) {
  const name = named(port.name, port.optional && "optional", port.variadic && "several");
  return [name, el("small", {}, port.types.join(" "))];
}

/** @param {OpAttribute} attribute */
function attributeRow({ name, type, required, choices, default: usual }) {
  const takes = type === "number" && choices ? [type, ...choices] : (choices ?? [type]);
  return [named(name), takes.join(", "), required ? "required" : String(usual ?? "") || "–"];
}

/** @param {Op} op */
export function opSignature(op) {
  return card(
    "Signature",
    op.inputs.length > 0 && table(["Input", "Types"], op.inputs.map(portRow)),
    op.attributes.length > 0 &&
      table(["Attribute", "Takes", "Default"], op.attributes.map(attributeRow)),
    table(["Output", "Types"], op.outputs.map(portRow)),
    op.algorithms.length > 0 && muted(`Algorithms: ${op.algorithms.join(", ")}`),
    op.aliases.length > 0 && muted(`Also called ${op.aliases.join(", ")}`),
  );
}

/** @param {Model} model */
export function modelSummary(model) {
  const kind = model.platform.startsWith("onnx") ? "ONNX" : "Graph";
  const nodes = `${model.node_count} node${model.node_count === 1 ? "" : "s"}`;
  return `${kind}, ${nodes}, ${size(model.bytes)}`;
}

/** @param {Model} model */
export function modelPorts(model) {
  const ports = [
    ...model.inputs.map((port) => ({ role: "input", port })),
    ...model.outputs.map((port) => ({ role: "output", port })),
  ];
  return longTable(["Name", "Role", "Type and shape (-1 is free)"], ports, ({ role, port }) => [
    named(port.name),
    role,
    typeAndShape(port),
  ]);
}
