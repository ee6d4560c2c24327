"""Matrix products. Weights are scaled so that results are near 1."""

import torch

from sweep.case import Case, draws, with_tail


def product_sizes(draw):
    """Rows, columns and the inner size; in half of the cases all suit tensor cores."""
    if draw.chance():
        return [16 * size for size in draw.sizes(3, 1, 12)]
    return [draw.width(160) for _ in range(3)]


@draws("MatMul")
def matmul(draw):
    rows, columns, inner = product_sizes(draw)
    batch = draw.sizes(draw.randint(0, 2), 1, 3)
    a = [*draw.broadcasting(batch), rows, inner] if draw.chance(0.9) else [inner]
    b = [*draw.broadcasting(batch), inner, columns] if draw.chance(0.9) else [inner]
    return with_tail(draw, Case([draw.normal(a), draw.normal(b, inner**-0.5)], torch.matmul))


@draws("Gemm")
def gemm(draw):
    rows, columns, inner = product_sizes(draw)
    given = draw.some(alpha=0.75, beta=-1.5, transA=1, transB=1)
    a, b = draw.normal([rows, inner]), draw.normal([inner, columns], inner**-0.5)
    c = draw.maybe(draw.normal(draw.broadcasting([rows, columns])), 0.7)

    def oriented(a, b):
        return a.T if "transA" in given else a, b.T if "transB" in given else b

    def reference(a, b, c):
        y = given.get("alpha", 1) * torch.mm(*oriented(a, b))
        return y if c is None else y + given.get("beta", 1) * c

    return with_tail(draw, Case([*oriented(a, b), c], reference, given))


@draws("Linear")
def linear(draw):
    rows, columns, inner = product_sizes(draw)
    x = draw.normal([*draw.sizes(draw.randint(0, 1), 1, 3), rows, inner])
    inputs = [x, draw.normal([columns, inner], inner**-0.5), draw.maybe(draw.normal([columns]))]
    return with_tail(draw, Case(inputs, torch.nn.functional.linear))


@draws("MatMulInteger")
def matmul_integer(draw):
    rows, columns, inner = product_sizes(draw)
    shapes = [[*draw.sizes(draw.randint(0, 1), 1, 3), rows, inner], [inner, columns]]
    types = [draw.choice([torch.int8, torch.uint8]) for _ in shapes]
    a, b, *zeros = (
        draw.integers(shape, 0, 255).to(dtype)
        for shape, dtype in zip([*shapes, [], draw.choice([[], [columns]])], types * 2, strict=True)
    )

    def reference(a, b, *zeros):
        a_zero, b_zero = (0 if zero is None else zero for zero in zeros)
        return ((a.double() - a_zero) @ (b.double() - b_zero)).int()

    return Case([a, b, *map(draw.maybe, zeros)], reference)
