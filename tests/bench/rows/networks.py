"""Einsum on random networks of 50 tensors, beside opt_einsum's greedy order over PyTorch."""

import statistics
from typing import Any

import opt_einsum
import torch
from kernel_rows import node, speed_row, stored, time_forms
from opt_einsum.testing import rand_equation
from services import Bench
from table import Row

TENSORS = 50
# Indices for each tensor, their largest size, the seed, and the type: from launches to products.
ON_GPU = [(3, 5, 0, torch.float32), (3, 9, 0, torch.float32), (3, 9, 1, torch.complex64)]
ON_GPU += [(4, 3, 2, torch.complex64)]
ON_CPU = [(3, 3, 0, torch.float32), (3, 3, 1, torch.complex64)]


def network(degree: int, largest: int, seed: int) -> tuple[str, Any, Any]:
    """Its equation, its shapes, and opt_einsum's account of the greedy order."""
    equation, shapes = rand_equation(TENSORS, degree, n_out=2, d_max=largest, seed=seed)
    _, greedy = opt_einsum.contract_path(equation, *shapes, shapes=True, optimize="greedy")
    return equation, shapes, greedy


def race(
    bench: Bench, degree: int, largest: int, seed: int, dtype: torch.dtype
) -> tuple[Row, float]:
    """Also returns our order's cost over the greedy one's."""
    equation, shapes, greedy = network(degree, largest, seed)
    torch.manual_seed(seed)
    tensors = {
        f"t{i}": torch.randn(shape, dtype=dtype, device=bench.torch_device)
        for i, shape in enumerate(shapes)
    }
    for tensor in tensors.values():
        tensor *= tensor.numel() ** -0.25  # so that the result is of the order of 1
    contract = opt_einsum.contract_expression(equation, *shapes, optimize=greedy.path)
    peer = time_forms(bench, {"opt_einsum": lambda: [contract(*tensors.values())]})
    with stored(bench, tensors) as ours:
        nodes = [node("Einsum", " ".join(tensors), equation=equation)]
        timed = ours.checked(nodes, "y", peer.answers)
    cost = timed.report["algorithms"][0]["contraction"]["cost"]
    timed.notes.append(f"cost {cost:.3g}; the greedy order's {greedy.opt_cost:.3g}")
    kind = "COMPLEX64" if dtype.is_complex else "FP32"
    work = f"{TENSORS} tensors of degree {degree}, sizes to {largest}, {kind}"
    return speed_row(work, timed, peer, wanted=1), cost / float(greedy.opt_cost)


def networks(bench: Bench) -> list[Row]:
    rows, ratios = zip(
        *(race(bench, *each) for each in (ON_GPU if bench.on_gpu else ON_CPU)), strict=True
    )
    worst = max(ratios)
    notes = [f"the geometric mean is {statistics.geometric_mean(ratios):.3g}"]
    work = "their cost over the greedy order's, at worst"
    return [*rows, Row(work, "x", worst, target="2 x", met=worst <= 2, notes=notes)]


ROWS = {"einsum": networks}
