// Requests that show more than one op can. The first is what a newcomer sees.
import { requestText } from "./json.js";

/**
 * @param {string} op
 * @param {string[]} inputs
 * @param {string | string[]} outputs
 * @param {object} [attributes]
 */
export function node(op, inputs, outputs, attributes) {
  return { op, inputs, outputs: [outputs].flat(), attributes };
}

const attention = {
  inputs: { first: 0, tokens: 40, step: 1, rates: [[0.05, 0.12, 0.55]] },
  nodes: [
    node("Range", ["first", "tokens", "step"], "t"),
    node("Unsqueeze", ["t"], "place", { axes: 1 }),
    node("Mul", ["place", "rates"], "angle"),
    node("Cos", ["angle"], "c"),
    node("Sin", ["angle"], "s"),
    node("Concat", ["c", "s"], "q", { axis: 1 }),
    node("Linear", ["q", "q"], "scores"),
    node("Softmax", ["scores"], "weights"),
  ],
  outputs: ["weights"],
  parameters: { precision: "bf16", report: "profile" },
};

const clusters = {
  inputs: {
    centres: [[[0, 0, 0, 0]], [[5, 1, 0, 2]], [[1, 5, 2, 0]], [[5, 6, 1, 3]]],
  },
  nodes: [
    node("RandomNormal", [], "noise", { shape: [4, 80, 4], seed: 1 }),
    node("Add", ["centres", "noise"], "blobs"),
    node("Flatten", ["blobs"], "X", { axis: 2 }),
    node("KMeansFit", ["X"], ["found", "labels"], { n_clusters: 4, random_state: 0 }),
    node("PCAFit", ["X"], ["axes", "mean"], { n_components: 2 }),
    node("PCATransform", ["X", "axes", "mean"], "embedding"),
  ],
  outputs: ["embedding", "labels"],
};

const circuit = {
  attributes: {
    qasm:
      "OPENQASM 2.0; qreg q[3]; creg c[3]; h q[0]; cx q[0], q[1]; cx q[1], q[2]; " +
      "ry(0.7) q; measure q -> c;",
    shots: 1000,
    seed: 1,
  },
};

const descent = {
  inputs: {
    x: [
      [1, 0],
      [1, 1],
      [1, 2],
    ],
    y: [[1], [3], [5]],
    w: [[0, 0]],
    rate: 0.03,
    "loss.grad": 1,
  },
  nodes: [
    node("Linear", ["x", "w"], "guess"),
    node("Sub", ["guess", "y"], "miss"),
    node("ReduceL2", ["miss"], "norm", { keepdims: 0 }),
    node("Mul", ["norm", "norm"], "loss"),
    node("Mul", ["rate", "w.grad"], "change"),
    node("Sub", ["w", "change"], "next"),
  ],
  outputs: ["norm", { name: "next", last: true }],
  repeat: { count: 80, feed: { w: "next" }, stream: true },
};

/** @type {Map<string, Task>} */
export const EXAMPLES = new Map([
  [
    "attention",
    {
      title: "Attention weights",
      summary:
        "How 40 positions attend to each other: a graph of eight ops, with its product in BF16.",
      path: "v1/run",
      text: requestText(attention),
    },
  ],
  [
    "clusters",
    {
      title: "Clusters",
      summary: "Draws 320 points, finds their clusters by k-means, and projects them by PCA.",
      path: "v1/run",
      text: requestText(clusters),
    },
  ],
  [
    "circuit",
    {
      title: "Quantum circuit",
      summary: "Entangles three qubits, turns each a little, and measures them 1,000 times.",
      path: "v1/ops/Circuit",
      text: requestText(circuit),
    },
  ],
  [
    "descent",
    {
      title: "Gradient descent",
      summary: "Fits a line to three points in a loop on the device, which streams each step.",
      path: "v1/run",
      text: requestText(descent),
    },
  ],
]);
