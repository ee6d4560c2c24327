"""Writes products.jsonl: MatMul, Gemm and Linear, with PyTorch's answers."""

from collections.abc import Iterator

import torch
from common import FLOATS, Json, datatype, error_case, op_case, random, write
from torch.nn.functional import linear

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


if __name__ == "__main__":
    write("products", [*matmul_cases(), *gemm_cases(), *linear_cases(), *error_cases()])
