"""A kernel that starts before the last has ended must not read what an earlier run left."""

import numpy as np
import pytest
from binary import Raw, raw_outputs, run_raw
from loops import tensor

REPLAYS = 100
LINEAR = {"op": "Linear", "inputs": ["x", "w"], "outputs": ["h"]}
SOFTMAX = {"op": "Softmax", "inputs": ["h"], "outputs": ["y"]}


def run(server, arrays, nodes):
    datatypes = {np.float16: "FP16", np.float32: "FP32"}
    inputs = {
        name: Raw(datatypes[array.dtype.type], array.shape, array.tobytes())
        for name, array in arrays.items()
    }
    y = raw_outputs(run_raw(server, inputs, nodes, ["y"], {}))["y"]
    return np.frombuffer(y.data, arrays["x"].dtype).reshape(y.shape)


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-2)])
def test_a_weight_that_changes_with_each_request(server, dtype, tolerance, is_computed):
    random = np.random.default_rng(0)
    before = [{"op": "Neg", "inputs": ["sent"], "outputs": ["w"]}] * is_computed
    for _ in range(REPLAYS):
        x = random.normal(size=(1, 256)).astype(dtype)
        w = random.normal(scale=1 / 16, size=(384, 256)).astype(dtype)
        arrays = {"x": x, "sent": -w} if is_computed else {"x": x, "w": w}
        powers = np.exp(x.astype(float) @ w.astype(float).T)
        y = run(server, arrays, [*before, LINEAR, SOFTMAX])
        np.testing.assert_allclose(y, powers / powers.sum(), rtol=tolerance)


def test_a_norm_whose_statistics_take_a_step(server):
    random = np.random.default_rng(0)
    nodes = [
        {"op": "Expand", "inputs": ["x", "shape"], "outputs": ["wide"]},
        {"op": "InstanceNormalization", "inputs": ["wide"], "outputs": ["normal"]},
        {"op": "ReduceMax", "inputs": ["normal"], "outputs": ["y"], "attributes": {"axes": [2]}},
    ]
    for turn in range(REPLAYS):
        x = random.normal(turn, 1 + turn % 3, size=(1, 4, 1, 512)).astype(np.float32)
        inputs = {"x": Raw("FP32", x.shape, x.tobytes()), "shape": [1, 4, 256, 512]}
        y = raw_outputs(run_raw(server, inputs, nodes, ["y"], {}))["y"]
        exact = x.astype(float) - x.mean(-1, float, keepdims=True)
        exact /= np.sqrt(exact.var(-1, keepdims=True) + 1e-5)
        np.testing.assert_allclose(np.frombuffer(y.data, np.float32), exact.ravel(), atol=1e-4)


def divided(number):
    return "Div", {"a": tensor(np.int32([6])), "b": tensor(np.int32([number]))}


def gathered(index):
    return "Gather", {"x": tensor(np.float32([1, 2])), "at": tensor(np.int64([index]))}


def recurred(length):
    ones = tensor(np.ones((1, 1, 1), np.float32))
    bias = tensor(np.ones((1, 2), np.float32))
    return "RNN", {"X": ones, "W": ones, "R": ones, "B": bias, "lens": tensor(np.int32([length]))}


@pytest.mark.parametrize(("make", "bad"), [(divided, 0), (gathered, 2), (recurred, 2)])
def test_a_fault_is_seen_in_a_run_that_returns_no_data(server, make, bad):
    def post(number):
        op, inputs = make(number)
        nodes = [{"op": op, "inputs": list(inputs), "outputs": ["y"]}]
        outputs = [{"name": "y", "store": "overlap/unseen"}]
        return server.post("/v1/run", {"inputs": inputs, "nodes": nodes, "outputs": outputs})

    for _ in range(REPLAYS):
        post(1).ok()
        post(bad).error(400)
    server.delete("/v1/tensors/overlap/unseen")
