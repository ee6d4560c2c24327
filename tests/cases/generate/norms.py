"""Writes norms.jsonl: Softmax, LogSoftmax, and the layer and batch norms."""

from collections.abc import Iterator
from math import inf, nan

import torch
from common import FLOATS, Json, datatype, error_case, op_case, random, write
from torch.nn import functional


def softmaxes() -> Iterator[Json]:
    extreme = torch.tensor(
        [[1e4, 9999, -1e4], [-1e4] * 3, [0, -inf, 1], [-inf] * 3, [inf, 0, 1], [nan, 0, 1]]
    )
    for op, formula in (("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)):
        for dtype, axis in zip(FLOATS, (0, 1, -1), strict=True):
            x = random((2, 3, 5), dtype, -6, 6)
            want = formula(x.double(), axis).to(dtype)
            yield op_case(f"{op} of {datatype(dtype)}", op, [x], [want], {"dim": axis})
        yield op_case(f"{op} of extremes", op, [extreme], [formula(extreme.double(), -1).float()])
        yield op_case(f"{op} of empty rows", op, [torch.zeros(2, 0)], [torch.zeros(2, 0)])
        yield error_case(f"{op} past the rank", op, [extreme], ["axis", "2"], {"axis": 2})


def standardised(x: torch.Tensor, axis: int = -1, eps: float = 1e-5) -> torch.Tensor:
    return functional.layer_norm(x.double(), x.shape[axis:], eps=eps)


def layer_norms() -> Iterator[Json]:
    op = "layer_norm"
    for dtype, axis in zip(FLOATS, (1, -1, 0), strict=True):
        x = random((2, 3, 4), dtype)
        weight, bias = random(x.shape[axis:], dtype), random(x.shape[axis:], dtype)
        want = (standardised(x, axis, 0.25) * weight + bias).to(dtype)
        inputs = {"x": x, "weight": weight, "bias": bias}
        attributes = {"axis": axis, "eps": 0.25}
        yield op_case(f"layer norm of {datatype(dtype)}", op, inputs, [want], attributes)

    x, bias = random((2, 5)), random((2, 1))
    want = (standardised(x) + bias).float()
    yield op_case("layer norm with only a bias, broadcast", op, [x, None, bias], [want])
    variance, mean = torch.var_mean(x.double(), -1, correction=0, keepdim=True)
    inverse = (variance + 1e-5).rsqrt()
    names = ["Y", "Mean", "InvStdDev"]
    for stash in (torch.float32, torch.bfloat16):
        name = f"layer norm's statistics in {datatype(stash)}"
        wanted = [standardised(x).half(), mean.to(stash), inverse.to(stash)]
        yield op_case(name, op, [x.half()], wanted, {"stash_type": datatype(stash)}, outputs=names)

    hard = {
        "a mean that FP32 cannot hold": torch.tensor([1e7, 1e7 + 1, 1e7 + 1, 1e7 + 3, 1e7 + 2]),
        "a large constant": torch.full((7,), 1.2345678e10),
        "squares past FP16": torch.tensor([6e4, -6e4, 3e4], dtype=torch.float16),
        "a large FP16 constant": torch.full((7,), 40032, dtype=torch.float16),
        "one element": torch.tensor([[3.0], [-1.0]]),
    }
    for about, x in hard.items():
        yield op_case(f"layer norm of {about}", op, [x], [standardised(x).to(x.dtype)])

    x = random((2, 3))
    yield error_case("layer norm with a short scale", op, [x, random((2,))], ["Scale", "[3]"])
    yield error_case("layer norm with a negative epsilon", op, [x], ["epsilon"], {"epsilon": -1})
    yield error_case("layer norm stashed as integers", op, [x], ["stash_type"], {"stash_type": 6})


def batch_norms() -> Iterator[Json]:
    op = "batch_norm"
    weight, bias, mean, var = random((3,)), random((3,)), random((3,)), random((3,), low=0.25)
    wide = [each.double() for each in (mean, var, weight, bias)]
    for dtype, shape in zip(FLOATS, ((2, 3, 2, 2), (2, 3, 4), (4, 3)), strict=True):
        x = random(shape, dtype)
        want = functional.batch_norm(x.double(), *wide).to(dtype)
        inputs = [x, *(each.to(dtype) for each in (weight, bias, mean, var))]
        yield op_case(f"batch norm of {datatype(dtype)}", op, inputs, [want])

    x = random((2, 3, 2, 2))
    want = functional.batch_norm(x.double(), *wide)
    inputs = [x.half(), weight.bfloat16(), bias.bfloat16(), mean, var]
    yield op_case("batch norm of mixed types", op, inputs, [want.half()])
    inputs = [x.movedim(1, -1), weight, bias, mean, var]
    wanted = [want.movedim(1, -1).float()]
    yield op_case("batch norm, channels last", op, inputs, wanted, {"channels_last": True})

    named = {"x": x + 1e5, "running_mean": mean + 1e5, "running_var": var}
    want = functional.batch_norm(x.double(), wide[0], wide[1]).float()
    yield op_case("batch norm far from zero, with no scale or bias", op, named, [want])
    row = random((4,))
    want = functional.batch_norm(row.double()[:, None], wide[0][:1], wide[1][:1]).float()[:, 0]
    yield op_case("batch norm of rank 1", op, [row, None, None, mean[:1], var[:1]], [want])

    # Unlike PyTorch's, ONNX's running variance is the population's.
    inputs = [x, weight, bias, mean, var]
    batch_var, batch_mean = torch.var_mean(x.double(), (0, 2, 3), correction=0)
    want = functional.batch_norm(x.double(), None, None, wide[2], wide[3], training=True)
    running = [0.75 * mean + 0.25 * batch_mean, 0.75 * var + 0.25 * batch_var]
    wanted = [each.float() for each in (want, *running)]
    names = ["Y", "running_mean", "running_var"]
    attributes = {"training_mode": 1, "momentum": 0.75}
    yield op_case("batch norm in training", op, inputs, wanted, attributes, outputs=names)
    yield error_case("running outputs need training", op, inputs, ["training_mode"], outputs=names)
    yield error_case("batch norm with a short mean", op, [*inputs[:3], mean[:2], var], ["[3]"])


if __name__ == "__main__":
    write("norms", [*softmaxes(), *layer_norms(), *batch_norms()])
