"""Writes activations.jsonl: activations both ways, and gradients at kinks, ties and zeros."""

from collections.abc import Callable, Iterator

import torch
from common import FLOATS, Json, datatype, error_case, op_case, random, write
from torch.nn import functional

Formula = Callable[..., torch.Tensor]

# Every kink of the activations below, and both tails.
POINTS = torch.tensor([-30, -4, -3, -1, -0.5, -0.125, 0, 0.25, 0.5, 1, 2.5, 3, 4, 30])

ACTIVATIONS: list[tuple[str, str, Json, Formula]] = [
    ("Relu", "Y", {}, torch.relu),
    ("Abs", "Y", {}, torch.abs),
    ("LeakyRelu", "Y", {"alpha": 0.25}, lambda x: functional.leaky_relu(x, 0.25)),
    ("Elu", "Y", {"alpha": 0.5}, lambda x: functional.elu(x, 0.5)),
    ("Selu", "Y", {}, torch.selu),
    ("Celu", "Y", {"alpha": 2}, lambda x: torch.celu(x, 2)),
    ("ThresholdedRelu", "Y", {}, lambda x: functional.threshold(x, 1, 0)),
    ("HardSigmoid", "Y", {"alpha": 1 / 6}, functional.hardsigmoid),
    ("HardSwish", "Y", {}, functional.hardswish),
    ("Mish", "Y", {}, functional.mish),
    ("Softsign", "output", {}, functional.softsign),
    ("Softplus", "Y", {}, functional.softplus),
    ("Shrink", "output", {}, functional.hardshrink),
    ("Shrink", "output", {"lambd": 1, "bias": 1}, lambda x: functional.softshrink(x, 1)),
    ("Swish", "Y", {"alpha": 1.5}, lambda x: x * torch.sigmoid(1.5 * x)),
    ("Silu", "Y", {}, functional.silu),
    ("Sigmoid", "Y", {}, torch.sigmoid),
    ("Tanh", "output", {}, torch.tanh),
    ("Gelu", "Y", {}, functional.gelu),
    ("Gelu", "Y", {"approximate": "tanh"}, lambda x: functional.gelu(x, approximate="tanh")),
]


def both_ways(
    name: str,
    op: str,
    inputs: Json,
    output: str,
    formula: Formula,
    attributes: Json | None = None,
) -> Json:
    """A case of an op's result and gradients. `formula` takes the tensors among `inputs`."""
    given = {key: value for key, value in inputs.items() if isinstance(value, torch.Tensor)}
    leaves = [value.double().requires_grad_() for value in given.values()]
    result = formula(*leaves)
    dtype = next(iter(given.values())).dtype
    seed = random(result.shape, dtype, 0.5, 2)
    gradients = torch.autograd.grad(result, leaves, seed.double())
    wanted = [result.detach().to(dtype)]
    wanted += [each.to(value.dtype) for each, value in zip(gradients, given.values(), strict=True)]
    outputs = [output, *(f"{key}.grad" for key in given)]
    seeded = inputs | {f"{output}.grad": seed}
    return op_case(name, op, seeded, wanted, attributes, outputs=outputs)


def activations() -> Iterator[Json]:
    for op, output, attributes, formula in ACTIVATIONS:
        for dtype in FLOATS:
            name = " ".join([op, *attributes, "of", datatype(dtype)])
            yield both_ways(name, op, {"x": POINTS.to(dtype)}, output, formula, attributes)

    x, slope = POINTS.reshape(1, 2, 7), random((2, 1))
    inputs = {"X": x, "slope": slope}
    yield both_ways("PRelu", "PRelu", inputs, "Y", lambda x, w: functional.prelu(x, w.flatten()))
    yield error_case("PRelu with too many slopes", "PRelu", [[1], [1, 2]], ["slope", "[2]"])

    whole = torch.tensor([-5, -2, 0, 2, 5], dtype=torch.int8)
    shrunk = torch.tensor([-4, 0, 0, 0, 4], dtype=torch.int8)
    yield op_case("Shrink of INT8", "Shrink", [whole], [shrunk], {"lambd": 2, "bias": 1})
    tied = random((3, 4, 2), torch.float16, 0, 0.125)
    mask = functional.one_hot(tied.argmax(1), 4).transpose(1, 2).half()
    yield op_case("Hardmax takes the first of a tie", "Hardmax", [tied], [mask], {"axis": 1})


def kinks() -> Iterator[Json]:
    x = torch.tensor([[1.0, 3, 3], [0, 2, 5], [0, 0, 4], [0, 0, 0]])
    rows: Json = {"data": x, "axes": [1]}
    reductions: dict[str, Formula] = {
        "ReduceMax": lambda x: x.amax(1, keepdim=True),
        "ReduceMin": lambda x: x.amin(1, keepdim=True),
        "ReduceProd": lambda x: x.prod(1, keepdim=True),
        "ReduceL1": lambda x: x.norm(1, 1, keepdim=True),
        "ReduceL2": lambda x: x.norm(2, 1, keepdim=True),
        "ReduceLogSumExp": lambda x: x.logsumexp(1, keepdim=True),
    }
    for op, formula in reductions.items():
        yield both_ways(f"{op} at ties and zeros", op, rows, "reduced", formula)

    for low, high in ((1, 3), (3, 1)):
        shifted = x + (low > high) / 2
        inputs = {
            "input": shifted,
            "min": torch.tensor(float(low)),
            "max": torch.tensor(float(high)),
        }
        yield both_ways(f"Clip from {low} to {high}", "Clip", inputs, "output", torch.clamp)
    powers = {"X": x, "Y": torch.tensor([0.0, 2, 1]).double()}
    yield both_ways("Pow at zero, in two types", "Pow", powers, "Z", torch.pow)


def moves() -> Iterator[Json]:
    x = random((4, 5, 2))
    ranges: Json = {"starts": [-1, 1], "ends": [-9, 3], "axes": [1, 0], "steps": [-2, 1]}
    inputs = {"data": x} | ranges
    yield both_ways("Slice backwards", "Slice", inputs, "output", lambda x: x[1:3, [4, 2, 0]])
    picks = [[4, 0], [-1, 4]]
    inputs = {"data": x, "indices": picks}
    yield both_ways(
        "Gather with repeats",
        "Gather",
        inputs,
        "output",
        lambda x: x[:, torch.tensor(picks)],
        {"axis": 1},
    )
    order = {"perm": [2, 0, 1]}
    yield both_ways(
        "Transpose", "Transpose", {"data": x}, "transposed", lambda x: x.permute(2, 0, 1), order
    )
    inputs = {"A": random((4, 1, 2), torch.bfloat16), "B": random((5, 1), torch.bfloat16, 1, 2)}
    yield both_ways("Div broadcasts both ways", "Div", inputs, "C", torch.div)


if __name__ == "__main__":
    write("activations", [*activations(), *kinks(), *moves()])
