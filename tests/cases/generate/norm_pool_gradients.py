"""Writes norm_pool_gradients.jsonl: norms, softmaxes, reductions and pools, forward and back."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import torch
from common import FLOATS, Json, datatype, error_case, op_case, random, write
from torch.nn import functional

Formula = Callable[..., torch.Tensor]

# A gradient is a difference of terms, so its error is relative to those and not to itself.
TOLERANCES = {
    torch.float32: (2e-5, 2e-5),
    torch.float16: (4e-3, 2e-3),
    torch.bfloat16: (3e-2, 1.6e-2),
}


def both_ways(
    about: str,
    op: str,
    formula: Formula,
    inputs: Mapping[str, torch.Tensor],
    attributes: Json,
    output: str = "Y",
) -> Json:
    """A case that asks for the op's result and for the gradient of each input."""
    dtype = next(iter(inputs.values())).dtype
    wide = [value.double().requires_grad_() for value in inputs.values()]
    result = formula(*wide)
    seed = random(result.shape, dtype)
    gradients = torch.autograd.grad(result, wide, seed.double())
    wanted = [each.detach().to(dtype) for each in (result, *gradients)]
    names = [output, *(f"{name}.grad" for name in inputs)]
    seeded = {**inputs, f"{output}.grad": seed}
    name = f"{op} of {datatype(dtype)}, {about}"
    return op_case(name, op, seeded, wanted, attributes, TOLERANCES[dtype], outputs=names)


def channels_last(formula: Formula) -> Formula:
    return lambda x, *rest: formula(x.movedim(-1, 1), *rest).movedim(1, -1)


def layouts(
    about: str,
    op: str,
    formula: Formula,
    inputs: Mapping[str, torch.Tensor],
    attributes: Json,
    output: str = "Y",
) -> Iterator[Json]:
    """`both_ways` with channels first, and then last."""
    yield both_ways(about, op, formula, inputs, attributes, output)
    name, x = next(iter(inputs.items()))
    moved = {**inputs, name: x.movedim(1, -1)}
    last = attributes | {"channels_last": True}
    yield both_ways(f"{about}, channels last", op, channels_last(formula), moved, last, output)


def samples(*shape: int) -> Iterator[tuple[str, torch.Tensor]]:
    for dtype in FLOATS:
        yield "near zero", random(shape, dtype)
    yield "far from zero", random(shape) + 1e6


def group_norm(x: torch.Tensor, *affine: torch.Tensor) -> torch.Tensor:
    # PyTorch's own gradient cancels far from zero, even in FP64.
    return functional.group_norm(x - x.detach().mean(), 2, *affine)


def instance_norm(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.instance_norm(x, weight=scale, bias=bias, eps=0.25)


def layer_norm(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x - x.detach().mean(), x.shape[1:], scale, bias)


def rms_norm(x: torch.Tensor, scale: torch.Tensor | None = None) -> torch.Tensor:
    return functional.rms_norm(x, x.shape[-1:], scale, 1e-5)


def given_norm(x: torch.Tensor, *vectors: torch.Tensor) -> torch.Tensor:
    scale, bias, mean, variance = (each[:, None] for each in vectors)
    return (x - mean) * (variance + 1e-5).rsqrt() * scale + bias


def training_norm(x: torch.Tensor, *vectors: torch.Tensor) -> torch.Tensor:
    scale, bias, mean, variance = vectors
    y = functional.batch_norm(x, None, None, scale, bias, training=True)
    return y + 0 * (mean + variance).sum()


def norms() -> Iterator[Json]:
    groups = {"num_groups": 2}
    for about, x in samples(2, 4, 3):
        scale, bias, mean = (random((4,), x.dtype) for _ in range(3))
        inputs = {"X": x, "scale": scale, "bias": bias}
        yield from layouts(about, "group_norm", group_norm, inputs, groups)
        inputs = {"input": x, "scale": scale, "B": bias}
        yield from layouts(about, "instance_norm", instance_norm, inputs, {"eps": 0.25}, "output")
        inputs = {"X": x, "scale": scale, "B": bias, "input_mean": mean + x.flatten()[0]}
        inputs["input_var"] = random((4,), x.dtype, low=0.25)
        yield from layouts(f"{about}, given", "batch_norm", given_norm, inputs, {})
        training = {"training_mode": 1}
        yield from layouts(f"{about}, training", "batch_norm", training_norm, inputs, training)
        inputs = {"X": x, "Scale": random((4, 3), x.dtype), "B": random((4, 3), x.dtype)}
        yield both_ways(about, "layer_norm", layer_norm, inputs, {"axis": 1})
        yield both_ways(about, "rms_norm", rms_norm, {"X": x, "scale": scale[:3]}, {})

    x = random((2, 6))
    yield both_ways("of rank 2, with no scale", "group_norm", group_norm, {"X": x}, groups)
    yield both_ways("with no scale", "rms_norm", rms_norm, {"X": x}, {})
    scale = random((6,))
    want = rms_norm(x.double(), scale.double()).float()
    yield op_case("RMS norm has its scale's type", "rms_norm", [x.half(), scale], [want])
    yield error_case("groups that do not divide", "group_norm", [x], ["4", "6"], {"num_groups": 4})
    yield error_case("a scale for each group", "group_norm", [x, scale[:2]], ["[6]"], groups)
    yield error_case("instance norm with no spatial axis", "instance_norm", [x], ["[2, 6]"])


def reductions() -> Iterator[Json]:
    for about, x in samples(3, 5):
        for op, formula in (("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)):
            yield both_ways(about, op, partial(formula, dim=0), {"input": x}, {"dim": 0}, "output")
    rows = {"axes": [1], "keepdims": 0}
    corners = torch.tensor([[0.0, 0, 0], [2, -1, 2], [1, -2, -2]])
    formulas: dict[str, Formula] = {
        "ReduceLogSumExp": torch.logsumexp,
        "ReduceL2": torch.linalg.vector_norm,
        "ReduceL1": partial(torch.linalg.vector_norm, ord=1),
        "ReduceMax": torch.amax,
        "ReduceMin": torch.amin,
        "ReduceProd": torch.prod,
    }
    for op, formula in formulas.items():
        for about, x in (("with zeros and ties", corners), ("far from zero", corners + 1e6)):
            yield both_ways(about, op, partial(formula, dim=1), {"data": x}, rows, "reduced")


def pools() -> Iterator[Json]:
    window: Json = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
    dilated: Json = {"kernel_size": 2, "stride": 1, "dilation": 2}
    plans: list[tuple[str, Json]] = [
        ("max_pool2d", window),
        ("max_pool2d", dilated),
        ("avg_pool2d", window | {"count_include_pad": True}),
        ("avg_pool2d", window | {"count_include_pad": False}),
    ]
    for kind in ("avg", "max"):
        for sizes in ([3, 4], [2, 3], 1, [5, 1]):
            plans.append((f"adaptive_{kind}_pool2d", {"output_size": sizes}))
        plans.append((f"adaptive_{kind}_pool1d", {"output_size": 4}))
        plans.append((f"adaptive_{kind}_pool3d", {"output_size": 2}))
    shapes = {"1d": (2, 2, 7), "2d": (1, 2, 4, 6), "3d": (1, 2, 3, 2, 3)}
    for number, (op, attributes) in enumerate(plans):
        x = random(shapes[op[-2:]], FLOATS[number % 3]).round() + 0  # many ties
        formula = partial(getattr(functional, op), **attributes)
        yield from layouts(f"sample {number}", op, formula, {"X": x}, attributes)

    x = random((2, 2, 3, 3)).round() + 0
    for op, name in (("GlobalMaxPool", "max"), ("GlobalAveragePool", "avg")):
        formula = partial(getattr(functional, f"adaptive_{name}_pool2d"), output_size=1)
        yield from layouts("with ties", op, formula, {"X": x}, {})

    op, size = "AdaptiveMaxPool", {"output_shape": 2}
    y, in_plane = functional.adaptive_max_pool2d_with_indices(x, (2, 2))
    wanted = [y, in_plane + 9 * torch.arange(4).view(2, 2, 1, 1)]
    yield op_case("adaptive indices are flat in X", op, [x], wanted, size, outputs=["Y", "Indices"])
    yield error_case("three sizes for two axes", op, [x], ["3"], {"output_shape": [1, 1, 1]})
    yield error_case("a negative output size", op, [x], ["-1"], {"output_shape": -1})
    yield error_case("an empty axis to pool", op, [x[:, :, :0]], ["[2, 2, 0, 3]"], size)


if __name__ == "__main__":
    write("norm_pool_gradients", [*norms(), *reductions(), *pools()])
