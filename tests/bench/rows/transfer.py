"""Large tensors each way: as raw bytes beside bare TCP, and as JSON beside Python."""

import json
import time

import floors
import torch
from services import Bench, BenchError, Request
from table import Row
from traffic import Script, best_medians_us, raw, run_request

FLOATS = 1_000_000


def bulk(bench: Bench) -> list[Row]:
    x = torch.randn(16 << 20)
    answer = x.relu()
    sides = [
        (bench.ours, Script(bench, [(run_request("/v1/ops/Relu", {"x": x}), answer)])),
        (bench.peer, Script(bench, [(Request("/relu", [raw(x)]), answer)])),
    ]
    ours, peer = (us / 1000 for us in best_medians_us(sides, 30, requests=5))
    floor = floors.bare_tcp(bench, x.nbytes).median_us / 1000
    notes = [sides[0][1].play(bench.ours, 1, 30, requests=1).phases()]
    verdict = "at most 1.3 x the floor", ours <= 1.3 * floor, notes
    work, headline = "64 MiB each way through Relu", "64 MiB each way; a Python server"
    return [Row(work, "ms", ours, peer, peer / ours, *verdict, floor, headline)]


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
    _, text = bench.ours.exchange(Request("/v1/ops/Neg", [body]))
    notes = [f"the report's timing, us: {json.loads(text)['report']['timing_us']}"]
    floor = floors.bare_tcp(bench, (len(body) + len(text)) // 2).median_us / 1000
    ours, peer = (us / 1000 for us in best_medians_us(sides, 30, requests=3))
    own = in_process_ms(body, (-x).tolist())
    work = "1M floats each way as JSON"
    if bench.on_gpu:
        return [Row(work, "ms", ours, peer, peer / ours, "15 x", peer >= 15 * ours, notes, floor)]
    notes += [f"the Python server: {peer:,.0f} ms"]
    work += ", beside Python's json in process"
    return [Row(work, "ms", ours, own, own / ours, "6 x", own >= 6 * ours, notes, floor)]


ROWS = {"bulk": bulk, "json": as_json}
