"""Small requests: one connection's latency, many's throughput, and the cost of keys and metrics."""

import secrets
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import floors
import torch
from layer import layer_scripts
from services import Bench, Service
from table import Row
from traffic import Figures, Script, run_request

WORK = "4 KiB through Linear + Gelu"
BYTES = 4096
LATENCY_SPEEDUP, THROUGHPUT_SPEEDUP, MOST_TAIL = 3.5, 12, 2
KEY_COUNT = 100
MOST_COST = 0.05


def compare(bench: Bench, connections: int) -> tuple[Figures, Figures, list[str]]:
    inputs = [torch.randn(1, 1024) for _ in range(max(4 * connections, 64))]
    scripts = layer_scripts(bench, inputs, connections)
    seconds = bench.size(gpu=4, cpu=1) / 2
    measured = []
    for script, server in zip(scripts, (bench.ours, bench.peer), strict=True):
        script.play(server, connections, seconds=30, requests=4 * connections)  # compiles
        script.play(server, connections, seconds / 2)
        bench.peer.get("/statistics")
        measured.append(script.play(server, connections, seconds))
    ours, peer = measured
    peer_batch = bench.peer.get("/statistics")["mean_batch"]
    notes = [f"ours: {ours.summary()}", ours.phases()]
    return ours, peer, [*notes, f"peer: {peer.summary()}; mean batch {peer_batch:.1f}"]


def latency(bench: Bench) -> list[Row]:
    ours, peer, notes = compare(bench, 1)
    wire, launch = floors.bare_tcp(bench, BYTES), floors.launch_us(bench)
    notes.append(f"floor: bare TCP {wire.median_us:.1f} us, a graph's launch {launch:.1f} us")
    work, ratio = f"{WORK}, 1 connection", peer.median_us / ours.median_us
    median = Row(f"{work}: median", "us", ours.median_us, peer.median_us, ratio, notes=notes)
    median.target, median.met = f"{LATENCY_SPEEDUP} x", ratio >= LATENCY_SPEEDUP
    median.floor, median.headline = wire.median_us + launch, "a small request; a Python server"
    tail = Row(f"{work}: p99", "us", ours.p99_us, peer.p99_us, peer.p99_us / ours.p99_us)
    tail.target = f"at most {MOST_TAIL} x our median"
    tail.met, tail.floor = ours.p99_us <= MOST_TAIL * ours.median_us, wire.p99_us + launch
    return [median, tail]


def throughput(bench: Bench) -> list[Row]:
    ours, peer, notes = compare(bench, 64)
    ratio, floor = ours.rate / peer.rate, floors.bare_tcp(bench, BYTES, 64).rate
    verdict = f"{THROUGHPUT_SPEEDUP} x", ratio >= THROUGHPUT_SPEEDUP, notes
    work, headline = f"{WORK}, 64 connections", "64 connections; a Python server"
    return [Row(work, "/s", ours.rate, peer.rate, ratio, *verdict, floor, headline)]


def relu_script(bench: Bench, headers: dict[str, str]) -> Script:
    """The least work that a run can be, so that what surrounds it shows most."""
    inputs = [torch.randn(1, 1024) for _ in range(256)]
    requests = [run_request("/v1/ops/relu", {"x": x}) for x in inputs]
    for request in requests:
        request.headers |= headers
    return Script(bench, zip(requests, map(torch.relu, inputs), strict=True))


def take_turns(
    bench: Bench, sides: list[tuple[Service, Script]], connections: int
) -> list[list[Figures]]:
    """Brief rounds in changing order, so that a drift of the machine falls on both sides."""
    for server, script in sides:
        script.play(server, connections, seconds=30, requests=4 * connections)  # compiles
        script.play(server, connections, bench.size(gpu=4, cpu=1) / 4)
    rounds: list[list[Figures]] = [[], []]
    for turn in range(bench.size(gpu=10, cpu=6)):
        for side in (turn % 2, 1 - turn % 2):
            server, script = sides[side]
            rounds[side].append(script.play(server, connections, seconds=0.2))
    return rounds


def cost_row(bench: Bench, sides: list[tuple[Service, Script]], connections: int) -> Row:
    alone = connections == 1
    on, off = (
        [figures.median_us if alone else figures.rate for figures in rounds]
        for rounds in take_turns(bench, sides, connections)
    )
    ratios = [b / a if alone else a / b for a, b in zip(on, off, strict=True)]
    ratio = statistics.median(ratios)
    work = "4 KiB through Relu, keys and metrics on (peer: off), "
    work += "1 connection: median" if alone else f"{connections} connections"
    notes = [f"{KEY_COUNT} keys; the rounds' ratios: {min(ratios):.3f} to {max(ratios):.3f}"]
    figures = statistics.median(on), statistics.median(off)
    least = 1 / (1 + MOST_COST)
    return Row(work, "us" if alone else "/s", *figures, ratio, "within 5%", ratio >= least, notes)


def keys_and_metrics(bench: Bench) -> list[Row]:
    keys = [secrets.token_hex(32) for _ in range(KEY_COUNT)]
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "keys"
        path.write_text("\n".join(keys))
        on = Service.ours(bench.programs, bench.device, "--api-keys", str(path))
        stack.callback(on.stop)
        off = Service.ours(bench.programs, bench.device, "--no-metrics")
        stack.callback(off.stop)
        authorization = {"Authorization": f"Bearer {keys[-1]}"}
        sides = [(on, relu_script(bench, authorization)), (off, relu_script(bench, {}))]
        return [cost_row(bench, sides, connections) for connections in (1, 64)]


ROWS = {"latency": latency, "throughput": throughput, "keys_and_metrics": keys_and_metrics}
