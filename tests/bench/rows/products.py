"""Large square products, in 16 and in 8 bits."""

import torch
from kernel_rows import Form, node, normal, race
from services import Bench
from table import Row

NODES = [node("Linear", "x w")]


def forward(
    bench: Bench, name: str, x: torch.Tensor, w: torch.Tensor, forms: dict[str, Form]
) -> list[Row]:
    work = f"product {len(x)}^3 {name}"
    operations = 2 * len(x) ** 3
    return race(bench, work, {"x": x, "w": w}, NODES, "y", forms, operations, also_queued=True)


def operands(bench: Bench, dtype: torch.dtype, scale: float = 1) -> tuple[torch.Tensor, ...]:
    size = bench.size(gpu=4096, cpu=64)
    return tuple(normal(bench, dtype, size, size, scale=scale) for _ in range(2))


def bf16(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.bfloat16)
    turned = w.T.contiguous()
    forms: dict[str, Form] = {"x @ w.T": lambda: [x @ w.T], "x @ w": lambda: [x @ turned]}
    return forward(bench, "BF16", x, w, forms)


def backward(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.bfloat16)
    dy = torch.randn_like(x)
    work, tensors = f"product {len(x)}^3 BF16, backward alone", {"x": x, "w": w, "y.grad": dy}
    forms = {"mm": lambda: [dy @ w, dy.T @ x]}
    return race(bench, work, tensors, NODES, "x.grad w.grad", forms, operations=4 * len(x) ** 3)


def fp8(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.float8_e4m3fn)
    one = torch.ones((), device=bench.torch_device)

    def scaled(fast: bool) -> Form:
        how = {"out_dtype": torch.bfloat16, "use_fast_accum": fast}
        return lambda: [torch._scaled_mm(x, w.T, one, one, **how)]

    forms = {"_scaled_mm": scaled(False), "with fast accumulation": scaled(True)}
    return forward(bench, "FP8", x, w, forms)


def int8(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.int8, scale=20)
    forms: dict[str, Form] = {"_int_mm": lambda: [torch._int_mm(x, w.T)]}
    return forward(bench, "INT8", x, w, forms)


ROWS = {
    "product_bf16": bf16,
    "product_backward": backward,
    "product_fp8": fp8,
    "product_int8": int8,
}
