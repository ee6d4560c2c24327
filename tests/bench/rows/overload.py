"""Mixed requests from many clients at twice the server's capacity, for two minutes."""

import torch
from layer import NODES
from services import Bench, Request, Service
from table import Row
from traffic import Figures, Script, run_request, store

from rows.memory import LEGS, LEVEL_MIB, describe, late_growth, readings

CLIENTS = 256
QUEUE_LIMIT = 128  # below CLIENTS, or no request would ever be refused
EXCHANGES = 1021  # a prime, so that every client takes each in turn
WIDTH = 1024
LEAST_SHARE = 0.8
PACE = 2.5  # of the peak; clients that wait for a reply fall behind it


def exchange(index: int, weight: torch.Tensor, bias: torch.Tensor) -> tuple[Request, torch.Tensor]:
    """Bodies stay under 64 KiB, past which a 429 also closes the connection."""
    x = torch.randn([1, 4, 12][index % 3], WIDTH)
    functional = torch.nn.functional
    if index % 4 == 0:
        return run_request("/v1/ops/Softmax", {"x": x}), x.double().softmax(-1)
    if index % 4 == 1:
        return run_request("/v1/ops/Gelu", {"x": x}), functional.gelu(x.double())
    request = run_request("/v1/run", {"x": x, "w": "@mixed/w", "b": "@mixed/b"}, nodes=NODES)
    return request, functional.gelu(functional.linear(x.double(), weight.double(), bias.double()))


def mixed_script(bench: Bench, servers: list[Service]) -> Script:
    weight, bias = torch.randn(WIDTH, WIDTH) / WIDTH**0.5, torch.randn(WIDTH)
    for server in servers:
        store(server, "mixed/w", weight)
        store(server, "mixed/b", bias)
    return Script(bench, (exchange(index, weight, bias) for index in range(EXCHANGES)))


def find_peak(bench: Bench, script: Script) -> float:
    """The best rate of a server that refuses nothing, once its batched plans are built."""
    script.play(bench.ours, CLIENTS, bench.size(gpu=8, cpu=1))
    seconds = bench.size(gpu=2, cpu=1)
    return max(script.play(bench.ours, count, seconds).rate for count in (16, 64, CLIENTS))


def overload(bench: Bench) -> list[Row]:
    limited = Service.ours(bench.programs, bench.device, "--queue-limit", str(QUEUE_LIMIT))
    legs: list[Figures] = []
    try:
        script = mixed_script(bench, [bench.ours, limited])
        peak = find_peak(bench, script)
        samples = [readings(bench, limited)]
        for _ in range(LEGS):
            legs.append(script.play(limited, CLIENTS, bench.size(gpu=12, cpu=1), rate=PACE * peak))
            samples.append(readings(bench, limited))
    finally:
        limited.stop()
    series = {kind: [sample[kind] for sample in samples] for kind in samples[0]}
    return overload_rows(peak, legs, series)


def overload_rows(peak: float, legs: list[Figures], series: dict[str, list[float]]) -> list[Row]:
    seconds = sum(leg.seconds for leg in legs)
    served = sum(leg.requests for leg in legs) / seconds
    offered = served + sum(leg.refused for leg in legs) / seconds
    notes = [f"offered {offered / peak:.2f} times the peak, for {seconds:.0f} s"]
    notes += [f"each tenth, /s: {' '.join(f'{leg.rate:.0f}' for leg in legs)}", legs[-1].summary()]
    work = f"mixed load from {CLIENTS} clients at twice capacity (peer: our peak)"
    met = served >= LEAST_SHARE * peak and offered >= 2 * peak
    growth = late_growth(series)
    level = f"at most {LEVEL_MIB} MiB", growth <= LEVEL_MIB, describe(series)
    return [
        Row(work, "/s", served, peak, served / peak, f"{LEAST_SHARE} x", met, notes),
        Row("the same: growth of memory in the second half", "MiB", growth, None, None, *level),
    ]


ROWS = {"overload": overload}
