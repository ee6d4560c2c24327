"""A node that calls an ONNX model with `weights` and `train`, and keeping the tuned model."""

import numpy as np
import pytest
from model_runs import put_model, run_model

onnx = pytest.importorskip("onnx")

RANDOM = np.random.default_rng(0)
ROWS, COLUMNS, RATE = 16, 300, 0.0625
X = RANDOM.standard_normal((ROWS, COLUMNS)).astype(np.float32) / 16
TARGET = RANDOM.standard_normal((ROWS, 2)).astype(np.float32)
# The first is large enough to be a weight on the device, and the others are constants.
OWN = {"fc.weight": RANDOM.standard_normal((2, COLUMNS)), "fc.bias": [0.5, -1], "half": 0.5}
OWN = {name: np.asarray(value, np.float32) for name, value in OWN.items()}
MOMENTUM = {"alpha": 0.5, "beta": 1, "norm_coefficient": 0, "mode": "standard"}


def model_file(nodes, weights, width=COLUMNS):
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    ports = [
        [helper.make_tensor_value_info(*each)]
        for each in [("x", real, ["n", width]), ("y", real, None)]
    ]
    tensors = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "graph", *ports, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def linear_file():
    product = onnx.helper.make_node("Gemm", ["x", "fc.weight", "fc.bias"], ["z"], transB=1)
    return model_file([product, onnx.helper.make_node("Mul", ["z", "half"], ["y"])], OWN)


@pytest.fixture(scope="module", autouse=True)
def stored(server):
    put_model(server, "base", linear_file())
    server.put_array("tuning/x", X)
    server.put_array("tuning/target", TARGET)


def predict(weights):
    return (X @ weights["fc.weight"].T + weights["fc.bias"]) / 2


def descended(rates, names=("fc.weight", "fc.bias")):
    """The weights after steps of Momentum on the sum of squared errors."""
    weights, momenta = dict(OWN), dict.fromkeys(names, 0)
    for rate in rates:
        error = predict(weights) - TARGET
        gradients = {"fc.weight": error.T @ X, "fc.bias": error.sum(0)}
        for name in names:
            momenta[name] = 0.5 * momenta[name] + gradients[name]
            weights[name] = weights[name] - rate * momenta[name]
    return weights


def call(model="base", **members):
    return {"model": model, "inputs": {"x": "x"}, "outputs": {"y": "y"}} | members


def body(folder, count=3, model="base", **recipe):
    train = {"op": "Momentum", "rate": RATE, "attributes": MOMENTUM} | recipe
    return {
        "inputs": {"x": "@tuning/x", "target": "@tuning/target", "loss.grad": 1},
        "nodes": [
            call(model, weights=f"@{folder}", train=train),
            {"op": "Sub", "inputs": ["y", "target"], "outputs": ["error"]},
            {"op": "ReduceSumSquare", "inputs": ["error"], "outputs": ["loss"]},
        ],
        "outputs": ["loss"],
    } | ({"repeat": {"count": count}} if count else {})


def stored_in(server, folder):
    prefix = f"{folder}/"
    return {name.removeprefix(prefix) for name in server.tensor_names() if name.startswith(prefix)}


def assert_close(actual, wanted):
    np.testing.assert_allclose(np.reshape(actual, np.shape(wanted)), wanted, 1e-4, 1e-5)


def test_the_description_lists_the_weights(server):
    listed = server.get("/v1/models/base").ok()["weights"]
    assert listed == [{"name": n, "datatype": "FP32", "shape": [*w.shape]} for n, w in OWN.items()]


def test_train_resume_run_and_keep(server):
    losses = server.post("/v1/run", body("all")).ok()["outputs"][0]["data"]
    assert_close(losses, [((predict(descended([RATE] * i)) - TARGET) ** 2).sum() for i in range(3)])
    states = {"Momentum.1/fc.weight", "Momentum.1/fc.bias", "Momentum.steps"}
    assert stored_in(server, "all") == {"fc.weight", "fc.bias"} | states

    server.post("/v1/run", body("all", count=None)).ok()
    server.post("/v1/run", body("all", count=2)).ok()
    wanted = descended([RATE] * 6)
    assert server.get_array("all/Momentum.steps") == 6
    assert_close(server.get_array("all/fc.weight"), wanted["fc.weight"])

    tried = server.post("/v1/run", {"inputs": {"x": "@tuning/x"}, "nodes": [call(weights="@all")]})
    assert_close(tried.ok()["outputs"][0]["data"], predict(wanted))
    server.put("/v1/models/kept", {"model": "base", "weights": "@all"}).ok()
    assert_close(run_model(server, "kept", {"x": X}).outputs[0], predict(wanted))
    assert_close(run_model(server, "base", {"x": X}).outputs[0], predict(OWN))
    file = onnx.load_from_string(server.get("/v1/models/kept?format=onnx").body)
    for tensor in file.graph.initializer:
        assert_close(onnx.numpy_helper.to_array(tensor), wanted[tensor.name])


@pytest.mark.parametrize(
    ("recipe", "name"),
    [({"only": "*.bias"}, "fc.bias"), ({"only": ["f*"], "freeze": ["*c*b*"]}, "fc.weight")],
)
def test_some_weights(server, recipe, name):
    server.post("/v1/run", body(f"only {name}", **recipe)).ok()
    assert stored_in(server, f"only {name}") == {name, f"Momentum.1/{name}", "Momentum.steps"}
    assert_close(server.get_array(f"only {name}/{name}"), descended([RATE] * 3, [name])[name])


def test_the_rate_may_follow_a_schedule(server):
    request = body("scheduled", rate="rate")
    request["inputs"]["rates"] = rates = [0.0625, 0.03125, 0.125]
    request["nodes"].append(
        {"op": "Gather", "inputs": ["rates", "repeat.index"], "outputs": ["rate"]}
    )
    server.post("/v1/run", request).ok()
    assert_close(server.get_array("scheduled/fc.bias"), descended(rates)["fc.bias"])


def test_a_call_can_bind_weights_by_name(server):
    request = body("unused", count=None) | {"outputs": ["w.grad", "b.grad"]}
    request["nodes"][0] = call(inputs={"x": "x", "fc.weight": "w", "fc.bias": "b"})
    request["inputs"] |= {"w": np.zeros((2, COLUMNS)).tolist(), "b": [2, 4]}
    error = np.float32([1, 2]) - TARGET
    outputs = server.post("/v1/run", request).ok()["outputs"]
    assert_close(outputs[0]["data"], error.T @ X)
    assert_close(outputs[1]["data"], error.sum(0))


@pytest.mark.parametrize("training_mode", [0, 1])
def test_a_batch_norms_statistics_are_never_learnt(server, training_mode):
    names = ["scale", "shift", "mean", "variance"]
    outputs = ["y", "new mean", "new variance"] if training_mode else ["y"]
    norm = onnx.helper.make_node(
        "BatchNormalization", ["x", *names], outputs, training_mode=training_mode
    )
    folder = f"norm{training_mode}"
    put_model(server, folder, model_file([norm], dict.fromkeys(names, np.ones(2, np.float32)), 2))
    request = body(folder, model=folder, op="Adam", attributes={})
    request["inputs"]["x"] = "@tuning/target"
    server.post("/v1/run", request).ok()
    assert stored_in(server, folder) & set(names) == set(names[: 4 if training_mode else 2])
    if training_mode:
        kept = 0.9**3
        assert_close(server.get_array(f"{folder}/mean"), kept + (1 - kept) * TARGET.mean(0))
        assert_close(server.get_array(f"{folder}/variance"), kept + (1 - kept) * TARGET.var(0))


def test_what_persists_and_what_is_kept_outlive_the_server(start_server):
    first = start_server()
    put_model(first, "base", linear_file())
    first.put_array("tuning/x", X)
    first.put_array("tuning/target", TARGET)
    first.post("/v1/run", body("lasting", persist=True)).ok()
    first.put("/v1/models/base", {"model": "base", "weights": "@lasting"}).ok()
    first.kill()
    second = start_server(data_dir=first.data_dir)
    assert_close(run_model(second, "base", {"x": X}).outputs[0], predict(descended([RATE] * 3)))
    second.post("/v1/run", body("lasting", count=1)).ok()
    assert_close(second.get_array("lasting/fc.bias"), descended([RATE] * 4)["fc.bias"])


@pytest.mark.parametrize(
    ("recipe", "mentions"),
    [
        ({"op": "Relu"}, ["nodes[0].train.op", "Adam"]),
        ({"rate": -1}, ["nodes[0].train.rate"]),
        ({"rate": "nothing"}, ["nodes[0].train.rate", "nothing"]),
        ({"only": ["fc.*", "half"]}, ["nodes[0].train.only", "half", "matches no"]),
        ({"freeze": [3]}, ["nodes[0].train.freeze"]),
        ({"freeze": "*"}, ["no weight is left"]),
        ({"attributes": {"alpah": 1}}, ["alpha"]),
        ({"attributes": {}}, ["alpha"]),
        ({"epochs": 2}, ["epochs"]),
    ],
)
def test_a_bad_recipe_is_refused(server, recipe, mentions):
    server.post("/v1/run", body("refused", **recipe)).error(400, *mentions)
    assert not stored_in(server, "refused")


def test_a_tuned_weight_that_the_file_ties_to_another_is_refused(server):
    node = onnx.helper.make_node
    nodes = [node("Mul", ["x", "a"], ["z"]), node("Mul", ["z", "b"], ["y"])]
    tie = node("Identity", ["a"], ["b"])
    put_model(server, "tied", model_file([tie, *nodes], {"a": np.ones(2, np.float32)}, 2))
    tried = {"inputs": {"x": [[1, 1]]}, "nodes": [call("tied", weights="@tied")]}
    server.put_array("tied/a", np.float32([2, 3]))
    assert server.post("/v1/run", tried).ok()["outputs"][0]["data"] == [4, 9]
    server.put_array("tied/b", np.float32([5, 7]))
    server.post("/v1/run", tried).error(400, "@tied/b", "copy")
    server.put("/v1/models/untied", {"model": "tied", "weights": "@tied"}).error(400, "@tied/b")


def test_other_mistakes(server):
    request = body("mistaken")
    server.post("/v1/run", request | {"outputs": []}).error(400, "outputs")
    server.put("/v1/models/step", request).error(400, "stored graph", "weights")
    del request["inputs"]["loss.grad"]
    server.post("/v1/run", request).error(400, "seed", "loss.grad")
    del request["nodes"][0]["weights"]
    server.post("/v1/run", request).error(400, "nodes[0].weights", "@tuned")

    tried = {"inputs": {"x": "@tuning/x"}, "nodes": [call(weights="@mistaken")]}
    keeping = {"model": "base", "weights": "@mistaken"}
    server.post("/v1/run", tried).error(404, "mistaken/NAME")
    server.put("/v1/models/never", keeping).error(404, "mistaken/NAME")
    server.put_array("mistaken/fc.bias", np.zeros(3, np.float32))
    server.post("/v1/run", tried).error(400, "mistaken/fc.bias", "[3]", "[2]")
    server.put("/v1/models/never", keeping).error(400, "mistaken/fc.bias")
    server.put("/v1/models/never", keeping | {"model": "absent"}).error(404, "absent")
    server.get("/v1/models/never").error(404)
    server.get("/v1/models/base?format=npy").error(400, "onnx")
