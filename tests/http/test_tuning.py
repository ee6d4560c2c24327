"""The autotuner: when it measures, what it shows, and what it remembers."""

import numpy as np
from service import DEVICES, wait_for

RANDOM = np.random.default_rng(7)
X = RANDOM.integers(-4, 5, (2, 8, 12, 12)).astype(np.float32)
W = RANDOM.integers(-4, 5, (8, 8, 3, 3)).astype(np.float32)
WINDOWS = np.lib.stride_tricks.sliding_window_view(X, (3, 3), axis=(2, 3))
EXPECTED = np.einsum("nchwij,fcij->nfhw", WINDOWS, W)


def convolve(server, **parameters):
    """Checks the answer, and returns the report's convolution step."""
    body = {
        "inputs": [X.tolist(), W.tolist()],
        "parameters": {"report": "profile", **parameters},
    }
    reply = server.post("/v1/ops/Conv", body).ok()
    np.testing.assert_allclose(reply["outputs"][0]["data"], EXPECTED.ravel(), atol=2e-3)
    (step,) = reply["report"]["steps"]
    return step


def records(server):
    return list(server.data_dir.glob("**/tuning/*"))


def test_now_measures_the_candidates_and_runs_the_fastest(start_server):
    server = start_server(devices=DEVICES)
    before = convolve(server)
    assert before["chosen_by"] == "heuristic" and "measured" not in before

    step = convolve(server, autotune="now")
    assert step["chosen_by"] == "autotune" and step["time_us"] > 0
    winner, *others = step["measured"]
    assert (winner["algorithm"], winner["provider"]) == (step["algorithm"], step["provider"])
    assert len({entry["algorithm"] for entry in step["measured"]}) > 1
    # An earlier candidate keeps its place against one that is within 2%; times show one decimal.
    assert all(winner["time_us"] <= 1.02 * other["time_us"] + 0.11 for other in others)

    assert convolve(server, autotune="off")["chosen_by"] == "heuristic"
    assert convolve(server, autotune="now", deterministic=True)["chosen_by"] == "heuristic"
    forced = convolve(server, autotune="now", algorithm="gemm")
    assert (forced["algorithm"], forced["chosen_by"]) == ("gemm", "request")

    bounded = convolve(server, autotune="now", workspace_limit=0)
    assert all(entry["workspace_bytes"] == 0 for entry in [bounded, *bounded.get("measured", [])])


def test_a_tuning_outlives_a_restart_and_a_damaged_one_is_made_again(start_server):
    first = start_server(devices=DEVICES)
    measured = convolve(first, autotune="now")["measured"]
    first.stop()

    second = start_server(devices=DEVICES, data_dir=first.data_dir)
    recalled = convolve(second)
    assert recalled["chosen_by"] == "autotune" and recalled["measured"] == measured
    second.stop()

    (record,) = records(first)
    damaged = record.read_bytes()[:-9] + b"not right"
    record.write_bytes(damaged)
    third = start_server(devices=DEVICES, data_dir=first.data_dir)
    assert convolve(third)["chosen_by"] == "heuristic"
    assert convolve(third, autotune="now")["chosen_by"] == "autotune"
    assert record.read_bytes() != damaged


def test_a_hot_plan_is_tuned_in_the_background(start_server):
    server = start_server(devices=DEVICES)
    size = (16, 64, 56, 56) if DEVICES.startswith("cuda") else (1, 16, 48, 48)
    server.put_array("x", np.ones(size, np.float32))
    server.put_array("w", np.ones((size[1], size[1], 3, 3), np.float32))
    body = {
        "inputs": {"x": "@x", "w": "@w"},
        "nodes": [
            {"op": "Conv", "inputs": ["x", "w"], "outputs": ["y"]},
            {"op": "ReduceMin", "inputs": ["y"], "outputs": ["least"]},
        ],
    }

    def chosen_by():
        reply = server.post("/v1/run", body).ok()
        assert abs(reply["outputs"][0]["data"][0] - 9 * size[1]) < 0.01
        return reply["report"]["algorithms"][0]["chosen_by"]

    assert chosen_by() == "heuristic"
    wait_for(lambda: "autotune" in [chosen_by() for _ in range(50)], "the plan to be tuned")
    assert len(records(server)) == 1
