"""GPT-2 small with random weights, in FP16: greedy tokens from one request, beside PyTorch."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from json import dumps
from pathlib import Path
from typing import Any

import floors
import torch
from kernel_rows import describe_step
from services import Bench, BenchError, Request
from table import Row
from torch.nn import functional

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "client/examples"), str(ROOT / "tests/http")]

SPEEDUP_ALONE, SPEEDUP, GRAPH_SPEEDUP = 2, 1.2, 1.1
MOST_US_ALONE = {"H200": 300, "H100": 350}
PROMPT, RUNS = 8, 3
TOLERANCE = 0.02  # how far below the best FP32 logit a token's may be, in standard deviations
MODEL = "bench"
Attend = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def attend_by_products(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    q, k, v = (each.flatten(0, 1) for each in (q, k, v))
    scores = torch.baddbmm(bias[0], q, k.mT, alpha=q.shape[-1] ** -0.5)
    return torch.bmm(scores.softmax(-1), v)


class StaticDecoder:
    """GPT-2 in as few of PyTorch's kernels as it allows, with all of its state on the device."""

    def __init__(self, net: Any, batch: int, capacity: int, attend: Attend) -> None:
        self.body, self.words, self.attend = net.transformer, net.config.vocab_size, attend
        heads, size = net.config.n_head, net.config.n_embd // net.config.n_head
        # cuBLAS is much faster with a vocabulary that is a multiple of 64.
        self.head = functional.pad(net.lm_head.weight, (0, 0, 0, -self.words % 64))
        self.caches = self.head.new_zeros(len(self.body.h), 2, batch, heads, capacity, size)
        self.biases = self.head.new_full((capacity, capacity), -torch.inf).triu(1)
        self.position = self.head.new_zeros(1, dtype=torch.long)
        self.token = self.position.new_zeros(batch)
        self.tokens = self.position.new_zeros(capacity, batch)
        layers = (each for each in self.body.h.modules() if hasattr(each, "nf"))
        self.weights = {layer: layer.weight.T.contiguous() for layer in layers}

    def linear(self, layer: Any, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, self.weights[layer], layer.bias)

    def step(self) -> None:
        x = self.body.wte(self.token) + self.body.wpe(self.position)
        bias = self.biases[self.position][None, None]
        for block, cache in zip(self.body.h, self.caches, strict=True):
            qkv = self.linear(block.attn.c_attn, block.ln_1(x))
            qkv = qkv.view(len(x), 3, cache.shape[2], 1, -1).transpose(0, 1)
            cache.index_copy_(3, self.position, qkv[1:])
            mixed = self.attend(qkv[0], cache[0], cache[1], bias)
            x = x + self.linear(block.attn.c_proj, mixed.reshape(x.shape))
            wide = functional.gelu(self.linear(block.mlp.c_fc, block.ln_2(x)), approximate="tanh")
            x = x + self.linear(block.mlp.c_proj, wide)
        logits = functional.linear(self.body.ln_f(x), self.head)
        torch.argmax(logits[:, : self.words], -1, out=self.token)
        self.tokens.index_copy_(0, self.position, self.token[None])
        self.position += 1


def time_peer(bench: Bench, peer: StaticDecoder, prompt: torch.Tensor, count: int) -> float:
    """Microseconds a token, with the prompt left out."""
    step = peer.step
    step()
    if bench.on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        step = graph.replay
    peer.position.zero_()
    for column in prompt.T:
        peer.token.copy_(column)
        step()
    peer.position.item()
    started = time.perf_counter()
    for _ in range(count - 1):
        step()
    peer.position.item()
    return (time.perf_counter() - started) * 1e6 / (count - 1)


def check(exact: Any, prompt: torch.Tensor, tokens: torch.Tensor, whose: str) -> None:
    """Rounding may choose another of two close words, so each is judged after those before it."""
    logits = exact(torch.cat([prompt, tokens[:, :-1]], 1)).logits[:, PROMPT - 1 :]
    behind = (logits.amax(-1) - logits.gather(2, tokens[..., None])[..., 0]) / logits.std(-1)
    if not behind.max() <= TOLERANCE:
        raise BenchError(f"one of {whose} tokens is {behind.max():.2g} deviations behind the best")


def time_ours(bench: Bench, body: dict[str, Any]) -> tuple[float, Any]:
    """Microseconds a token at the client, with the prompt counted in, and the last reply."""
    request, times = Request("/v1/run", [dumps(body).encode()]), []
    for _ in range(2 + RUNS):
        started = time.perf_counter()
        reply = bench.ours.send(request)[0]
        times.append(time.perf_counter() - started)
    return statistics.median(times[2:]) * 1e6 / int(body["repeat"]["count"]), reply


def describe(bench: Bench, body: dict[str, Any], report: Any) -> list[str]:
    body = body | {"parameters": {"report": "profile"}, "repeat": body["repeat"] | {"count": 16}}
    steps = bench.ours.send(Request("/v1/run", [dumps(body).encode()]))[0]["report"]["steps"]
    first = next(i for i, step in enumerate(steps) if step["algorithm"] == "kv_cache")
    shown = [*steps[max(first - 5, 0) : first + 4], *steps[-3:]]
    heading = f"ours: {report['timing_us']}, cuda_graph {report['cuda_graph']}; a step, uncaptured:"
    return [heading, *map(describe_step, shown)]


def token_floor_us(bench: Bench, peer: StaticDecoder) -> float:
    """A token reads every layer's weights, the head's, and on average half of the cache."""
    past = peer.caches[..., : peer.caches.shape[-2] // 2, :]
    return floors.device_us(bench, [*peer.weights.values(), peer.head, past])


def judge(bench: Bench, batch: int, us: float, ratio: float) -> tuple[str, bool]:
    if batch > 1:
        return f"{SPEEDUP} x", ratio >= SPEEDUP
    device = torch.cuda.get_device_name() if bench.on_gpu else ""
    for model, most in MOST_US_ALONE.items():
        if model in device:
            return f"{SPEEDUP_ALONE} x, at most {most} us", ratio >= SPEEDUP_ALONE and us <= most
    return f"{SPEEDUP_ALONE} x", ratio >= SPEEDUP_ALONE


def measure(bench: Bench, exact: Any, half: Any, batch: int) -> list[Row]:
    from generation import Decoder

    config, count = half.config, bench.size(256, 8)
    prompt = torch.randint(config.vocab_size, (batch, PROMPT), device=bench.torch_device)
    decoder = Decoder(MODEL, config.n_layer, config.n_head, 64, datatype="FP16")
    body = decoder.request(prompt.cpu(), count) | {"outputs": ["token"]}
    peers = []
    with bench.alone():
        us, reply = time_ours(bench, body)
        uncaptured, _ = time_ours(bench, body | {"parameters": {"cuda_graph": False}})
        for attend in (functional.scaled_dot_product_attention, attend_by_products):
            peer = StaticDecoder(half, batch, PROMPT + count, attend)
            peers.append(time_peer(bench, peer, prompt, count))
            check(exact, prompt, peer.tokens[PROMPT - 1 : -1].T, "PyTorch's")
    tokens = prompt.new_tensor(reply["outputs"][0]["data"]).view(count, batch).T
    check(exact, prompt, tokens, "our")
    notes = describe(bench, body, reply["report"])
    notes.append(f"PyTorch: {peers[0]:,.1f} us by SDPA, {peers[1]:,.1f} us by products")
    work = f"GPT-2 small, FP16, batch {batch}: a token of {count}"
    replays = reply["report"]["cuda_graph"] in ("replayed", "updated")
    ratio, gain = min(peers) / us, uncaptured / us
    verdict, floor = judge(bench, batch, us, ratio), token_floor_us(bench, peer)
    headline = f"a token of GPT-2 small, batch {batch}; PyTorch"
    return [
        Row(work, "us", us, min(peers), ratio, *verdict, notes, floor, headline),
        Row(
            f"{work}, beside cuda_graph off",
            "us",
            us,
            uncaptured,
            gain,
            f"{GRAPH_SPEEDUP} x, no capture",
            gain >= GRAPH_SPEEDUP and replays,
        ),
    ]


def gpt2(bench: Bench) -> list[Row]:
    import transformers  # only this row needs it
    from gpt2_fetch import export

    # With tied weights, a random model only repeats its last token.
    # Tracing SDPA would turn an FP16 model into FP32.
    config = transformers.GPT2Config(
        n_layer=bench.size(12, 1), tie_word_embeddings=False, attn_implementation="eager"
    )
    with torch.device(bench.torch_device):
        half, exact = (transformers.GPT2LMHeadModel(config).eval() for _ in range(2))
    exact.load_state_dict(half.half().state_dict())
    with torch.no_grad():
        bench.ours.send(Request(f"/v1/models/{MODEL}", [export(half)], method="PUT"))
        batches = map(partial(measure, bench, exact, half), (1, bench.size(16, 2)))
        rows = [row for each in batches for row in each]
    bench.ours.send(Request(f"/v1/models/{MODEL}", method="DELETE"))
    return rows


ROWS = {"gpt2": gpt2}
