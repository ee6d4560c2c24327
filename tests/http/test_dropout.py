"""Dropout in training mode: its distribution, its gradient, and what its draws depend on."""

import numpy as np
import pytest

COUNT = 20_003


def dropout(name, **attributes):
    outputs = [name, f"{name} mask"]
    return {
        "op": "Dropout",
        "inputs": ["x", "p", "on"],
        "outputs": outputs,
        "attributes": attributes,
    }


def run(server, nodes, outputs, x=None, ratio=0.25, more=None, **rest):
    inputs = {"x": x or [1] * 64, "p": ratio, "on": True} | (more or {})
    body = {"inputs": inputs, "nodes": nodes, "outputs": outputs} | rest
    reply = server.post("/v1/run", body).ok()
    return [np.reshape(output["data"], output["shape"]) for output in reply["outputs"]]


@pytest.mark.parametrize("ratio", [0.1, 0.5, 0.875])
def test_it_drops_its_share_independently_and_keeps_the_mean(server, ratio):
    x = np.arange(1, COUNT + 1)
    y, mask = run(server, [dropout("y", seed=1)], ["y", "y mask"], x.tolist(), ratio)
    np.testing.assert_allclose(y, np.where(mask, x / (1 - ratio), 0), rtol=1e-6)
    assert abs(mask.mean() - (1 - ratio)) < 4 * np.sqrt(ratio * (1 - ratio) / COUNT)
    for lag in (1, 2, 3, 4, 256):
        assert abs(np.corrcoef(mask[lag:], mask[:-lag])[0, 1]) < 4 / np.sqrt(COUNT)


@pytest.mark.parametrize("datatype", ["FP16", "BF16", "FP32", "FP64"])
def test_the_gradient_has_the_same_mask(server, datatype):
    x = {"datatype": datatype, "data": [2] * 67}
    y, dx = run(server, [dropout("y")], ["y", "x.grad"], x, 0.5, {"y.grad": 3})
    assert set(y) == {0, 4}
    assert dx.tolist() == (1.5 * y).tolist()


def test_draws_follow_the_seed_the_node_and_the_position(server):
    nodes = [dropout("a", seed=7), dropout("b", seed=7)]
    a, b = run(server, nodes, ["a", "b"])
    assert a.tolist() != b.tolist()
    for parameters in ({}, {}, {}, {"fusion": False}, {"precision": "bf16"}):
        assert run(server, nodes, ["a"], parameters=parameters)[0].tolist() == a.tolist()
    assert run(server, nodes, ["a"], [1] * 9)[0].tolist() == a[:9].tolist()
    assert run(server, [dropout("a", seed=8)], ["a"])[0].tolist() != a.tolist()


def test_without_a_seed_each_run_differs_even_when_replayed(server):
    assert len({tuple(run(server, [dropout("y")], ["y"], ratio=0.5)[0]) for _ in range(5)}) == 5


def test_each_step_differs_and_a_seed_repeats_them(server):
    first, again = (
        run(server, [dropout("y", seed=3)], ["y"], ratio=0.5, repeat={"count": 6})[0]
        for _ in range(2)
    )
    assert len(set(map(tuple, first))) == 6
    assert first.tolist() == again.tolist()


def test_a_device_draws_what_the_cpu_does(server, start_server):
    masks = [
        run(each, [dropout("y", seed=5)], ["y mask"], [1] * COUNT)[0]
        for each in (server, start_server())
    ]
    assert np.array_equal(*masks)


@pytest.mark.parametrize("ratio", [-0.1, 1, "NaN"])
def test_a_ratio_out_of_range_is_refused(server, ratio):
    inputs = {"data": [1], "ratio": {"datatype": "FP32", "data": [ratio]}, "training_mode": True}
    server.post("/v1/ops/Dropout", {"inputs": inputs}).error(400, "ratio", "below 1")
