"""Writes recurrent.jsonl: LSTM, GRU and RNN, forward and backward.

Answers come from PyTorch's own layers, from ONNX's reference, and, for the options that neither
has, from ONNX's equations under PyTorch's autograd.
"""

from collections.abc import Callable, Iterator
from typing import Any

import onnx.helper
import torch
import torch.nn.functional as F
from common import Json, datatype, error_case, op_case, random, write
from onnx.reference import ReferenceEvaluator
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Tensors = dict[str, Tensor]
Layer = Callable[[str, Tensors, Json], list[Tensor]]

STEPS, BATCH, FEATURES, HIDDEN = 4, 3, 2, 3
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
PORTS = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
OUTPUTS = ["Y", "Y_h", "Y_c"]
STATES = "B initial_h initial_c"
DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}

# Each with the defaults of its alpha and beta.
FUNCTIONS: dict[str, tuple[Callable[..., Tensor], list[float]]] = {
    "Relu": (torch.relu, []),
    "Tanh": (torch.tanh, []),
    "Sigmoid": (torch.sigmoid, []),
    "Affine": (lambda x, a, b: a * x + b, [1, 0]),
    "LeakyRelu": (F.leaky_relu, [0.01]),
    "ThresholdedRelu": (lambda x, a: torch.where(x >= a, x, 0), [1]),
    "ScaledTanh": (lambda x, a, b: a * torch.tanh(b * x), [1, 1]),
    "HardSigmoid": (lambda x, a, b: (a * x + b).clamp(0, 1), [0.2, 0.5]),
    "Elu": (F.elu, [1]),
    "Softsign": (F.softsign, []),
    "Softplus": (F.softplus, []),
}

# Rounding errors pass from step to step.
TOLERANCES = {
    torch.float64: (1e-11, 1e-10),
    torch.float32: (5e-6, 2e-5),
    torch.float16: (4e-3, 4e-3),
    torch.bfloat16: (3e-2, 3e-2),
}


def direction_count(attributes: Json) -> int:
    return 2 if attributes.get("direction") == "bidirectional" else 1


def draw(op: str, optional: str, attributes: Json) -> Tensors:
    """X, W, R and those of the `optional` inputs that the op has."""
    count, rows = direction_count(attributes), GATES[op] * HIDDEN
    batch_first = attributes.get("layout")
    state = (BATCH, count, HIDDEN) if batch_first else (count, BATCH, HIDDEN)
    shapes = {
        "X": (BATCH, STEPS, FEATURES) if batch_first else (STEPS, BATCH, FEATURES),
        "W": (count, rows, FEATURES),
        "R": (count, rows, HIDDEN),
        "B": (count, 2 * rows),
        "initial_h": state,
    }
    if op == "LSTM":
        shapes |= {"initial_c": state, "P": (count, 3 * HIDDEN)}
    names = ["X", "W", "R", *optional.split()]
    inputs = {name: random(shapes[name], torch.float64, -1, 1) for name in shapes if name in names}
    if "sequence_lens" in names:
        inputs["sequence_lens"] = torch.tensor([2, STEPS, 1], dtype=torch.int32)
    return inputs


def pytorch_layer(op: str, inputs: Tensors, attributes: Json) -> list[Tensor]:
    count = direction_count(attributes)
    options = {"nonlinearity": "relu"} if "activations" in attributes else {}
    module = getattr(torch.nn, op)(FEATURES, HIDDEN, bidirectional=count == 2, **options)
    parameters = {}
    for d, suffix in enumerate(["l0", "l0_reverse"][:count]):
        values = [inputs["W"][d], inputs["R"][d], *inputs["B"][d].chunk(2)]
        for name, value in zip(
            ["weight_ih", "weight_hh", "bias_ih", "bias_hh"], values, strict=True
        ):
            parameters[f"{name}_{suffix}"] = value
    lengths = inputs.get("sequence_lens", torch.full((BATCH,), STEPS))
    packed = pack_padded_sequence(inputs["X"], lengths, enforce_sorted=False)
    state = (inputs["initial_h"], inputs["initial_c"]) if op == "LSTM" else inputs["initial_h"]
    y, final = torch.func.functional_call(module, parameters, (packed, state))
    y = pad_packed_sequence(y)[0].reshape(STEPS, BATCH, count, HIDDEN).transpose(1, 2)
    return [y, *final] if op == "LSTM" else [y, final]


def read_functions(op: str, attributes: Json) -> list[Callable[[Tensor], Tensor]]:
    given = [iter(attributes.get(f"activation_{name}", [])) for name in ("alpha", "beta")]

    def bind(name: str) -> Callable[[Tensor], Tensor]:
        function, defaults = FUNCTIONS[name]
        parameters = [next(given[i], default) for i, default in enumerate(defaults)]
        return lambda x: function(x, *parameters)

    names = attributes.get("activations", DEFAULTS[op] * direction_count(attributes))
    return [bind(name) for name in names]


def step(op: str, attributes: Json, cell: Any, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    """ONNX's equations. `cell` holds one direction's W, R, B, P and functions."""
    w, r, b, p, functions = cell
    clip = attributes.get("clip", torch.inf)
    wb, rb = b.chunk(2)
    xs, hs = (x @ w.T + wb).chunk(GATES[op], 1), (h @ r.T + rb).chunk(GATES[op], 1)

    def gate(which: int, value: Tensor) -> Tensor:
        result: Tensor = functions[which](value.clamp(-clip, clip))
        return result

    if op == "RNN":
        return [gate(0, xs[0] + hs[0]), c]
    if op == "GRU":
        update, reset = gate(0, xs[0] + hs[0]), gate(0, xs[1] + hs[1])
        before = attributes.get("linear_before_reset")
        rest = reset * hs[2] if before else (reset * h) @ r.chunk(3)[2].T + rb.chunk(3)[2]
        return [(1 - update) * gate(1, xs[2] + rest) + update * h, c]
    pi, po, pf = p.chunk(3)
    i = gate(0, xs[0] + hs[0] + pi * c)
    f = 1 - i if attributes.get("input_forget") else gate(0, xs[2] + hs[2] + pf * c)
    c = f * c + i * gate(1, xs[3] + hs[3])
    return [gate(0, xs[1] + hs[1] + po * c) * functions[2](c), c]


def equations_layer(op: str, inputs: Tensors, attributes: Json) -> list[Tensor]:
    count, each = direction_count(attributes), len(DEFAULTS[op])
    batch_first = attributes.get("layout")
    functions = read_functions(op, attributes)

    def given(name: str, *shape: int) -> Tensor:
        if name not in inputs:
            return torch.zeros(shape, dtype=torch.float64)
        return inputs[name].transpose(0, 1) if batch_first and len(shape) == 3 else inputs[name]

    xs = given("X", STEPS, BATCH, FEATURES)
    lengths = inputs.get("sequence_lens", torch.full((BATCH,), STEPS))
    results = []
    for d in range(count):
        b, p = given("B", count, 2 * GATES[op] * HIDDEN)[d], given("P", count, 3 * HIDDEN)[d]
        cell = (inputs["W"][d], inputs["R"][d], b, p, functions[d * each :])
        h, c = (given(name, count, BATCH, HIDDEN)[d] for name in ("initial_h", "initial_c"))
        ys = {}
        reverse = d == 1 or attributes.get("direction") == "reverse"
        for t in sorted(range(STEPS), reverse=reverse):
            active = (t < lengths)[:, None]
            new_h, new_c = step(op, attributes, cell, xs[t], h, c)
            h, c, ys[t] = new_h.where(active, h), new_c.where(active, c), new_h.where(active, 0)
        results.append((torch.stack([ys[t] for t in range(STEPS)]), h, c))
    y, h, c = (torch.stack(parts) for parts in zip(*results, strict=True))
    outputs = [y.transpose(0, 1), h, c][: 3 if op == "LSTM" else 2]
    return [output.movedim(-2, 0) for output in outputs] if batch_first else outputs


def reference_layer(op: str, inputs: Tensors, attributes: Json) -> list[Tensor]:
    ports = [name if name in inputs else "" for name in PORTS[: 8 if op == "LSTM" else 6]]
    node = onnx.helper.make_node(op, ports, OUTPUTS[:2], hidden_size=HIDDEN, **attributes)
    outputs = ReferenceEvaluator(node).run(None, {k: v.numpy() for k, v in inputs.items()})
    return [torch.tensor(output) for output in outputs]


def layer_case(
    layer: Layer,
    op: str,
    optional: str,
    attributes: Json,
    algorithm: str,
    seeded: str = "Y Y_h Y_c",
    dtype: torch.dtype = torch.float32,
) -> Json:
    """Asks for the outputs and, given seeds at those in `seeded`, for every gradient."""
    inputs = draw(op, optional, attributes)
    floats = {k: v.requires_grad_(bool(seeded)) for k, v in inputs.items() if v.is_floating_point()}
    wanted = dict(zip(OUTPUTS, layer(op, inputs, attributes), strict=False))
    seeds = {k: random(v.shape, v.dtype, -1, 1) for k, v in wanted.items() if k in seeded.split()}
    if seeds:
        outputs = [wanted[name] for name in seeds]
        gradients = torch.autograd.grad(outputs, list(floats.values()), list(seeds.values()))
        wanted |= {f"{name}.grad": value for name, value in zip(floats, gradients, strict=True)}
    sent = floats | {f"{name}.grad": seed for name, seed in seeds.items()}
    name = f"{op} {datatype(dtype)} {algorithm} by {layer.__name__}, with {optional} {attributes}"
    case = op_case(
        f"{name}, seeded at {seeded}" if seeds else name,
        op,
        inputs | {k: v.detach().to(dtype) for k, v in sent.items()},
        [value.detach().to(dtype) for value in wanted.values()],
        attributes,
        TOLERANCES[dtype],
        outputs=list(wanted),
        parameters={"algorithm": algorithm},
    )
    case["steps"][0]["expect"]["algorithm"] = algorithm
    return case


def pytorch_cases(algorithm: str) -> Iterator[Json]:
    order: Json = {"gate_order": "pytorch"}
    both = {"direction": "bidirectional"}
    for op, form in [("LSTM", order), ("GRU", order | {"linear_before_reset": 1}), ("RNN", {})]:
        yield layer_case(pytorch_layer, op, f"{STATES} sequence_lens", form | both, algorithm)
    yield layer_case(pytorch_layer, "RNN", STATES, {"activations": ["Relu"]}, algorithm, "Y_h")
    for dtype in (torch.float64, torch.float16, torch.bfloat16):
        yield layer_case(pytorch_layer, "LSTM", STATES, order, algorithm, "Y", dtype)


def reference_cases(algorithm: str) -> Iterator[Json]:
    yield layer_case(reference_layer, "LSTM", f"{STATES} P", {}, algorithm, "")
    yield layer_case(reference_layer, "GRU", STATES, {}, algorithm, "")
    yield layer_case(reference_layer, "RNN", "B", {}, algorithm, "")


EVERYTHING = f"{STATES} P sequence_lens"
OPTIONS: list[tuple[str, str, Json, str]] = [
    ("LSTM", EVERYTHING, {"direction": "bidirectional", "layout": 1, "clip": 0.7}, "Y Y_h Y_c"),
    ("LSTM", "B P", {"direction": "reverse", "input_forget": 1}, "Y_c"),
    ("GRU", EVERYTHING, {"direction": "bidirectional", "layout": 1}, "Y Y_h"),
    ("GRU", "", {"direction": "reverse", "clip": 0.7, "linear_before_reset": 1}, "Y_h"),
    (
        "LSTM",
        STATES,
        {
            "direction": "bidirectional",
            "activations": ["HardSigmoid", "Elu", "Softsign", "Sigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [0.41, 0.5, 1.5, 0.75],
            "activation_beta": [0.3, 0.5, -0.25],
        },
        "Y",
    ),
    ("GRU", "B", {"activations": ["HardSigmoid", "LeakyRelu"]}, "Y"),
    (
        "RNN",
        EVERYTHING,
        {
            "direction": "bidirectional",
            "activations": ["ThresholdedRelu", "Softplus"],
            "activation_alpha": [0.1],
        },
        "Y",
    ),
]


def refusals() -> Iterator[Json]:
    inputs = {name: value.float() for name, value in draw("LSTM", "", {}).items()}
    wrong_attributes: list[tuple[Json, list[str]]] = [
        ({"hidden_size": 5}, ["hidden_size", "5", "3"]),
        ({"direction": "bidirectional"}, ["R", "[2, 12, 3]"]),
        ({"clip": -1}, ["clip", "-1"]),
        ({"activations": ["Tanh"]}, ["activations", "3"]),
        ({"activations": ["Tanh", "Tanh", "Gelu"]}, ["Gelu", "Softplus"]),
        ({"activation_alpha": [0.5]}, ["activation_alpha", "0"]),
    ]
    for attributes, mentions in wrong_attributes:
        yield error_case(f"LSTM refuses {attributes}", "LSTM", inputs, mentions, attributes)
    wrong_inputs: list[tuple[Json, list[str]]] = [
        ({"X": [[1, 2]]}, ["X", "[1, 2]"]),
        ({"B": [[0] * 12]}, ["B", "[1, 24]"]),
        ({"initial_c": [[0] * 3] * 3}, ["initial_c", "[1, 3, 3]"]),
        ({"sequence_lens": [1, 5, 1]}, ["sequence_lens", "5", "4"]),
        ({"sequence_lens": [1, 1, -2]}, ["sequence_lens", "-2"]),
    ]
    for wrong, mentions in wrong_inputs:
        yield error_case(f"LSTM refuses {wrong}", "LSTM", inputs | wrong, mentions)


def cases() -> Iterator[Json]:
    for algorithm in ("persistent", "standard"):
        yield from pytorch_cases(algorithm)
        yield from reference_cases(algorithm)
        for op, optional, attributes, seeded in OPTIONS:
            yield layer_case(equations_layer, op, optional, attributes, algorithm, seeded)
    yield from refusals()


if __name__ == "__main__":
    write("recurrent", cases())
