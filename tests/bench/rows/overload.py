"""Mixed requests from many clients at twice the server's capacity, for two minutes."""

import torch
from kernel_rows import node, normal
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


class Network:
    """So deep that the device sets the capacity. If HTTP did, none could offer twice as much."""

    def __init__(self, bench: Bench) -> None:
        hidden, self.depth = bench.size(gpu=8192, cpu=1024), bench.size(gpu=32, cpu=1)
        self.up = normal(bench, torch.float32, hidden, WIDTH, scale=WIDTH**-0.5)
        self.down = normal(bench, torch.float32, WIDTH, hidden, scale=hidden**-0.5)

    def request(self, x: torch.Tensor) -> Request:
        nodes = []
        for i in range(self.depth):
            nodes.append(node("Linear", f"x{i} up", f"wide{i}"))
            nodes.append(node("Tanh", f"wide{i}", f"bent{i}"))
            nodes.append(node("Linear", f"bent{i} down", f"x{i + 1}"))
        return run_request("/v1/run", {"x0": x, "up": "@up", "down": "@down"}, nodes=nodes)

    def answer(self, x: torch.Tensor) -> torch.Tensor:
        x, up, down = x.to(self.up.device).double(), self.up.double(), self.down.double()
        for _ in range(self.depth):
            x = (x @ up.T).tanh() @ down.T
        return x


def exchange(index: int, network: Network) -> tuple[Request, torch.Tensor]:
    """Bodies stay under 64 KiB, past which a 429 also closes the connection."""
    x = torch.randn([1, 4, 12][index % 3], WIDTH)
    if index % 4 == 0:
        return run_request("/v1/ops/Softmax", {"x": x}), x.double().softmax(-1)
    if index % 4 == 1:
        return run_request("/v1/ops/Gelu", {"x": x}), torch.nn.functional.gelu(x.double())
    return network.request(x), network.answer(x)


def mixed_script(bench: Bench, servers: list[Service]) -> Script:
    network = Network(bench)
    for server in servers:
        store(server, "up", network.up)
        store(server, "down", network.down)
    return Script(bench, (exchange(index, network) for index in range(EXCHANGES)))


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
        script.play(limited, QUEUE_LIMIT // 2, bench.size(gpu=2, cpu=1))  # compiles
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
