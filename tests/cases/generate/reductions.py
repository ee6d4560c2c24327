"""Writes reductions.jsonl: the Reduce ops, ArgMax and ArgMin."""

from collections.abc import Callable, Iterator
from math import inf, nan
from typing import Any

import numpy as np
import torch
from common import FLOATS, Json, datatype, error_case, op_case, random, write


def product(x: torch.Tensor, dim: int | tuple[int, ...], keepdim: bool) -> torch.Tensor:
    """PyTorch multiplies along one axis only."""
    with np.errstate(invalid="ignore"):
        return torch.tensor(x.numpy().prod(dim, keepdims=keepdim))


# Each takes x, dim and keepdim.
FORMULAS: dict[str, Callable[..., Any]] = {
    "ReduceSum": torch.sum,
    "ReduceMean": torch.mean,
    "ReduceMax": torch.amax,
    "ReduceMin": torch.amin,
    "ReduceProd": product,
    "ReduceL1": lambda x, **where: torch.linalg.vector_norm(x, 1, **where),
    "ReduceL2": lambda x, **where: torch.linalg.vector_norm(x, 2, **where),
    "ReduceSumSquare": lambda x, **where: x.square().sum(**where),
    "ReduceLogSum": lambda x, **where: x.sum(**where).log(),
    "ReduceLogSumExp": torch.logsumexp,
}
SEARCHES = {"ArgMax": torch.argmax, "ArgMin": torch.argmin}


def reduction(op: str, about: str, x: torch.Tensor, axes: list[int], keep: bool = False) -> Json:
    want = FORMULAS[op](x.double(), dim=tuple(axes), keepdim=keep).to(x.dtype)
    return op_case(f"{op} {about}", op, [x, axes], [want], {"keepdims": keep})


def of_each_formula(op: str) -> Iterator[Json]:
    low = 0.25 if op == "ReduceLogSum" else -2
    for dtype, axes in zip(FLOATS, ([2, 0], [-1], [1]), strict=True):
        x = random((2, 3, 4), dtype, low)
        yield reduction(op, f"of {datatype(dtype)} along {axes}", x, axes, keep=axes == [1])
    yield reduction(op, "of INT32", random((2, 4), torch.int32, low * 4, 9), [1])
    special = torch.tensor([[1, nan, 2], [inf, 1, 2], [-inf, 1, 2], [-inf] * 3, [inf, -inf, 0]])
    yield reduction(op, "of special values", special, [1])

    x = random((2, 3), low=0.25)
    whole = FORMULAS[op](x.double(), dim=(0, 1), keepdim=True).float()
    yield op_case(f"{op} along every axis", op, [x], [whole])
    alone = FORMULAS[op](x.double()[None], dim=0, keepdim=False).float()
    yield op_case(f"{op} along no axis", op, [x], [alone], {"noop_with_empty_axes": 1})
    yield op_case(f"{op} of rank 0", op, [x[0, 0]], [alone[0, 0]])


def of_nothing() -> Iterator[Json]:
    identities = {"ReduceMax": -inf, "ReduceMin": inf}
    empty = torch.zeros(2, 0)
    for op in FORMULAS:
        if op in identities:
            want = torch.full((2, 1), identities[op])
            yield op_case(f"{op} of an empty axis", op, [empty, [1]], [want])
        else:
            yield reduction(op, "of an empty axis", empty, [1])
    yield reduction("ReduceSum", "of no rows", empty, [0])


def at_the_limits() -> Iterator[Json]:
    yield reduction(
        "ReduceLogSumExp", "far from zero", torch.tensor([[1e3, 999], [-1e3, -999]]), [1]
    )
    large = torch.tensor([6e4, 6e4, 5e4], dtype=torch.float16)
    yield reduction("ReduceMean", "whose sum is past FP16", large, [0])
    yield reduction("ReduceL2", "whose squares are past FP16", large / 100, [0])
    counted = torch.tensor([256] + [1] * 32, dtype=torch.bfloat16)
    yield reduction("ReduceSum", "that BF16 could not accumulate", counted, [0])
    yield reduction("ReduceMean", "whose sum is past INT32", torch.full((3,), 2**31 - 1).int(), [0])
    wide = torch.tensor([2**62 + 1, 2**62, -3])
    for op, want in (("ReduceSum", wide[::2].sum()), ("ReduceMax", wide[0])):
        x = wide[::2] if op == "ReduceSum" else wide
        yield op_case(f"{op} keeps every digit of INT64", op, [x], [want], {"keepdims": 0})
    flags = torch.tensor([[True, False], [True, True], [False, False]])
    yield reduction("ReduceMax", "of BOOL", flags, [1])
    yield reduction("ReduceMin", "of BOOL", flags, [1])


def searches() -> Iterator[Json]:
    for op, search in SEARCHES.items():
        for dtype, axis in zip((*FLOATS, torch.int8), (0, -1, 1, 2), strict=True):
            x = random((2, 3, 4), dtype)
            attributes = {"dim": axis, "keepdim": False}
            yield op_case(f"{op} of {datatype(dtype)}", op, [x], [search(x, axis)], attributes)
        ties = torch.tensor([[2, 0, 2, 0], [1, nan, 3, nan], [-inf] * 4, [inf] * 4])
        yield op_case(f"{op} takes the first tie", op, [ties], [search(ties, 0, True)])
        yield op_case(f"{op} finds NaN", op, [ties], [search(ties, 1, True)], {"axis": 1})
        last = 3 - search(ties.flip(1), 1, True)
        attributes = {"axis": 1, "select_last_index": True}
        yield op_case(f"{op} takes the last tie", op, [ties], [last], attributes)
        yield error_case(f"{op} of nothing", op, [torch.zeros(2, 0)], ["empty"], {"axis": 1})


def requests() -> Iterator[Json]:
    x = random((2, 3))
    words = {"dim": -1, "keepdim": False}
    yield op_case("a sum in PyTorch's words", "reduce_sum", {"x": x}, [x.sum(-1)], words)
    yield error_case("an axis past the rank", "ReduceSum", [x, [2]], ["axes", "2"])
    yield error_case("an axis given twice", "ReduceSum", [x, [1, -1]], ["axes", "twice"])
    yield error_case("a search past the rank", "ArgMax", [x], ["axis", "-3"], {"axis": -3})


if __name__ == "__main__":
    formulas = [case for op in FORMULAS for case in of_each_formula(op)]
    write("reductions", [*formulas, *of_nothing(), *at_the_limits(), *searches(), *requests()])
