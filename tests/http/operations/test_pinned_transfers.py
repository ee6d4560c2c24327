"""Large bodies and results that keep coming move to pinned memory, and stay right."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_runs import post_arrays
from operating import metrics, uploading
from service import DEVICES, HEADER_LENGTH, wait_for

COUNT = 600_000  # of FP32: past what is copied inside a graph
NODES = [
    {"op": "Neg", "inputs": ["x"], "outputs": ["y"]},
    {"op": "Neg", "inputs": ["small"], "outputs": ["z"]},
]


@pytest.fixture
def pinning(start_server):
    return start_server(devices="cpu-sim" if DEVICES == "cpu" else DEVICES)


def pinned(server, state):
    return metrics(server)[f'tensorpost_pinned_bytes{{device="0",state="{state}"}}']


def negate(server, seed):
    """The small input leaves the large one at an odd address."""
    rng = np.random.default_rng(seed)
    small, x = rng.integers(100, size=3, dtype=np.int8), rng.normal(size=COUNT).astype(np.float32)
    fields = {"nodes": NODES, "outputs": ["z", "y"], "parameters": {"binary_data_output": True}}
    response = post_arrays(server, "/v1/run", {"small": small, "x": x}, **fields)
    response.ok()
    assert response.binary == (-small).tobytes() + (-x).tobytes()


def stock(server, blocks):
    seeds = iter(range(10**6))
    enough = blocks * 4 * COUNT
    wait_for(lambda: negate(server, next(seeds)) or pinned(server, "cached") >= enough, "pinning")


def test_answers_are_the_same_before_and_after_pinning(pinning):
    stock(pinning, blocks=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(negate, [pinning] * 12, range(12)))
    wait_for(lambda: pinned(pinning, "in_use") == 0, "the blocks to be given back")


def test_a_jobs_result_takes_no_block(pinning):
    stock(pinning, blocks=1)
    pinning.put_array("x", np.ones(COUNT, np.float32))
    body = {"inputs": ["@x"], "parameters": {"binary_data_output": True}}
    assert pinning.post("/v1/ops/Neg", body, {"Prefer": "respond-async"}).status == 202
    finished = 'tensorpost_async_jobs{state="finished"}'
    wait_for(lambda: metrics(pinning)[finished] == 1, "the job to end")
    assert pinned(pinning, "in_use") == 0


def test_only_a_runs_raw_body_takes_a_block(pinning):
    stock(pinning, blocks=1)
    wait_for(lambda: pinned(pinning, "in_use") == 0, "the last reply to be sent")
    size, raw = 4 * COUNT + 400, f"{HEADER_LENGTH}: 400"
    for headers, line in [
        ([], "POST /v1/run"),
        ([raw], "PUT /v1/tensors/x"),
        ([raw, "Prefer: respond-async"], "POST /v1/run"),
    ]:
        with uploading(pinning, size, *headers, line=line):
            assert pinned(pinning, "in_use") == 0
    with uploading(pinning, size, raw, line="POST /v1/run"):
        assert pinned(pinning, "in_use") >= size
    wait_for(lambda: pinned(pinning, "in_use") == 0, "the aborted upload to be let go")
