"""Large tensors each way: as raw bytes beside bare TCP, and as JSON beside Python."""

import json
import sys
import time
from pathlib import Path

import torch
from services import Bench, BenchError, Request, Service
from table import Row
from traffic import Script, best_medians_us, raw, run_request

ECHO = Path(__file__).resolve().parents[1] / "echo_peer.py"
FLOATS = 1_000_000


def bulk(bench: Bench) -> list[Row]:
    x = torch.randn(16 << 20)
    answer = x.relu()
    echo = Service([sys.executable, str(ECHO)])
    try:
        sides = [
            (bench.ours, Script(bench, [(run_request("/v1/ops/Relu", {"x": x}), answer)])),
            (bench.peer, Script(bench, [(Request("/relu", [raw(x)]), answer)])),
            (echo, Script(bench, [(Request("/", [raw(x)]), x)])),
        ]
        ours, peer, floor = (us / 1000 for us in best_medians_us(sides, 30, requests=5))
        notes = [sides[0][1].play(bench.ours, 1, 30, requests=1).phases()]
    finally:
        echo.stop()
    verdict = "at most 1.3 x the floor", ours <= 1.3 * floor, notes
    return [Row("64 MiB each way through Relu", "ms", ours, peer, peer / ours, *verdict, floor)]


def in_process_ms(body: bytes, answer: list[float]) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        json.loads(body)
        json.dumps(answer, separators=(",", ":"))
        times.append((time.perf_counter() - started) * 1000)
    return min(times)


def as_json(bench: Bench) -> list[Row]:
    """The numbers are as Python writes them, with some 17 digits."""
    x = torch.randn(FLOATS)
    body = json.dumps({"inputs": {"x": x.tolist()}}).encode()
    sides = []
    for server, path in ((bench.ours, "/v1/ops/Neg"), (bench.peer, "/neg")):
        request = Request(path, [body])
        reply = server.send(request)[0]
        if not torch.equal(torch.tensor(reply["outputs"][0]["data"]), -x):
            raise BenchError(f"{path} gave a wrong answer")
        sides.append((server, Script(bench, [(request, None)])))
    report = bench.ours.send(Request("/v1/ops/Neg", [body]))[0]["report"]
    notes = [f"the report's timing, us: {report['timing_us']}"]
    ours, peer = (us / 1000 for us in best_medians_us(sides, 30, requests=3))
    own = in_process_ms(body, (-x).tolist())
    work = "1M floats each way as JSON"
    if bench.on_gpu:
        return [Row(work, "ms", ours, peer, peer / ours, "15 x", peer >= 15 * ours, notes)]
    notes += [f"the Python server: {peer:,.0f} ms"]
    work += ", beside Python's json in process"
    return [Row(work, "ms", ours, own, own / ours, "6 x", own >= 6 * ours, notes)]


ROWS = {"bulk": bulk, "json": as_json}
