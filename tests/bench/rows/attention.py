"""Causal attention in BF16: its speed, and how its memory grows."""

from collections.abc import Callable
from functools import partial

import torch
from kernel_rows import Form, dimensions, node, normal, race, speed_row, stored
from naive import SPEEDUP, time_naive
from services import Bench
from table import Row
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

NODES = [node("Attention", "q k v", is_causal=1)]
EVERYTHING = "y q.grad k.grad v.grad"
BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
Tensors = dict[str, torch.Tensor]


def operands(bench: Bench, names: str, *shape: int) -> Tensors:
    return {name: normal(bench, torch.bfloat16, *shape) for name in names.split()}


def attend(tensors: Tensors) -> list[torch.Tensor]:
    """With a seed, also the gradients."""
    seeded = "y.grad" in tensors
    q, k, v = leaves = [tensors[name].detach().requires_grad_(seeded) for name in "qkv"]
    y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return [y.detach(), *(torch.autograd.grad(y, leaves, tensors["y.grad"]) if seeded else ())]


def attend_by(back_end: SDPBackend, tensors: Tensors) -> list[torch.Tensor]:
    with sdpa_kernel(back_end):
        return attend(tensors)


def speed(inputs: str, outputs: str, direction: str) -> Callable[[Bench], list[Row]]:
    def measure(bench: Bench) -> list[Row]:
        shape = (4, 16, 4096, 128) if bench.on_gpu else (1, 2, 64, 32)
        tensors = operands(bench, inputs, *shape)
        forms: dict[str, Form] = {
            name: partial(attend_by, back_end, tensors) for name, back_end in BACK_ENDS.items()
        }
        work = f"causal attention {dimensions(*shape)} BF16{direction}"
        # Two products forward and five backward, of which the mask spares half.
        products = 7 if "y.grad" in tensors else 2
        operations = products * tensors["q"].numel() * shape[2]
        return race(bench, work, tensors, NODES, outputs, forms, operations)

    return measure


def against_naive(bench: Bench) -> list[Row]:
    if not bench.on_gpu:
        return []
    shape = 1, 16, 1024, 128  # the baseline would take seconds at the other rows' size
    tensors = operands(bench, "q k v", *shape)
    naive = time_naive(bench, "attention", list(tensors.values()), *shape[2:])
    with stored(bench, tensors) as ours:
        timed = ours.checked(NODES, "y", naive.answers)
    work = f"causal attention {dimensions(*shape)} BF16, against one thread an output"
    return [speed_row(work, timed, naive, SPEEDUP)]


def memory(bench: Bench) -> list[Row]:
    """Counts the plan's own memory, in which scores would lie, and the stored tensors."""
    short = bench.size(gpu=4096, cpu=32)
    sizes, notes = [], []
    for length in (short, 10 * short):
        tensors = operands(bench, "q k v y.grad", 1, 2, length, 128)
        with stored(bench, tensors) as ours:
            timed = ours.checked(
                NODES, EVERYTHING, attend(tensors), algorithm="flash", autotune="off"
            )
        plan, kept = timed.report["memory_bytes"], 8 * tensors["q"].nbytes
        sizes.append(plan + kept)
        notes += [f"{length:,} tokens: {plan:,} bytes in the plan, {kept:,} stored", *timed.notes]
    growth = sizes[1] / sizes[0]
    work = f"flash, forward and backward: memory at {10 * short:,} tokens over that at {short:,}"
    return [Row(work, "x", growth, None, None, "at most 11 x", growth <= 11, notes)]


ROWS = {
    "flash": speed("q k v", "y", ""),
    "flash_backward": speed("q k v y.grad", EVERYTHING, ", forward and backward"),
    "flash_naive": against_naive,
    "flash_memory": memory,
}
