"""Graphs that run in segments: host ops, and shapes that depend on data."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service import DEVICES


def node(op, inputs, output, **attributes):
    return {"op": op, "inputs": inputs.split(), "outputs": [output], "attributes": attributes}


def array_of(output):
    return np.reshape(output["data"], output["shape"])


# Twice the positive elements of x.
POSITIVES = [
    node("Add", "x x", "twice"),
    node("Relu", "x", "positive"),
    node("NonZero", "positive", "where"),
    node("Gather", "twice where", "y"),
]


def run(server, inputs, nodes, **rest):
    return server.post("/v1/run", {"inputs": inputs, "nodes": nodes} | rest)


@pytest.mark.parametrize("shape", [(0,), (7,), (3, 0, 2), (2, 3, 4)])
def test_nonzero(server, shape):
    x = np.random.default_rng(0).choice([0, -0.0, 1.5, np.nan], shape)
    body = {"inputs": {"X": {"datatype": "FP32", "shape": shape, "data": x.ravel().tolist()}}}
    (y,) = server.post("/v1/ops/NonZero", body).ok()["outputs"]
    np.testing.assert_array_equal(array_of(y), np.array(np.nonzero(x)))


def test_the_report_lists_every_segment_and_the_host_op(server):
    for _ in range(2):
        reply = run(server, {"x": [1, -2, 3]}, POSITIVES, parameters={"report": "profile"}).ok()
    assert array_of(reply["outputs"][0]).tolist() == [[2, 6]]
    report = reply["report"]
    assert [step["nodes"] for step in report["steps"]] == [[1], [2], [0], [3]]
    assert [step.get("device") for step in report["steps"]] == [None, "cpu", None, None]
    assert all("time_us" in step for step in report["steps"])
    assert sum(kind["count"] for kind in report["algorithms"]) == report["step_count"] == 4
    assert report["plan"] == "cached"


def random_step(rng, values, name):
    """Nodes that make a flat, non-empty value from earlier ones, and NumPy's result."""
    a, b = rng.choice(list(values), 2)
    x, y = values[a], values[b]
    joined = node("Concat", f"{a} {b} x", f"{name}j", axis=0)
    top = node("ReduceMax", b, f"{name}t")
    match rng.integers(4):
        case 0:
            return [top, node("Sub", f"{a} {name}t", name)], x - y.max()
        case 1:
            size = node("Shape", a, f"{name}s")
            return [top, size, node("Expand", f"{name}t {name}s", name)], np.full(len(x), y.max())
        case 2:
            return [node("Neg", a, name)], -x
    found = [
        node("NonZero", f"{name}j", f"{name}n"),
        node("Squeeze", f"{name}n", f"{name}i", axes=0),
    ]
    whole = np.concatenate([x, y, values["x"]])
    return [joined, *found, node("Gather", f"{name}j {name}i", name)], whole[whole != 0]


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_are_cut_soundly(server, seed):
    rng = np.random.default_rng(seed)
    values, nodes = {"x": np.array([3, 0, -1, 0, 2])}, []
    for index in range(14):
        more, values[f"v{index}"] = random_step(rng, values, f"v{index}")
        nodes += more
    names = rng.choice(list(values)[1:], 4, replace=False).tolist()
    reply = run(server, {"x": values["x"].tolist()}, nodes, outputs=names).ok()
    assert [each["data"] for each in reply["outputs"]] == [values[name].tolist() for name in names]


def test_concurrent_requests_keep_their_own_results(server):
    def check(seed):
        x = np.random.default_rng(seed).integers(-9, 9, 6)
        (y,) = run(server, {"x": x.tolist()}, POSITIVES).ok()["outputs"]
        assert y["data"] == (2 * x[x > 0]).tolist()

    with ThreadPoolExecutor(40) as pool:
        list(pool.map(check, range(120)))


def test_a_large_value_crosses_a_cut_and_is_stored(start_server):
    server = start_server(devices=DEVICES if DEVICES.startswith("cuda") else "cpu-sim")
    nodes = [
        node("Relu", "x", "large"),
        node("ReduceMax", "large", "top", axes=[1], keepdims=0),
        node("NonZero", "top", "rows"),
        node("Gather", "large rows", "y"),
    ]
    outputs = [{"name": name, "store": name} for name in ["y", "large", "rows"]]
    for seed in range(4):
        x = np.random.default_rng(seed).standard_normal((4, 100000), np.float32)
        x[seed] = -1
        server.put_array("x", x)
        report = run(server, {"x": "@x"}, nodes, outputs=outputs).ok()["report"]
        assert report["plan"] == ("cached" if seed else "built")
        np.testing.assert_array_equal(server.get_array("large"), np.maximum(x, 0))
        np.testing.assert_array_equal(server.get_array("y")[0], np.delete(x, seed, 0).clip(0))
        assert server.get_array("rows").tolist() == [[n for n in range(4) if n != seed]]


def test_large_data_may_decide_a_shape(server):
    nodes = [node("ArgMax", "scores", "size", axis=0), node("Expand", "one size", "y")]
    for seed in range(2):
        scores = np.random.default_rng(seed).random(30000, np.float32)
        scores[3] = 2
        server.put_array("segments/scores", scores)
        reply = run(server, {"scores": "@segments/scores", "one": 1}, nodes).ok()
        assert reply["outputs"][0]["data"] == [1, 1, 1]
    assert reply["report"]["plan"] == "cached"


def test_a_late_failure_names_its_node_and_stores_nothing(server):
    nodes = [*POSITIVES, node("Gather", "short where", "z")]
    outputs = [{"name": "positive", "store": "segments/early"}, "z"]
    error = run(server, {"x": [1, -2, 3], "short": [1]}, nodes, outputs=outputs).error(400, "range")
    assert error["field"] == "nodes[4].inputs.indices"
    assert "segments/early" not in server.tensor_names()


def test_a_gradient_may_use_a_host_ops_indices(server):
    reply = run(server, {"x": [1, -2, 3], "y.grad": 5}, POSITIVES, outputs=["x.grad"]).ok()
    assert reply["outputs"][0]["data"] == [10, 0, 10]


def test_a_gradient_across_a_cut_is_refused(server):
    nodes = [*POSITIVES[1:3], node("Gather", "positive where", "y")]
    response = run(server, {"x": [1, -2, 3], "y.grad": 1}, nodes, outputs=["x.grad"])
    assert response.error(400, "gradient", "host op")["field"] == "nodes[0]"


def test_a_gradient_through_a_host_op_is_refused(server):
    body = {"inputs": {"X": [[1, 2], [3, 4]], "Y.grad": 1}}
    server.post("/v1/ops/Det", body).error(400, "Det", "no gradient")


def test_strict_refuses_a_fallback_to_the_cpu_only(server):
    run(server, {"x": [1]}, POSITIVES, parameters={"strict": True}).ok()
    body = {"inputs": {"X": [[1, 2], [3, 4]]}, "parameters": {"strict": True}}
    response = server.post("/v1/ops/Det", body)
    if DEVICES.startswith("cuda"):
        assert response.error(400, "Det", "CPU")["field"] == "parameters.strict"
    else:
        assert response.ok()["outputs"][0]["data"] == pytest.approx([-2])
