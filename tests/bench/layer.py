"""The serving rows' work: a square FP32 Linear and a Gelu, with the weights on both servers."""

import torch
from services import Bench, Request
from traffic import Script, raw, run_request, store

NODES = [
    {"op": "Linear", "inputs": ["x", "w", "b"], "outputs": ["h"]},
    {"op": "Gelu", "inputs": ["h"], "outputs": ["y"]},
]


def layer_scripts(bench: Bench, inputs: list[torch.Tensor], batch: int) -> tuple[Script, Script]:
    """Ours and the peer's, for `inputs` of which up to `batch` are in flight."""
    width = inputs[0].shape[-1]
    weight = torch.randn(width, width) / width**0.5
    bias = torch.randn(width)
    store(bench.ours, f"layer{width}/w", weight)
    store(bench.ours, f"layer{width}/b", bias)
    rows = batch * max(x.numel() for x in inputs) // width
    bench.peer.send(
        Request(f"/layer?width={width}&rows={rows}", [raw(weight), raw(bias)], {}, "PUT")
    )

    exact = weight.double(), bias.double()
    answers = [
        torch.nn.functional.gelu(torch.nn.functional.linear(x.double(), *exact)) for x in inputs
    ]
    stored = {"w": f"@layer{width}/w", "b": f"@layer{width}/b"}
    ours = (run_request("/v1/run", {"x": x, **stored}, nodes=NODES) for x in inputs)
    peer = (Request("/layer", [raw(x)]) for x in inputs)
    return (
        Script(bench, zip(ours, answers, strict=True)),
        Script(bench, zip(peer, answers, strict=True)),
    )
