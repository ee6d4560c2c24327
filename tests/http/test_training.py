"""Graphs that train, and the example. tests/cases/training.jsonl has PyTorch's losses."""

import json
import re

import numpy as np
import pytest
from service import DEVICES, ROOT
from test_client import run


def case_body(words):
    with (ROOT / "tests/cases/training.jsonl").open() as lines:
        return next(c for c in map(json.loads, lines) if words in c["name"])["steps"][0]["json"]


def steps_of(server, body):
    body["parameters"]["report"] = "steps"
    return server.post("/v1/run", body).ok()["report"]["steps"]


@pytest.mark.parametrize("datatype", ["FP32", "FP64"])
def test_hundreds_of_tensors_take_one_step(server, datatype):
    random = np.random.default_rng(0)
    sizes = [*random.integers(0, 12, 290), 4096, 4099, 9001]
    x, g, v, h = ([random.integers(1, 64, size) / 16 for size in sizes] for _ in range(4))
    tensors = [{"datatype": datatype, "data": each.tolist()} for each in x + g + v + h]
    body = {
        "inputs": [0.125, 3, *tensors],
        "outputs": [f"out{i}" for i in range(3 * len(sizes))],
        "attributes": {"norm_coefficient": 0.5, "norm_coefficient_post": 0.25, "epsilon": 0.5},
        "parameters": {"report": "steps"},
    }
    reply = server.post("/v1/ops/Adam", body).ok()
    assert [step["algorithm"] for step in reply["report"]["steps"]] == ["pointwise", "multi_tensor"]

    x, g, v, h = map(np.concatenate, (x, g, v, h))
    g = g + 0.5 * x
    v, h = 0.9 * v + 0.1 * g, 0.999 * h + 0.001 * g * g
    rate = 0.125 * np.sqrt(1 - 0.999**3) / (1 - 0.9**3)
    wanted = np.concatenate([0.75 * (x - rate * v / (np.sqrt(h) + 0.5)), v, h])
    got = np.concatenate([output["data"] for output in reply["outputs"]])
    tolerance = 1e-6 if datatype == "FP32" else 1e-13
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def test_states_broadcast_and_a_step_can_be_differentiated(server):
    attributes = {"alpha": 0.5, "beta": 1, "norm_coefficient": 0, "mode": "standard"}
    step = {"op": "Momentum", "inputs": list("rtabggvv"), "outputs": ["c", "d"]}
    body = {
        "inputs": {"r": 0.25, "t": 1, "a": [1, 2], "b": [[3, 4]], "g": [4, 8], "v": 8},
        "nodes": [step | {"attributes": attributes}],
    }
    outputs = server.post("/v1/run", body).ok()["outputs"]
    assert [output["data"] for output in outputs] == [[-1, -1], [1, 1]]
    body["inputs"]["d.grad"] = 1
    outputs = server.post("/v1/run", body | {"outputs": ["g.grad"]}).ok()["outputs"]
    assert outputs[0]["data"] == [-0.25, -0.25]


def test_equal_values_keep_gradients_of_their_own(server):
    nodes = [{"op": "Relu", "inputs": ["x"], "outputs": [name]} for name in "ab"]
    nodes.append({"op": "Sub", "inputs": ["a", "b"], "outputs": ["y"]})
    body = {"inputs": {"x": [2], "y.grad": 1}, "nodes": nodes, "outputs": ["a.grad", "b.grad"]}
    outputs = server.post("/v1/run", body).ok()["outputs"]
    assert [output["data"] for output in outputs] == [[1], [-1]]


def test_a_convolutional_net_stays_narrow_and_channels_last(server, start_server):
    device = start_server(devices="cpu-sim") if DEVICES == "cpu" else server
    steps = steps_of(device, case_body("convolutional net, bf16"))
    ops = [step["ops"] for step in steps]
    assert ["Conv", "Add", "Relu"] in ops  # one step only if the result needs no cast
    pool = ops.index(["MaxPool"])
    assert steps[pool]["precision"] == "bf16"
    assert any({"BatchNormalization", "Relu"} <= set(step) for step in ops)
    assert not [step for step in steps if step["algorithm"] == "copy" and "Conv" in step["ops"]]
    assert [step["algorithm"] for step in steps if "Momentum" in step["ops"]] == ["multi_tensor"]


@pytest.mark.skipif(DEVICES == "cpu-sim", reason="slow, and the cases cover its loops")
@pytest.mark.parametrize("precision", ["native", "bf16"] if "cuda" in DEVICES else ["native"])
def test_one_request_learns_the_digits(server, tmp_path, precision):
    digits = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    np.savetxt(tmp_path / "digits.csv", np.column_stack(digits), "%d", ",")
    printed = run(server.url, "example_digits", tmp_path / "digits.csv", precision)
    right, rows = map(int, re.search(r"(\d+) of (\d+) held-out", printed).groups())
    assert rows == 360
    assert right >= 0.97 * rows
