"""Memory: the peak under one large request, and the trend under many small ones."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from layer import layer_scripts
from services import Bench, BenchError, Request, Service
from table import Row
from traffic import Figures, Script, raw, run_request

MIB = 1 << 20
LEGS = 10
LEVEL_MIB = 8  # over 100,000 requests, a leak of 84 bytes each


def peak_growth(server: Service, work: Callable[[], object]) -> int:
    """By the kernel's high-water mark, and by sampling, since some sandboxes keep none."""
    before, old_mark = server.memory(), server.memory("VmHWM")
    peak = before
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            peak = max(peak, server.memory())
            time.sleep(0.001)
        running.result()
    mark = server.memory("VmHWM")
    return max(peak, mark if mark > old_mark else 0) - before


def measure_large(
    bench: Bench, server: Service, request: Callable[[torch.Tensor], Request], x: torch.Tensor
) -> tuple[float, Figures]:
    """The first large request's growth over request plus reply, and the time of later ones."""

    def script(values: torch.Tensor) -> Script:
        answer = torch.nn.functional.gelu(values.to(bench.torch_device))
        return Script(bench, [(request(values), answer)])

    script(x[:1024]).play(server, connections=1, seconds=30, requests=5)
    large = script(x)
    growth = peak_growth(server, lambda: large.play(server, connections=1, seconds=30, requests=1))
    return growth / (2 * x.nbytes), large.play(server, connections=1, seconds=1.5, requests=3)


def large(bench: Bench) -> list[Row]:
    fresh = Service.ours(bench.programs, bench.device)  # pooled buffers would hide the growth
    try:
        x = torch.randn(bench.size(gpu=256, cpu=32) * MIB // 4, device=bench.torch_device).cpu()
        peer, peer_times = measure_large(bench, bench.peer, lambda v: Request("/gelu", [raw(v)]), x)
        ours, our_times = measure_large(
            bench, fresh, lambda v: run_request("/v1/ops/Gelu", {"x": v}), x
        )
    finally:
        fresh.stop()
    if ours <= 0:
        raise BenchError("this system does not show a process's resident memory")
    notes = [
        f"a round trip: ours {our_times.median_us / 1000:,.0f} ms, "
        f"the peer's {peer_times.median_us / 1000:,.0f} ms",
        our_times.phases(),
    ]
    work = f"{x.nbytes // MIB} MiB each way: peak growth over request + reply"
    return [Row(work, "x", ours, peer, peer / ours, "at most 1.3 x", ours <= 1.3, notes)]


def readings(bench: Bench, server: Service) -> dict[str, float]:
    """In MiB. The driver counts the whole device, on which all else is idle meanwhile."""
    found = {"host": server.memory()}
    if server is not bench.peer:
        memory = server.get("/v1/devices")["devices"][0]["memory"]
        found["device, by the server"] = memory["in_use"] + memory["cached"]
    if bench.on_gpu:
        free, total = torch.cuda.mem_get_info(bench.device)
        found["device, by the driver"] = total - free
    return {kind: size / MIB for kind, size in found.items()}


def measure_soak(
    bench: Bench, server: Service, script: Script, requests: int
) -> tuple[dict[str, list[float]], list[Figures]]:
    """Each kind of memory before the first leg and after every one, and the legs' figures."""
    samples, legs = [readings(bench, server)], []
    deadline = time.monotonic() + 30
    for _ in range(LEGS):
        seconds = max(deadline - time.monotonic(), 0.1)
        legs.append(script.play(server, 16, seconds, requests // LEGS))
        samples.append(readings(bench, server))
    return {kind: [sample[kind] for sample in samples] for kind in samples[0]}, legs


def describe(series: dict[str, list[float]]) -> list[str]:
    return [f"{kind}, MiB: {' '.join(f'{s:.0f}' for s in sizes)}" for kind, sizes in series.items()]


def late_growth(series: dict[str, list[float]]) -> float:
    """The most that any kind of memory rose, in the second half, above the first half's peak."""
    middle = LEGS // 2 + 1
    return max(max(sizes[middle:]) - max(sizes[1:middle]) for sizes in series.values())


def soak(bench: Bench) -> list[Row]:
    requests = bench.size(gpu=200_000, cpu=4000)
    lengths = range(1, bench.size(gpu=40, cpu=2) + 1)
    inputs = [torch.randn(batch, length, 16) for batch in range(1, 26) for length in lengths]
    our_script, peer_script = layer_scripts(bench, inputs, batch=16)
    ours, legs = measure_soak(bench, bench.ours, our_script, requests)
    peer, _ = measure_soak(bench, bench.peer, peer_script, requests // 10)

    done, seconds = sum(leg.requests for leg in legs), sum(leg.seconds for leg in legs)
    notes = describe(ours)
    notes += [
        f"{done:,} requests in {seconds:.1f} s; the peer ran a tenth as many",
        f"last tenth: {legs[-1].summary()}",
        legs[-1].phases(),
    ]
    growth = late_growth(ours)
    work = f"{requests:,} requests, {len(inputs):,} shapes: growth in the second half"
    met = done == requests and growth <= LEVEL_MIB
    return [
        Row(work, "MiB", growth, late_growth(peer), None, f"at most {LEVEL_MIB} MiB", met, notes)
    ]


ROWS = {"large": large, "soak": soak}
