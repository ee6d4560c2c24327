"""Writes elementwise.jsonl: activations, arithmetic, comparisons and Cast."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from math import inf, nan
from typing import Any

import torch
from common import (
    FLOATS,
    Json,
    case,
    datatype,
    error_case,
    expectation,
    op_case,
    random,
    request,
    write,
)
from torch.nn import functional

Formula = Callable[..., Any]

UNARY: dict[str, Formula] = {
    "Abs": torch.abs,
    "Neg": torch.neg,
    "Sign": lambda x: torch.where(x.isnan(), x, x.sign()),  # ONNX follows NumPy, which keeps NaN
    "Relu": torch.relu,
    "Sqrt": torch.sqrt,
    "Reciprocal": torch.reciprocal,
    "Exp": torch.exp,
    "Log": torch.log,
    "Erf": torch.erf,
    "Sin": torch.sin,
    "Cos": torch.cos,
    "Floor": torch.floor,
    "Ceil": torch.ceil,
    "Round": torch.round,
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "Silu": functional.silu,
    "Softplus": functional.softplus,
    "LeakyRelu": functional.leaky_relu,
    "Gelu": functional.gelu,
    "IsNaN": torch.isnan,
}
BINARY: dict[str, Formula] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Pow": torch.pow,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Equal": torch.eq,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
}
LOGIC = {"And": torch.logical_and, "Or": torch.logical_or, "Xor": torch.logical_xor}


def exactly(formula: Formula, *inputs: torch.Tensor) -> torch.Tensor:
    """The formula in FP64, rounded once to its inputs' type."""
    want = formula(*(each.double() for each in inputs))
    return want.to(inputs[0].dtype) if want.is_floating_point() else want


def unary() -> Iterator[Json]:
    numbers = [-100, -4.5, -1.5, -0.25, -0.0, 0.0078125, 0.5, 2.5, 3.25, 100, inf, -inf, nan]
    for dtype in FLOATS:
        x, name = torch.tensor(numbers, dtype=dtype), datatype(dtype)
        for op, formula in UNARY.items():
            yield op_case(f"{op} of {name}", op, [x], [exactly(formula, x)])
        want = exactly(partial(functional.gelu, approximate="tanh"), x)
        yield op_case(f"Gelu's tanh form of {name}", "Gelu", [x], [want], {"approximate": "tanh"})
        want = exactly(partial(functional.leaky_relu, negative_slope=1.5), x)
        yield op_case(f"a steep LeakyRelu of {name}", "LeakyRelu", [x], [want], {"alpha": 1.5})
    for dtype in (torch.int8, torch.int64):
        x = torch.tensor([torch.iinfo(dtype).min, -3, 0, torch.iinfo(dtype).max], dtype=dtype)
        for op in ("Abs", "Neg", "Sign", "Relu"):
            yield op_case(f"{op} of {datatype(dtype)}", op, [x], [UNARY[op](x)])


def binary() -> Iterator[Json]:
    shapes = (((2, 1, 3), (2, 1)), ((), (5,)), ((3, 2), (2,)))
    left = torch.tensor([nan, 1, inf, inf, -inf, 0, 0, -2, -2, 1])
    right = torch.tensor([0, nan, inf, -inf, 0, -0.0, -1, 0.5, 3, -0.0])
    for op, formula in BINARY.items():
        for dtype, (first, second) in zip(FLOATS, shapes, strict=True):
            a, b = random(first, dtype, 0.25 if op == "Pow" else -2), random(second, dtype)
            yield op_case(f"{op} of {datatype(dtype)}", op, [a, b], [exactly(formula, a, b)])
        yield op_case(f"{op} of special values", op, [left, right], [exactly(formula, left, right)])


def integers() -> Iterator[Json]:
    formulas = BINARY | {"Div": partial(torch.div, rounding_mode="trunc")}
    operands = {
        torch.uint8: ([200, 7, 0, 255], [100, 7, 3, 2]),
        torch.int32: ([-7, 7, 2**31 - 1, 5], [2, -2, 2, 5]),
        torch.int64: ([2**62 + 1, -(2**53) - 1, 9], [2**62, 3, 9]),
    }
    for dtype, pair in operands.items():
        a, b = (torch.tensor(each, dtype=dtype) for each in pair)
        for op in sorted(formulas.keys() - {"Pow"}):
            yield op_case(f"{op} of {datatype(dtype)}", op, [a, b], [formulas[op](a, b)])
    base, power = torch.tensor([3, -2, 0, 7]), torch.tensor([39, 5, 0, 1])
    yield op_case("Pow keeps every digit of INT64", "Pow", [base, power], [base**power])
    x = torch.tensor([1, -2, 0, 0.5])
    yield op_case("Pow of FP32 by INT64", "Pow", [x, power], [x**power])


def selections() -> Iterator[Json]:
    column, row = torch.tensor([[True], [False]]), torch.tensor([True, False])
    for op, formula in LOGIC.items():
        yield op_case(op, op, [column, row], [formula(column, row)])
    yield op_case("Not", "Not", [row], [~row])
    for dtype in (*FLOATS, torch.int32):
        name = datatype(dtype)
        three = [random((2, 3), dtype), random((3,), dtype), random((2, 1), dtype)]
        want = torch.where(column, three[1], three[2])
        yield op_case(f"Where of {name}", "Where", [column, *three[1:]], [want])
        yield op_case(f"Clip of {name}", "Clip", [three[0], -1, 1], [three[0].clamp(-1, 1)])
        yield op_case(f"Max of three {name}", "Max", three, [reduce(torch.maximum, three)])
        if dtype.is_floating_point:
            yield op_case(f"Sum of three {name}", "Sum", three, [sum(three)])
    x = torch.tensor([nan, -inf, 0.5, inf])
    yield op_case("Clip with only a maximum", "Clip", [x, None, 1], [x.clamp(max=1)])
    yield op_case("Clip with crossed limits", "Clip", [x, 2, 1], [x.clamp(2, 1)])
    yield op_case(
        "Where ignores what it leaves", "Where", [x.isfinite(), x, 0], [x.nan_to_num(0, 0, 0)]
    )
    yield op_case("Min of one", "Min", [x], [x])


def casts() -> Iterator[Json]:
    ties = torch.tensor(
        [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65520, 1e-7, -inf, nan]
    )
    fractions = torch.tensor([-2.75, -0.5, 0, 0.5, 100.875])
    long = torch.tensor([2**62 + 1, -129, 256, 2**24 + 1, 0])
    conversions = [
        (ties, (torch.float16, torch.bfloat16, torch.float64, torch.bool)),
        (fractions, (torch.int8, torch.int64, torch.float8_e4m3fn, torch.float8_e5m2)),
        (fractions.half(), (torch.int32, torch.bfloat16, torch.float32)),
        (fractions.bfloat16(), (torch.int16, torch.float16, torch.float32)),
        (long, (torch.uint8, torch.int8, torch.int32, torch.float32, torch.bool)),
        (fractions > 0, (torch.float16, torch.int64)),
    ]
    for x, targets in conversions:
        for to in targets:
            name = f"Cast from {datatype(x.dtype)} to {datatype(to)}"
            # A reply prints these with the fewest digits that read back the same, so a cast back
            # shows exactly which value they hold.
            if to in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
                yield round_trip(name, x, to)
            else:
                yield op_case(name, "Cast", [x], [x.to(to)], {"to": datatype(to)}, (0, 0))


def round_trip(name: str, x: torch.Tensor, to: torch.dtype) -> Json:
    nodes = [
        {"op": "Cast", "inputs": ["x"], "outputs": ["y"], "attributes": {"to": datatype(to)}},
        {"op": "Cast", "inputs": ["y"], "outputs": ["z"], "attributes": {"to": "FP32"}},
    ]
    expect = expectation([x.to(to).float()], (0, 0))
    return case(name, "/v1/run", request({"x": x}, nodes=nodes), expect)


def shapes() -> Iterator[Json]:
    empty, row = torch.zeros(0, 1), random((3,))
    yield op_case("an empty axis broadcasts", "Add", [empty, row], [empty + row])
    yield op_case("Tanh of rank 0", "Tanh", [row[0]], [row[0].tanh()])
    yield error_case("shapes that do not broadcast", "Mul", [row, row[:2]], ["[2]", "[3]"])
    yield error_case("operands of two types", "Add", [row, row.half()], ["FP16", "FP32"])


if __name__ == "__main__":
    write("elementwise", [*unary(), *binary(), *integers(), *selections(), *casts(), *shapes()])
