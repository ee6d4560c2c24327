"""POST /v1/models/{name}/calibrate, against quantisation written out in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_runs import assert_near, run_model

FREE = {"datatype": "FP32"}
W = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)


def node(op, inputs, output, **attributes):
    return {"op": op, "inputs": inputs.split(), "outputs": [output], "attributes": attributes}


def graph(*nodes, **weights):
    return {"inputs": {"x": FREE} | {k: w.tolist() for k, w in weights.items()}, "nodes": nodes}


LAYER = graph(node("MatMul", "x w", "y"), w=W)


def draw(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def put(client, name, model):
    client.put(f"/v1/models/{name}", model).ok()


def calibrate(client, name, x, **more):
    return client.post(f"/v1/models/{name}/calibrate", {"inputs": {"x": x.tolist()}} | more)


def ranges(response):
    return [activation["range"] for activation in response.ok()["activations"]]


def run(client, name, x, precision="int8", **parameters):
    return run_model(client, name, {"x": x}, precision=precision, **parameters).outputs[0]


def rounded(x, top, steps=127):
    scale = np.float32(np.float64(top) / steps)
    return np.clip(np.round(x / scale), -steps, steps) * scale


def int8_product(x, top, w=W, steps=127):
    return rounded(x, top, steps) @ rounded(w, abs(w).max(axis=0))


def assert_scale(client, name, top, **parameters):
    """`top` is the fixed range, or None for the request's own maximum."""
    x = 3 * draw(8, 16, seed=2)
    assert_near(run(client, name, x, **parameters), int8_product(x, top or abs(x).max()), 1e-5)


@pytest.mark.parametrize("op", ["MatMul", "Gemm", "Linear"])
def test_minmax_fixes_the_scale_and_reports_the_cost(server, op):
    put(server, "fixed", graph(node(op, "x w", "y"), w=W.T if op == "Linear" else W))
    assert_scale(server, "fixed", None)
    x = draw(32, 16)
    reply = calibrate(server, "fixed", x, method="minmax").ok()
    top = pytest.approx(abs(x).max())
    assert reply["activations"] == [{"node": 0, "op": op, "maximum": top, "range": top}]
    for fusion in (True, False):
        assert_scale(server, "fixed", abs(x).max(), fusion=fusion)
    assert_near(run(server, "fixed", 9 * x, "native"), 9 * x @ W, 1e-5)
    for precision in ("int8", "fp8"):
        difference = run(server, "fixed", x, precision) - x @ W
        relative = np.linalg.norm(difference) / np.linalg.norm(x @ W)
        assert 0 < relative < 0.06
        assert reply["errors"][precision] == [
            {
                "name": "y",
                "relative": pytest.approx(relative, rel=1e-2),
                "max_absolute": pytest.approx(abs(difference).max(), rel=1e-2),
            }
        ]
    clipped = np.clip(9 * x, -abs(x).max(), abs(x).max())
    assert_near(run(server, "fixed", 9 * x, "fp8"), clipped @ W, 0.06)


def test_percentile_and_entropy_leave_out_an_outlier(server):
    x = draw(2000, 16)
    x[0, 0] = 60
    put(server, "outlier", LAYER)
    [top] = ranges(calibrate(server, "outlier", x, method="percentile"))
    assert 0 <= top - np.quantile(abs(x), 0.9999, method="inverted_cdf") <= 64 / 4096
    assert_scale(server, "outlier", top)
    [top] = ranges(calibrate(server, "outlier", x, method="entropy"))
    assert 3 < top < 10
    assert_scale(server, "outlier", top)
    assert ranges(calibrate(server, "outlier", x)) == [60]


def test_entropy_keeps_all_of_an_even_spread(server):
    put(server, "even", LAYER)
    x = np.linspace(0.5, 1, 16000).reshape(-1, 16)
    assert ranges(calibrate(server, "even", x, method="entropy")) == [1]


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy"])
def test_calls_accumulate_in_any_order(server, method):
    parts = [size * draw(400, 16, seed=i) for i, size in enumerate([1, 1e-9, 5, 0, 2])]
    put(server, "whole", LAYER)
    put(server, "parts", LAYER)
    whole = ranges(calibrate(server, "whole", np.concatenate(parts), method=method))
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(lambda x: calibrate(server, "parts", x, method=method), parts)
    by_calls = {reply.ok()["calls"]: ranges(reply) for reply in replies}
    assert by_calls[len(parts)] == whole


def test_a_convolution_keeps_its_range_through_a_folded_batch_norm(server):
    nodes = [
        node("Relu", "x", "r"),
        node("Conv", "r w", "c"),
        node("BatchNormalization", "c one zero zero one", "y", epsilon=0.0),
    ]
    put(server, "conv", graph(*nodes, w=W.T[..., None, None], one=np.ones(16), zero=np.zeros(16)))
    x = draw(2, 16, 4, 4)
    assert ranges(calibrate(server, "conv", x)) == [pytest.approx(x.max())]
    expected = int8_product(np.maximum(3 * x, 0).transpose(0, 2, 3, 1), x.max(), steps=255)
    assert_near(run(server, "conv", 3 * x), expected.transpose(0, 3, 1, 2), 1e-5)


def test_only_bytes_pass_between_calibrated_convolutions(server):
    nodes = [
        node("Conv", "x w", "a"),
        node("Relu", "a", "r"),
        node("Conv", "r w", "b"),
        node("Add", "b r", "sum"),
        node("Conv", "sum w", "y"),
    ]
    put(server, "chain", graph(*nodes, w=W.T[..., None, None]))
    x = draw(2, 16, 4, 4)
    tops = ranges(calibrate(server, "chain", x))
    r = rounded(np.maximum(int8_product(x.transpose(0, 2, 3, 1), tops[0]), 0), tops[1], 255)
    expected = int8_product(int8_product(r, tops[1], steps=255) + r, tops[2])
    result = run_model(server, "chain", {"x": x}, precision="int8", strict=True)
    assert_near(result.outputs[0], expected.transpose(0, 3, 1, 2), 2e-3)
    assert result.count("Conv", "Relu") == result.count("Conv", "Add") == 1, result.steps


def test_attention_in_pieces_does_not_mix_up_its_ranges(server):
    nodes = [
        node("Transpose", "x", "k", perm=[0, 1, 3, 2]),
        node("MatMul", "x k", "s"),
        node("Softmax", "s", "p"),
        node("MatMul", "p x", "y"),
    ]
    put(server, "attends", graph(*nodes))
    x = draw(1, 2, 8, 16) / 16
    before = run(server, "attends", x)
    assert len(ranges(calibrate(server, "attends", x / 16))) == 2
    assert np.array_equal(run(server, "attends", x), before)


def test_a_model_in_segments_gets_new_plans(server):
    model = graph(node("NonZero", "x", "n"), node("MatMul", "x w", "y"), w=W)
    put(server, "cut", model | {"outputs": ["y", "n"]})
    assert_scale(server, "cut", None)
    for top in (1, 2):
        reply = calibrate(server, "cut", np.full((1, 16), top)).ok()
        assert [output["name"] for output in reply["errors"]["int8"]] == ["y"]
        assert_scale(server, "cut", top)


def test_it_outlives_a_crash_but_not_its_model(start_server):
    first = start_server()
    for name in ("kept", "replaced", "deleted"):
        put(first, name, LAYER)
        calibrate(first, name, np.full((1, 16), 2)).ok()
    put(first, "replaced", LAYER)
    first.delete("/v1/models/deleted").ok()
    put(first, "deleted", LAYER)
    assert_scale(first, "replaced", None)
    first.kill()
    second = start_server(data_dir=first.data_dir)
    assert second.tensor_names() == []
    for name, top, calls in [("kept", 2, 2), ("replaced", None, 1), ("deleted", None, 1)]:
        assert_scale(second, name, top)
        response = calibrate(second, name, np.ones((1, 16)))
        assert (response.ok()["calls"], ranges(response)) == (calls, [top or 1])


def test_a_caller_follows_the_model_that_it_calls(server):
    put(server, "inner", LAYER)
    put(server, "outer", graph({"model": "inner", "inputs": {"x": "x"}, "outputs": {"y": "y"}}))
    calibrate(server, "inner", np.full((1, 16), 2)).ok()
    assert_scale(server, "outer", 2)
    calibrate(server, "outer", np.ones((1, 16))).ok()
    assert_scale(server, "outer", 1)
    assert_scale(server, "inner", 2)
    put(server, "inner", graph(node("Gemm", "x w", "y"), w=W))
    assert_scale(server, "outer", None)


def test_samples_store_nothing_and_zeros_fix_no_scale(server):
    put(server, "stores", LAYER | {"outputs": [{"name": "y", "store": "calibration/y"}]})
    assert ranges(calibrate(server, "stores", np.zeros((1, 16)))) == [0]
    assert "calibration/y" not in server.tensor_names()


def test_bad_requests_change_nothing(server):
    x = draw(2, 16)
    calibrate(server, "absent", x).error(404, "absent")
    put(server, "plain", graph(node("Relu", "x", "y")))
    calibrate(server, "plain", x).error(400, "nothing to calibrate")
    put(server, "picky", LAYER)
    calibrate(server, "picky", x, method="mean").error(400, "method", "entropy")
    calibrate(server, "picky", x, outputs=["y"]).error(400, "outputs")
    calibrate(server, "picky", draw(2, 3)).error(400, "MatMul")
    server.put_array("calibration/nan", x * np.nan)
    for inputs, word in [
        ({}, "needs the input"),
        ({"x": "@calibration/nan"}, "NaN"),
        ({"x": x.tolist(), "y.grad": x.tolist()}, "seed"),
    ]:
        server.post("/v1/models/picky/calibrate", {"inputs": inputs}).error(400, word)
    assert_scale(server, "picky", None)
    assert calibrate(server, "picky", x).ok()["calls"] == 1


def test_requests_in_a_batch_share_the_fixed_scale(server):
    put(server, "busy", LAYER)
    calibrate(server, "busy", np.full((1, 16), 2)).ok()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: assert_scale(server, "busy", 2), range(64)))


def test_an_onnx_file_is_calibrated_unless_it_is_shared(start_server, tmp_path):
    onnx = pytest.importorskip("onnx")
    x, y = (onnx.helper.make_tensor_value_info(name, 1, ["n", 16]) for name in "xy")
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])]
    body = onnx.helper.make_graph(nodes, "g", [x], [y], [onnx.numpy_helper.from_array(W, "w")])
    opsets = [onnx.helper.make_opsetid("", 21)]
    file = onnx.helper.make_model(body, opset_imports=opsets).SerializeToString()
    (tmp_path / "shared.onnx").write_bytes(file)
    server = start_server("--models", tmp_path)
    calibrate(server, "shared", draw(2, 16)).error(403, "read-only")
    put(server, "own", file)
    calibrate(server, "own", np.full((1, 16), 2)).ok()
    assert_scale(server, "own", 2)

    model, path = onnx.load_from_string(file), tmp_path / "apart.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    server.post("/v2/repository/models/apart/load", None).ok()
    server.put("/v1/models/copy", path.read_bytes()).error(400, "external")
    calibrate(server, "apart", draw(2, 16)).error(403, "stored graph whose one node calls it")
    call = {"model": "apart", "inputs": {"x": "x"}, "outputs": {"y": "y"}}
    put(server, "caller", {"inputs": {"x": {}}, "nodes": [call]})
    calibrate(server, "caller", np.full((1, 16), 2)).ok()
    assert_scale(server, "caller", 2)
    assert_scale(server, "apart", None)
