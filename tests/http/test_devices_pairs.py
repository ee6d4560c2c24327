"""Training and k-means on a server of two devices: the answer of one, on each kind of pair."""

import numpy as np
import pytest
from loops import arrays, node
from service import DEVICES, Server
from splitting import BOTH, blobs, on, put_problem, split_like_one, train_in_numpy, training

PAIRS = ["cpu,cpu", "cpu-sim,cpu-sim", "cuda:0,cuda:0", "cuda:0,cuda:1"]


@pytest.fixture(scope="module", params=PAIRS)
def pair(request, tmp_path_factory):
    """The server, and how it has to sum."""
    first, second = request.param.split(",")
    if first.startswith("cuda") and not DEVICES.startswith("cuda"):
        pytest.skip("it needs a GPU, as TEST_DEVICES=cuda:0")
    server = Server(
        tmp_path_factory.mktemp("pair"), devices=request.param if first == second else "auto"
    )
    try:
        if len(server.get("/v1/devices").ok()["devices"]) < 2:
            pytest.skip("it needs two GPUs")
        yield server, "copies" if first == second else "nccl"
    finally:
        server.stop()


def test_the_manuals_example(pair):
    server, method = pair
    request = {
        "inputs": {"x": [[1, 2], [3, 4], [5, 6]], "w": [[1], [1]], "y.grad": 1},
        "nodes": [node("MatMul", "x w", "y")],
        "outputs": ["y", "w.grad"],
    }
    reply = server.post("/v1/run", on(BOTH, request)).ok()
    assert [each["data"] for each in reply["outputs"]] == [[3, 7, 11], [9, 12]]
    split = reply["report"]["split"]
    assert split.pop("sum_us") > 0
    assert split == {"by": "rows", "input": "x", "rows": [2, 1], "sums": 1, "summed_by": method}


def test_training(pair):
    server, method = pair
    losses, w = train_in_numpy(*put_problem(server, "both"), 20)
    put_problem(server, "one")
    alone = server.post("/v1/run", on([0], training("one", 20))).ok()
    split = server.post("/v1/run", on(BOTH, training("both", 20))).ok()
    assert split["report"]["split"]["summed_by"] == method
    assert split["report"]["split"]["rows"] == [3, 2]
    np.testing.assert_allclose(arrays(split)["loss"], arrays(alone)["loss"], rtol=1e-12)
    np.testing.assert_allclose(server.get_array("both/w"), server.get_array("one/w"), atol=1e-12)
    np.testing.assert_allclose(arrays(split)["loss"], losses, rtol=1e-6)
    np.testing.assert_allclose(server.get_array("both/w"), w, atol=1e-6)


@pytest.mark.parametrize("deterministic", [False, True])
def test_k_means(pair, deterministic):
    server, method = pair
    x = blobs(201)
    request = {
        "inputs": {"X": x},
        "attributes": {"n_clusters": 5, "random_state": 1, "tol": 0},
        "parameters": {"deterministic": deterministic},
    }
    got, report = split_like_one(server, request, "/v1/ops/KMeansFit", tolerance=1e-12)
    assert report["split"]["summed_by"] == ("copies" if deterministic else method)
    assert report["split"]["rows"] == [101, 100]
    means = [x[got["labels"] == cluster].mean(0) for cluster in range(5)]
    np.testing.assert_allclose(got["cluster_centers"], means, rtol=1e-12)
