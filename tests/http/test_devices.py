"""Several devices: where a request goes, and requests that are split by rows."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from loops import ASYNC, FOREVER, arrays, counting, last, node, streaming, with_host_op
from onnx_models import onnx
from service import PATIENCE_S, wait_for
from splitting import (
    ALL,
    BOTH,
    on,
    put_problem,
    serve_three,
    softmax,
    split_like_one,
    train_in_numpy,
    training,
)

several = pytest.fixture(serve_three, scope="module", name="several")

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape)


def device_of(server, request, path="/v1/run"):
    [device] = server.post(path, request).ok()["report"]["devices"]
    return device


def start_job(server, request):
    path = server.post("/v1/run", request, ASYNC).headers["Location"]
    wait_for(lambda: server.get(path).ok()["state"] == "running", "the job to start")
    return path


def cancel_job(server, path):
    server.delete(path).ok()
    wait_for(lambda: server.get(path).json().get("state") != "running", "the job to end")


def adding(name):
    return {"inputs": {"x": [[1, 2]], "w": f"@{name}"}, "nodes": [node("Add", "x w", "y")]}


@pytest.mark.parametrize("kind", ["graph", "loop", "procedure", "segments"])
def test_a_request_goes_where_its_stored_tensors_are(several, kind):
    several.put_array(f"near/{kind}", np.float32([[1, 2], [3, 5]]))
    request = adding(f"near/{kind}") | {
        "graph": {},
        "loop": {"repeat": {"count": 2}},
        "procedure": {"nodes": [node("Add", "x w", "y"), node("PCAFit", "y", "axes")]},
        "segments": {"nodes": [node("Add", "x w", "y"), node("NonZero", "y", "places")]},
    }.get(kind)
    assert device_of(several, on([2], request)) == 2
    assert device_of(several, request) == 2


def test_a_request_goes_where_its_plan_is(several):
    request = {"inputs": {"x": [[1, 2, 3, 4, 5, 6, 7]]}}
    assert device_of(several, on([1], request), "/v1/ops/softsign") == 1
    assert device_of(several, request, "/v1/ops/softsign") == 1


def test_requests_avoid_devices_that_loops_keep_busy(several):
    several.put_array("busy", np.float32([1, 2]))
    assert device_of(several, on([0], adding("busy"))) == 0
    jobs = [start_job(several, on([device], counting(FOREVER, [last("y")]))) for device in (0, 2)]
    try:
        wait_for(lambda: device_of(several, adding("busy")) == 1, "the loops to be counted")
        assert device_of(several, counting(2)) == 1
    finally:
        for job in jobs:
            cancel_job(several, job)


def test_a_result_on_one_device_is_read_on_another(several):
    outputs = [{"name": "Y", "store": "held"}]
    several.post("/v1/ops/relu", on([1], {"inputs": {"x": [-3, 4]}, "outputs": outputs})).ok()
    reply = several.post("/v1/run", on([2], adding("held"))).ok()
    assert arrays(reply)["y"].tolist() == [[1, 6]]


@pytest.mark.parametrize(
    ("rows", "devices", "shares"),
    [(7, BOTH, [4, 3]), (7, ALL, [3, 2, 2]), (2, ALL, [1, 1]), (1, ALL, None), (0, BOTH, None)],
)
def test_rows_are_shared_out_and_joined(several, rows, devices, shares):
    x = normal(rows, 3)
    reply = several.post("/v1/ops/softmax", on(devices, {"inputs": {"x": x}})).ok()
    np.testing.assert_allclose(arrays(reply)["output"], softmax(x))
    report = reply["report"]
    assert report["devices"] == devices[: len(shares or [1])]
    no_sums = {"sums": 0, "sum_us": 0, "summed_by": "none"}
    assert report.get("split") == (
        shares and {"by": "rows", "input": "input", "rows": shares} | no_sums
    )


def test_weights_in_the_request_stay_whole_even_with_as_many_rows(several):
    w, b, x = normal(4, 4), normal(4), normal(4, 4)
    nodes = [node("Transpose", "w", "t"), node("MatMul", "x t", "h"), node("Add", "b h", "y")]
    got, report = split_like_one(several, {"inputs": {"w": w, "b": b, "x": x}, "nodes": nodes})
    np.testing.assert_allclose(got["y"], x @ w.T + b)
    assert report["split"]["input"] == "x"


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_a_weighted_loss_and_its_gradients_are_those_of_one_device(several, reduction):
    x, w, weights = normal(7, 4), normal(3, 4), np.array([0.5, 2, 1])
    labels = np.array([0, 2, 1, 1, -100, -100, -100])  # the second device has none that count
    loss = node("cross_entropy", "z labels weights", "loss", reduction=reduction, ignore_index=-100)
    request = {
        "inputs": {"x": x, "w": w, "labels": labels, "weights": weights, "loss.grad": 1},
        "nodes": [node("Linear", "x w", "z"), loss],
        "outputs": ["loss", "w.grad", "x.grad"],
    }
    got, report = split_like_one(several, request)
    chances, hot = softmax(x @ w.T), np.eye(3)[labels.clip(0)]
    each = np.where(labels >= 0, hot @ weights, 0)
    each /= each.sum() if reduction == "mean" else 1
    losses, slope = -each * np.log((chances * hot).sum(1)), each[:, None] * (chances - hot)
    np.testing.assert_allclose(got["loss"], losses if reduction == "none" else losses.sum())
    np.testing.assert_allclose(got["w.grad"], slope.T @ x)
    np.testing.assert_allclose(got["x.grad"], slope @ w)
    assert report["split"]["summed_by"] == "copies" and report["split"]["sums"] > 0


NETWORKS = {
    "convolution": (
        {"x": normal(5, 2, 6, 6), "w": normal(4, 2, 3, 3), "b": normal(4)},
        [
            node("Conv", "x w b", "c", pads=1),
            node("GroupNormalization", "c", "n", num_groups=2),
            node("MaxPool", "n", "p places", kernel_shape=2, strides=2),
            node("AveragePool", "p", "a", kernel_shape=2),
            node("GlobalMaxPool", "a", "y"),
        ],
        ["places"],
    ),
    "attention": (
        {"ids": RANDOM.integers(0, 6, (5, 3)), "table": normal(6, 8), "w": normal(8, 8)},
        [
            node("Gather", "table ids", "e"),
            node("LayerNormalization", "e", "n"),
            node("Linear", "n w", "q"),
            node("Attention", "q n e", "y", q_num_heads=2, kv_num_heads=2, is_causal=True),
        ],
        [],
    ),
    "recurrent": (
        {"x": normal(5, 3, 2), "w": normal(1, 8, 2), "r": normal(1, 8, 2), "b": normal(1, 16)},
        [node("Transpose", "x", "t", perm=[1, 0, 2]), node("LSTM", "t w r b", "y h")],
        ["h"],
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_runs_forward_and_backward_like_one_device(several, name):
    inputs, nodes, more = NETWORKS[name]
    gradients = [f"{each}.grad" for each, array in inputs.items() if array.dtype.kind == "f"]
    request = {
        "inputs": inputs | {"loss.grad": 1},
        "nodes": [*nodes, node("Sin", "y", "s"), node("ReduceMean", "s", "loss", keepdims=0)],
        "outputs": ["y", "loss", *more, *gradients],
    }
    _, report = split_like_one(several, request, devices=ALL)
    assert report["split"]["rows"] == [2, 2, 1]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Dropout", {"data": normal(7, 3), "ratio": 0.5, "training_mode": True}, {}),
        ("Sample", {"logits": normal(9, 2, 20)}, {}),
        ("Multinomial", {"input": normal(7, 20)}, {"sample_size": 3}),
        ("Bernoulli", {"input": np.full((9, 5), 0.5)}, {}),
    ],
)
def test_draws_are_those_of_one_device(several, op, inputs, attributes):
    request = {"inputs": inputs, "attributes": attributes | {"seed": 3}}
    got, _ = split_like_one(several, request, f"/v1/ops/{op}", ALL)
    assert len(np.unique(*got.values())) > 1


ONES = np.ones(3)
CIRCUIT = "OPENQASM 3; input float a; input float b; input float c; qubit q; ry(a + b + c) q;"


@pytest.mark.parametrize(
    ("nodes", "more", "why"),
    [
        ([node("Softmax", "r", "y", axis=0)], {}, "not independent"),
        ([node("CumSum", "r axis", "y")], {"axis": 0}, "not independent"),
        ([node("Concat", "r r", "y", axis=0)], {}, "not independent"),
        ([node("Gemm", "r r", "y", transB=1)], {}, "not independent"),
        (
            [node("Slice", "r a b c d", "y")],
            {"a": [-1], "b": [-9], "c": [0], "d": [-1]},
            "reorders",
        ),
        ([node("ReduceMean", "r", "m"), node("Sub", "r m", "y")], {}, "sum over all"),
        ([node("batch_norm", "r o o o o", "y", training_mode=1)], {"o": ONES}, "sum over all"),
        ([node("NonZero", "r", "y")], {}, "not independent"),
        ([node("TSNE", "r", "y", perplexity=1)], {}, "all of them at once"),
        ([node("DecisionTreeFit", "r t", "y", task="regression")], {"t": [1] * 4}, "at once"),
    ],
    ids=lambda value: value[-1]["op"] if isinstance(value, list) else "",
)
def test_rows_that_are_not_independent_are_refused(several, nodes, more, why):
    request = {"inputs": {"x": normal(4, 3)} | more, "nodes": [node("Sin", "x", "r"), *nodes]}
    error = several.post("/v1/run", on(BOTH, request)).error(400, why, "parameters.devices")
    assert error["field"] == f"nodes[{len(nodes)}]"
    several.post("/v1/run", on([1], request)).ok()


def test_a_scale_taken_from_all_rows_is_refused(several):
    inputs = {"x": np.float32(normal(4, 3)), "w": np.float32(normal(2, 3))}
    request = {"inputs": inputs, "parameters": {"precision": "int8"}}
    several.post("/v1/ops/linear", on(BOTH, request)).error(400, "Linear", "largest element")


def test_a_sweep_of_circuits_is_split_but_not_its_shots(several):
    angles = normal(5, 3)
    request = {"inputs": {"angles": angles}, "attributes": {"qasm": CIRCUIT, "observables": ["Z"]}}
    got, _ = split_like_one(several, request, "/v1/ops/Circuit")
    np.testing.assert_allclose(got["expectations"][:, 0], np.cos(angles.sum(1)))
    request["attributes"] = {"qasm": CIRCUIT + "bit m; m = measure q;", "shots": 5}
    several.post("/v1/ops/Circuit", on(BOTH, request)).error(400, "random draws")


@pytest.mark.parametrize(("devices", "word"), [([0, 0], "twice"), ([0, 3], "3"), ([], "empty")])
def test_a_bad_list_of_devices_is_refused(several, devices, word):
    error = several.post("/v1/ops/relu", on(devices, {"inputs": {"x": [1, 2]}})).error(400, word)
    assert error["field"] == "parameters.devices"


def test_a_fault_on_one_device_fails_the_request_and_stores_nothing(several):
    request = {
        "inputs": {"data": [[1], [2]], "indices": [0, 1, 0, 7]},
        "outputs": [{"name": "output", "store": "never"}],
    }
    several.post("/v1/ops/gather", on(BOTH, request)).error(400, "index 7", "rows from 2 on")
    assert "never" not in several.tensor_names()


def test_split_results_are_stored_and_read_again(several):
    x = normal(300, 2)
    several.put_array("rows", x)
    request = {
        "inputs": {"x": "@rows"},
        "nodes": [node("Exp", "x", "y"), node("Gemm", "y y", "gram", transA=1)],
        "outputs": [{"name": "y", "store": "y", "persist": True}, {"name": "gram", "store": "g"}],
    }
    assert several.post("/v1/run", on(ALL, request)).ok()["report"]["split"]["sums"] == 1
    np.testing.assert_allclose(several.get_array("y"), np.exp(x))
    np.testing.assert_allclose(several.get_array("g"), np.exp(x).T @ np.exp(x))


def test_labels_and_host_ops_keep_their_rows(several):
    x, names = normal(5, 2, 2), {"datatype": "BYTES", "data": ["minus", "", "plus"]}
    request = {
        "inputs": {"x": x, "names": names, "one": 1},
        "nodes": [
            node("Det", "x", "d"),
            node("Sign", "d", "s"),
            node("Add", "s one", "t"),
            node("Cast", "t", "i", to="INT64"),
            node("Gather", "names i", "y"),
        ],
    }
    got, _ = split_like_one(several, request)
    assert got["y"].tolist() == np.where(np.linalg.det(x) > 0, "plus", "minus").tolist()


MODEL = """<ir_version: 10, opset_import: ["": 21]>
g (double[N, 2, 2] x, int64 trips) => (double[N, 4] y, double[T, N, 4] trail, double share)
<double[4] w = {1, 2, 3, 4}, int64[1] rest = {-1}> {
    rows = Shape<end = 1>(x)
    shape = Concat<axis = 0>(rows, rest)
    flat = Reshape(x, shape)
    y, trail = Loop(trips, "", flat) <body = b (int64 i, bool c, double[N, 4] v) => (c, next, v) {
        next = Mul(v, w)
    }>
    total = ReduceSum<keepdims = 0>(y)
    size = Size(y)
    count = Cast<to = 11>(size)
    share = Div(total, count)
}"""


@pytest.mark.parametrize("trips", [0, 3])
def test_a_model_sees_the_shapes_of_the_whole_request(several, trips):
    several.put("/v1/models/split", onnx.parser.parse_model(MODEL).SerializeToString()).ok()
    x = normal(5, 2, 2)
    request = {"inputs": {"x": x, "trips": trips}}
    got, _ = split_like_one(several, request, "/v1/models/split/run")
    y = x.reshape(5, 4) * np.arange(1, 5) ** trips
    np.testing.assert_allclose(got["y"], y)
    np.testing.assert_allclose(got["share"], y.mean())


def test_training_on_minibatches_gives_the_answer_of_one_device(several):
    def train(seed):
        name, devices = f"train{seed}", [[0], BOTH, BOTH[::-1], ALL][seed]
        losses, w = train_in_numpy(*put_problem(several, name, seed), 8)
        reply = several.post("/v1/run", on(devices, training(name, 8))).ok()
        np.testing.assert_allclose(arrays(reply)["loss"], losses, rtol=1e-6)
        np.testing.assert_allclose(several.get_array(f"{name}/w"), w, atol=1e-6)
        assert reply["report"]["devices"] == devices

    with ThreadPoolExecutor(4) as pool:  # at once, and over the same devices in other orders
        list(pool.map(train, range(4)))


def test_a_loop_carries_rows_and_draws_like_one_device(several):
    request = {
        "inputs": {"x": normal(5, 4), "ratio": 0.2, "training": True, "limit": 12},
        "nodes": [
            node("Dropout", "x ratio training", "d", seed=1),
            node("Add", "d x", "y"),
            node("ReduceSumSquare", "y", "size", keepdims=0),
            node("Sqrt", "size", "length"),
            node("Greater", "length limit", "done"),
        ],
        "outputs": ["y"],
        "repeat": {"count": 50, "feed": {"x": "y"}, "until": "done"},
    }
    got, _ = split_like_one(several, request)
    lengths = np.linalg.norm(got["y"], axis=(1, 2))
    assert lengths[-2] <= 12 < lengths[-1]


def test_split_training_ends_by_its_deadline_or_a_cancel_and_stores_nothing(several):
    *_, w = put_problem(several, "endless")
    request = training("endless", FOREVER) | {"outputs": [last("loss")]}
    several.post("/v1/run", on(BOTH, request | {"parameters": {"timeout_ms": 50}})).error(504)
    cancel_job(several, start_job(several, on(BOTH, request)))
    np.testing.assert_array_equal(several.get_array("endless/w"), w)


def in_flight(server):
    return [device["jobs_in_flight"] for device in server.get("/v1/devices").ok()["devices"]]


@pytest.mark.parametrize("kind", ["loop", "segments", "fit", "split"])
def test_a_running_loop_or_fit_is_one_job_in_flight_on_each_of_its_devices(several, kind):
    loop = counting(FOREVER, [last("y")])
    fit = node("KMeansFit", "x", "centres", n_clusters=2, n_init=10**9)
    put_problem(several, "counted")
    devices, request = {
        "loop": ([1], loop),
        "segments": ([1], with_host_op(loop)),
        "fit": ([2], {"inputs": {"x": "@counted/x"}, "nodes": [fit]}),
        "split": (BOTH, training("counted", FOREVER) | {"outputs": [last("loss")]}),
    }[kind]
    expected = [int(index in devices) for index in range(3)]
    job = start_job(several, on(devices, request))
    try:
        wait_for(lambda: in_flight(several) == expected, "the job to be counted")
        assert [in_flight(several) for _ in range(30)] == [expected] * 30
        text = several.get("/metrics").body.decode()
        assert f'tensorpost_jobs_in_flight{{device="{devices[-1]}"}} 1\n' in text
    finally:
        cancel_job(several, job)
    assert in_flight(several) == [0, 0, 0]


def test_a_drain_waits_for_a_loop_whose_client_is_there(start_server):
    server = start_server("--drain-timeout", 600)
    with streaming(server, counting(FOREVER, stream=True)) as events:
        next(events)
        server.process.terminate()
        wait_for(lambda: "stopping" in server.log(), "the drain to begin")
        until = time.monotonic() + 0.5
        while time.monotonic() < until:
            assert next(events)[0] == "step"
        assert server.process.poll() is None
    assert server.process.wait(PATIENCE_S) == 0
    assert "closing" not in server.log()
