"""A long LSTM at a small batch, where each step's latency decides."""

from functools import partial

import torch
from kernel_rows import node, normal, race
from services import Bench
from table import Row


def lstm(bench: Bench, backward: bool) -> list[Row]:
    steps, batch, width = (256, 8, 512) if bench.on_gpu else (8, 2, 32)
    layer = torch.nn.LSTM(width, width, device=bench.torch_device, dtype=torch.float16)
    layer.train(backward)
    w, r, *biases = parameters = list(layer.parameters())
    x, dy = (normal(bench, torch.float16, steps, batch, width) for _ in range(2))
    weights = {"w": w, "r": r, "b": torch.cat([bias.detach() for bias in biases])}
    tensors = {"x": x} | {name: tensor.detach().unsqueeze(0) for name, tensor in weights.items()}
    nodes = [node("LSTM", "x w r b", hidden_size=width, gate_order="pytorch")]
    work = f"LSTM, {steps} steps, batch {batch}, {width} wide, FP16"
    operations = 2 * steps * batch * (w.numel() + r.numel())

    def forward() -> list[torch.Tensor]:
        with torch.no_grad():
            return [layer(x)[0]]

    def both_ways() -> list[torch.Tensor]:
        leaf = x.detach().requires_grad_()
        y = layer(leaf)[0]
        dx, dw, dr, *db = torch.autograd.grad(y, [leaf, *parameters], dy)
        return [y.detach(), dx, dw, dr, torch.cat(db)]

    if not backward:
        return race(bench, work, tensors, nodes, "y", {"nn.LSTM": forward}, operations)
    tensors["y.grad"] = dy.unsqueeze(1)
    outputs = "y x.grad w.grad r.grad b.grad"
    work += ", forward and backward"
    return race(bench, work, tensors, nodes, outputs, {"nn.LSTM": both_ways}, 3 * operations)


ROWS = {"lstm": partial(lstm, backward=False), "lstm_backward": partial(lstm, backward=True)}
