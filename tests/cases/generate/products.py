"""Writes products.jsonl: MatMul, Gemm, Linear and MatMulInteger, with PyTorch's answers."""

from collections.abc import Iterator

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
from torch.nn.functional import gelu, linear

MATMUL_SHAPES = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((2, 2, 3), (3, 4)),
    ((2, 3), (2, 3, 2)),
    ((2, 1, 2, 3), (3, 3, 1)),
    ((2, 0), (0, 3)),
    ((0, 3), (3, 2)),
]


def matmul_cases() -> Iterator[Json]:
    for left, right in MATMUL_SHAPES:
        a, b = random(left), random(right)
        yield op_case(f"MatMul of {list(left)} and {list(right)}", "MatMul", [a, b], [a @ b])
    a, b = torch.tensor([[2**53 + 1, -3]]), torch.tensor([[3], [5]])
    yield op_case("MatMul of INT64 keeps every digit", "MatMul", [a, b], [a @ b])
    a, b = torch.tensor([2048, 1, 1, 1, 1]).half(), torch.ones(5).half()
    yield op_case(
        "FP16 is summed in FP32", "MatMul", [a, b], [a.double().sum().half()], None, (0, 0)
    )


def gemm_cases() -> Iterator[Json]:
    for dtype in FLOATS:
        a, b, c = random((3, 2), dtype), random((4, 3), dtype), random((2, 1), dtype)
        want = torch.addmm(c.double(), a.double().T, b.double().T, alpha=0.3, beta=-1.7).to(dtype)
        attributes = {"alpha": 0.3, "beta": -1.7, "transA": True, "transB": True}
        yield op_case(f"Gemm of {datatype(dtype)}", "Gemm", [a, b, c], [want], attributes)
    a, b = random((2, 3)), random((3, 4))
    for shape in [(), (4,), (1, 4), (2, 4)]:
        c = random(shape)
        yield op_case(f"Gemm with C {list(shape)}", "Gemm", [a, b, c], [torch.addmm(c, a, b)])
    c = torch.full((4,), torch.nan)
    want = torch.addmm(c, a, b, beta=0)
    yield op_case("a beta of 0 ignores C", "Gemm", [a, b, c], [want], {"beta": 0})
    a, b, c = (random(shape, torch.int32, -9, 9) for shape in [(2, 3), (3, 2), (2,)])
    want = torch.addmm(c.double(), a.double(), b.double(), alpha=0.5, beta=2).int()
    yield op_case("Gemm scales integers", "Gemm", [a, b, c], [want], {"alpha": 0.5, "beta": 2})


def linear_cases() -> Iterator[Json]:
    for dtype, shape in zip(FLOATS, [(8,), (3, 8), (2, 2, 8)], strict=True):
        x, weight, bias = random(shape, dtype), random((3, 8), dtype), random((3,), dtype)
        want = linear(x.double(), weight.double(), bias.double()).to(dtype)
        inputs = {"input": x, "weight": weight, "bias": bias}
        yield op_case(f"Linear of {datatype(dtype)} {list(shape)}", "linear", inputs, [want])
    x, weight, bias = random((2, 0)), random((3, 0)), random((3,))
    want = linear(x, weight, bias)
    yield op_case("Linear of no features is its bias", "Linear", [x, weight, bias], [want])

    x, weight, bias = random((2, 8)) / 7, random((3, 8)) / 3, random((3,)) / 7
    for precision, operand in [("fp16", torch.float16), ("bf16", torch.bfloat16)]:
        want = linear(x.to(operand).double(), weight.to(operand).double(), bias.double()).float()
        name = f"precision {precision} rounds only the operands"
        parameters = {"precision": precision, "strict": True}
        yield op_case(name, "Linear", [x, weight, bias], [want], parameters=parameters)


def error_cases() -> Iterator[Json]:
    rows: list[tuple[str, str, list[tuple[int, ...]], list[str]]] = [
        ("inner sizes differ", "MatMul", [(2, 3), (4, 5)], ["[2, 3]", "[4, 5]", "3 columns"]),
        ("batches differ", "MatMul", [(2, 1, 1), (3, 1, 1)], ["[2]", "[3]", "broadcast"]),
        ("a scalar operand", "MatMul", [(), (2,)], ["[]", "Mul"]),
        ("a vector operand", "Gemm", [(2,), (2, 2)], ["[2]", "matrices"]),
        ("C too large", "Gemm", [(1, 2), (2, 2), (3, 2)], ["[3, 2]", "[1, 2]"]),
        ("a weight the wrong way round", "Linear", [(1, 3), (3, 2)], ["[3, 2]", "[out, in]"]),
        ("a bias of the wrong size", "Linear", [(1, 3), (2, 3), (3,)], ["[3]", "[2]"]),
    ]
    for name, op, shapes, mentions in rows:
        yield error_case(f"{op}: {name}", op, [random(shape) for shape in shapes], mentions)
    inputs = [random((2, 2), torch.float16)] * 2
    parameters = {"precision": "tf32", "strict": True}
    mentions = ["tf32", "FP16", "strict"]
    yield error_case(
        "strict refuses tf32 on FP16", "MatMul", inputs, mentions, parameters=parameters
    )


def rounded(x: torch.Tensor, precision: str, axes: tuple[int, ...]) -> torch.Tensor:
    """What is left of `x` after scaling by its absolute maximum along `axes`."""
    scale = x.abs().amax(axes, keepdim=True) / (127 if precision == "int8" else 448)
    steps = (x / scale).round() if precision == "int8" else (x / scale).to(torch.float8_e4m3fn)
    return steps.double() * scale.double()


def quantising_cases() -> Iterator[Json]:
    for precision in ("fp8", "int8"):
        parameters = {"precision": precision, "strict": True}
        tolerance = (1e-2, 2e-3) if precision == "fp8" else (1e-5, 1e-5)
        a, b = random((2, 1, 3, 5)).sin(), random((3, 5, 2)).tan().clamp(-3, 3)
        want = (rounded(a, precision, (0, 1, 2, 3)) @ rounded(b, precision, (1,))).float()
        name = f"{precision} scales A as a whole and B by columns"
        yield op_case(name, "MatMul", [a, b], [want], None, tolerance, parameters=parameters)

        a, b, c = random((5, 2)).sin(), random((3, 5)).cos(), random((2, 3))
        left, right = rounded(a, precision, (0, 1)).T, rounded(b, precision, (1,)).T
        want = torch.addmm(c.double(), left, right, alpha=0.3, beta=2).float()
        attributes = {"alpha": 0.3, "beta": 2, "transA": True, "transB": True}
        name = f"Gemm in {precision}"
        yield op_case(name, "Gemm", [a, b, c], [want], attributes, tolerance, parameters=parameters)

        x, bias = torch.ones(1, 2), torch.tensor([1.0, 2, 3])
        weight = torch.tensor([[0, 0], [torch.nan, 1], [4, 4]])
        for name, inputs in [
            ("zeros and NaN stay in their channels", [x, weight, bias]),
            ("an input of zeros gives the bias", [0 * x, weight[[0, 2, 2]], bias]),
            ("no features give the bias", [x[:, :0], weight[:, :0], bias]),
        ]:
            wanted = [linear(*inputs)]
            yield op_case(f"{precision}: {name}", "Linear", inputs, wanted, parameters=parameters)

    ones = {"datatype": "FP32", "shape": [], "data": [1]}
    nodes = [
        {"op": "Expand", "inputs": ["one", "shape"], "outputs": ["x"]},
        {"op": "MatMul", "inputs": ["x", "x"], "outputs": ["y"]},
    ]
    body = request({"one": ones, "shape": [140000]}, nodes=nodes, parameters={"precision": "int8"})
    yield case("int8 never overflows", "/v1/run", body, expectation([torch.tensor(140000.0)]))


def quantised_cases() -> Iterator[Json]:
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        x, weight = random((2, 5)).to(dtype), random((3, 5)).to(dtype)
        bias = random((3,), torch.bfloat16)
        want = linear(x.double(), weight.double(), bias.double()).bfloat16()
        name = f"Linear of {datatype(dtype)} gives BF16"
        yield op_case(name, "Linear", [x, weight, bias.tolist()], [want])
    yield error_case(
        "strict refuses to widen FP8E5M2",
        "Linear",
        [x, weight],
        ["FP8E5M2", "bf16", "strict"],
        parameters={"strict": True},
    )
    x, weight = random((2, 5), torch.int8, -128, 127), random((3, 5), torch.int8, -128, 127)
    bias = random((3,), torch.int32, -(2**30), 2**30)
    want = linear(x.int(), weight.int(), bias)
    yield op_case("Linear of INT8 gives INT32", "Linear", [x, weight, bias], [want])
    inputs = [x, weight, random((3,))]
    yield error_case("Linear of INT8 takes no FP32 bias", "Linear", inputs, ["FP32", "INT32"])


def integer_cases() -> Iterator[Json]:
    def draw(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return random(shape, dtype, torch.iinfo(dtype).min, torch.iinfo(dtype).max)

    for left in (torch.uint8, torch.int8):
        for right in (torch.uint8, torch.int8):
            name = f"MatMulInteger of {datatype(left)} and {datatype(right)}"
            a, b = draw((3, 5), left), draw((5, 3), right)
            yield op_case(name, "MatMulInteger", [a, b], [a.int() @ b.int()])
            rows, columns = draw((3,), left), draw((3,), right)
            want = (a.int() - rows.int()[:, None]) @ (b.int() - columns.int())
            yield op_case(f"{name}, by lines", "MatMulInteger", [a, b, rows, columns], [want])
    a, b = draw((2, 3, 4), torch.uint8), draw((2, 4, 2), torch.int8)
    rows, columns = draw((2, 3, 1), torch.uint8), draw((2, 1, 2), torch.int8)
    want = (a.int() - rows.int()) @ (b.int() - columns.int())
    yield op_case("MatMulInteger of stacks", "MatMulInteger", [a, b, rows, columns], [want])
    want = (a[0, 0].int() - 7) @ b.int()
    yield op_case("MatMulInteger of a vector", "MatMulInteger", [a[0, 0], b, 7], [want])
    inputs = [a, b, draw((2,), torch.uint8)]
    yield error_case("too few zero points", "MatMulInteger", inputs, ["a_zero_point", "[2, 3, 1]"])


def gradients(y: torch.Tensor, inputs: dict[str, torch.Tensor]) -> tuple[Json, list[torch.Tensor]]:
    """The inputs with a seed for Y, and the gradients that it gives."""
    seed = random(y.shape)
    wanted = torch.autograd.grad(y, list(inputs.values()), seed)
    return {**inputs, "Y.grad": seed}, list(wanted)


def gradient_cases() -> Iterator[Json]:
    def leaves(**shapes: tuple[int, ...]) -> dict[str, torch.Tensor]:
        return {name: random(shape).requires_grad_() for name, shape in shapes.items()}

    for left, right in MATMUL_SHAPES:
        v = leaves(A=left, B=right)
        name = f"MatMul of {list(left)} and {list(right)}, backward"
        yield op_case(name, "MatMul", *gradients(v["A"] @ v["B"], v))
    for shape in [(), (4,), (2, 1), (2, 4)]:
        v = leaves(A=(3, 2), B=(3, 4), C=shape)
        y = torch.addmm(v["C"], v["A"].T, v["B"], alpha=0.3, beta=-1.7)
        attributes = {"alpha": 0.3, "beta": -1.7, "transA": True}
        yield op_case(f"Gemm with C {list(shape)}, backward", "Gemm", *gradients(y, v), attributes)
    for shape in [(3,), (2, 2, 3)]:
        v = leaves(X=shape, W=(4, 3), B=(4,))
        name = f"Linear of {list(shape)}, backward"
        yield op_case(name, "Linear", *gradients(linear(*v.values()), v))


def layer_cases() -> Iterator[Json]:
    inputs = {"x": random((2, 4)), "w": random((4, 4)), "b": random((4,))}
    nodes = [
        {"op": "Linear", "inputs": ["x", "w", "b"], "outputs": ["h"]},
        {"op": "Add", "inputs": ["x", "h"], "outputs": ["sum"]},
        {"op": "Gelu", "inputs": ["sum"], "outputs": ["y"]},
    ]
    want = gelu((linear(*inputs.values()) + inputs["x"]).double()).float()
    expect = expectation([want]) | {"report": {"step_count": 1}}
    yield case("a layer is one step", "/v1/run", request(inputs, nodes=nodes), expect)


if __name__ == "__main__":
    plain = [*matmul_cases(), *gemm_cases(), *linear_cases(), *error_cases()]
    narrow = [*quantising_cases(), *quantised_cases(), *integer_cases()]
    write("products", [*plain, *narrow, *gradient_cases(), *layer_cases()])
