"""Small requests: the latency of one connection, and the throughput of many."""

import torch
from layer import layer_scripts
from services import Bench
from table import Row
from traffic import Figures

WORK = "4 KiB through Linear + Gelu"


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
    ratio = peer.median_us / ours.median_us
    work = f"{WORK}, 1 connection: median"
    return [Row(work, "us", ours.median_us, peer.median_us, ratio, "2.5 x", ratio >= 2.5, notes)]


def throughput(bench: Bench) -> list[Row]:
    ours, peer, notes = compare(bench, 64)
    ratio = ours.rate / peer.rate
    work = f"{WORK}, 64 connections"
    return [Row(work, "/s", ours.rate, peer.rate, ratio, "5 x", ratio >= 5, notes)]


ROWS = {"latency": latency, "throughput": throughput}
