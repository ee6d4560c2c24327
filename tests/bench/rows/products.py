"""Large square products, in 16 and in 8 bits."""

import torch
from kernel_rows import Form, node, normal, race
from services import Bench
from table import Row

NODES = [node("Linear", "x w")]


def operands(bench: Bench, dtype: torch.dtype, scale: float = 1) -> tuple[torch.Tensor, ...]:
    size = bench.size(gpu=4096, cpu=64)
    return tuple(normal(bench, dtype, size, size, scale=scale) for _ in range(2))


def bf16(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.bfloat16)
    turned = w.T.contiguous()
    forms: dict[str, Form] = {"x @ w.T": lambda: [x @ w.T], "x @ w": lambda: [x @ turned]}
    return race(bench, f"product {len(x)}^3 BF16", {"x": x, "w": w}, NODES, "y", forms)


def backward(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.bfloat16)
    dy = torch.randn_like(x)
    work, tensors = f"product {len(x)}^3 BF16, backward alone", {"x": x, "w": w, "y.grad": dy}
    return race(bench, work, tensors, NODES, "x.grad w.grad", {"mm": lambda: [dy @ w, dy.T @ x]})


def fp8(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.float8_e4m3fn)
    one = torch.ones((), device=bench.torch_device)

    def scaled(fast: bool) -> Form:
        how = {"out_dtype": torch.bfloat16, "use_fast_accum": fast}
        return lambda: [torch._scaled_mm(x, w.T, one, one, **how)]

    forms = {"_scaled_mm": scaled(False), "with fast accumulation": scaled(True)}
    return race(bench, f"product {len(x)}^3 FP8", {"x": x, "w": w}, NODES, "y", forms)


def int8(bench: Bench) -> list[Row]:
    x, w = operands(bench, torch.int8, scale=20)
    forms = {"_int_mm": lambda: [torch._int_mm(x, w.T)]}
    return race(bench, f"product {len(x)}^3 INT8", {"x": x, "w": w}, NODES, "y", forms)


ROWS = {
    "product_bf16": bf16,
    "product_backward": backward,
    "product_fp8": fp8,
    "product_int8": int8,
}
