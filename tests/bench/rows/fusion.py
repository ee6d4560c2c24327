"""A chain that is bound by memory, as one generated kernel."""

import floors
import torch
from kernel_rows import SHARE_OF_COPY, Timed, also_require, bandwidth_row
from services import Bench, Request
from table import Row
from timing import check_stored, time_ours_us, time_queued_us, time_torch_us
from torch.nn import functional
from traffic import run_request, store

NODES = [
    {"op": "Add", "inputs": ["x", "residual"], "outputs": ["sum"]},
    {"op": "LayerNormalization", "inputs": ["sum", "scale", "bias"], "outputs": ["normal"]},
    {"op": "Gelu", "inputs": ["normal"], "outputs": ["y"]},
]


def chain(
    x: torch.Tensor, residual: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    return functional.gelu(functional.layer_norm(x + residual, scale.shape, scale, bias))


def fused(bench: Bench) -> list[Row]:
    rows, width = bench.size(gpu=16384, cpu=64), bench.size(gpu=8192, cpu=512)
    shapes = {"x": (rows, width), "residual": (rows, width), "scale": (width,), "bias": (width,)}
    tensors = {
        name: torch.randn(shape, dtype=torch.bfloat16, device=bench.torch_device)
        for name, shape in shapes.items()
    }
    x = tensors["x"]
    for name, tensor in tensors.items():
        store(bench.ours, f"fused/{name}", tensor)
    request = run_request(
        "/v1/run",
        {name: f"@fused/{name}" for name in tensors},
        nodes=NODES,
        outputs=[{"name": "y", "store": "fused/y"}],
    )
    ours, report = time_ours_us(bench, request)
    queued = time_queued_us(bench, request)
    error = check_stored(bench, "fused/y", x, chain(*(t.float() for t in tensors.values())))
    for name in [*tensors, "y"]:
        bench.ours.send(Request(f"/v1/tensors/fused/{name}", method="DELETE"))

    peer = Timed(time_torch_us(bench.on_gpu, lambda: chain(**tensors)), [])
    steps = report["step_count"]
    note = (
        f"{steps} step(s), cuda_graph {report['cuda_graph']}, relative error {error:.1e}; "
        f"{queued:,.0f} us of wall time a queued run"
    )
    work = f"Add + layer norm + Gelu, {rows} x {width} BF16"
    floor = floors.device_us(bench, [*tensors.values(), x])
    row = bandwidth_row(work, Timed(ours, [note]), peer, floor, SHARE_OF_COPY)
    row.headline = "Add + layer norm + Gelu; PyTorch"
    return [also_require(row, "1.5 x, one kernel", peer.us >= 1.5 * ours and steps == 1)]


ROWS = {"fused": fused}
