"""Stored graphs as models, and nodes that call models. ONNX files are in test_model_files.py."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

X = {"datatype": "FP32", "shape": [-1, 2]}


def node(op, inputs, output, **attributes):
    return {"op": op, "inputs": inputs.split(), "outputs": [output], "attributes": attributes}


def call(model, x, y):
    return {"model": model, "inputs": {"x": x}, "outputs": {"y": y}}


def scaling(factor, **more):
    return {"inputs": {"x": X, "k": factor}, "nodes": [node("Mul", "x k", "y")]} | more


def calling(model):
    return {"inputs": {"x": X}, "nodes": [call(model, "x", "y")]}


def put(client, name, graph):
    return client.put(f"/v1/models/{name}", graph)


def run(client, name, x=((1, 2),), **more):
    return client.post(f"/v1/models/{name}/run", {"inputs": {"x": x}} | more)


def data(response):
    return {each["name"]: each["data"] for each in response.ok()["outputs"]}


def test_a_graph_is_described_listed_and_deleted(server):
    described = put(server, "team/double", scaling(2)).ok()
    assert described["inputs"] == [{"name": "x"} | X]
    assert described["optional_inputs"] == ["k"]
    assert [(y["name"], y["datatype"]) for y in described["outputs"]] == [("y", "FP32")]
    assert server.get("/v1/models/team/double").ok() == described
    assert described in server.get("/v1/models").ok()["models"]
    run(server, "team/duble").error(404, "team/double")
    assert not [name for name in server.tensor_names() if "team/double" in name]
    server.delete("/v1/models/team/double").ok()
    run(server, "team/double").error(404)
    server.delete("/v1/models/team/double").error(404)


def test_free_axes_take_any_size_and_plans_are_reused(server):
    put(server, "free", scaling(3)).ok()
    for plan in ("built", "cached"):
        for rows in (1, 2, 5):
            x = np.arange(rows * 2).reshape(rows, 2)
            response = run(server, "free", x.tolist())
            assert data(response) == {"y": (3 * x).ravel().tolist()}
            assert response.json()["report"]["plan"] == plan


def test_more_shapes_than_a_model_keeps_graphs_for(server):
    put(server, "many", scaling(3)).ok()
    for rows in [*range(1, 70), 1]:
        assert data(run(server, "many", [[1, 2]] * rows)) == {"y": [3, 6] * rows}


def test_inputs_go_by_position_and_replace_defaults(server):
    put(server, "defaults", scaling(2)).ok()
    assert data(run(server, "defaults", inputs=[[[1, 2]]])) == {"y": [2, 4]}
    assert data(run(server, "defaults", inputs={"k": 5, "x": [[1, 2]]})) == {"y": [5, 10]}
    assert data(run(server, "defaults", outputs=["k", "y"])) == {"k": [2], "y": [2, 4]}


@pytest.mark.parametrize(
    ("request_", "field", "words"),
    [
        ({"inputs": {}}, "inputs.a", ["needs"]),
        ({"inputs": {"aa": [1]}}, "inputs.aa", ['"a"']),
        ({"inputs": {"a": [[1, 2, 3]], "b": [1]}}, "inputs.a.shape", ["[1, 3]", "[-1, 2]"]),
        ({"inputs": {"a": [1, 2], "b": [1]}}, "inputs.a.shape", ["[2]"]),
        ({"inputs": {"a": [[1, 2]], "b": [1, 2]}}, "inputs.b.shape", ["rows", "agree"]),
        ({"inputs": {"a": [[1.5, 2]], "b": [1]}}, "inputs.a", ["1.5"]),
        ({"inputs": {"a": {"dtype": "FP32", "data": [[1, 2]]}, "b": [1]}}, "inputs.a", ["INT32"]),
        ({"inputs": [[[1, 2]], [1], [1]]}, "inputs[2]", ["position"]),
        ({"inputs": {"a": [[1, 2]], "b": [1]}, "outputs": ["z"]}, "outputs[0]", ["y"]),
        ({"inputs": {"a": [[1, 2]], "b": [1]}, "outputs": ["y", "y"]}, "outputs[1]", ["twice"]),
        ({"inputs": {}, "nodes": []}, "nodes", []),
    ],
)
def test_a_request_is_checked_against_the_declarations(server, request_, field, words):
    inputs = {
        "a": {"datatype": "INT32", "shape": ["rows", 2]},
        "b": {"datatype": "INT32", "shape": ["rows"]},
    }
    put(server, "checked", {"inputs": inputs, "nodes": [node("Add", "a b", "y")]}).ok()
    assert (
        server.post("/v1/models/checked/run", request_)
        .error(400, *words)["field"]
        .startswith(field)
    )


def test_a_stored_name_is_looked_up_at_each_run_and_decides_types(server):
    graph = {
        "inputs": {"x": {}, "w": "@models/w", "half": 0.5},
        "nodes": [node("Mul", "x w", "h"), node("Add", "h half", "y")],
    }
    put(server, "late", graph).ok()
    run(server, "late").error(404, "models/w")
    for dtype, name, w in [(np.float32, "FP32", 2), (np.float16, "FP16", 3)]:
        server.put_array("models/w", np.array(w, dtype))
        (y,) = run(server, "late").ok()["outputs"]
        assert (y["datatype"], y["data"]) == (name, [w + 0.5, 2 * w + 0.5])


def test_an_attribute_that_decides_a_shape_and_labels_are_kept(server):
    labels = {"datatype": "BYTES", "data": ["a", "b"]}
    nodes = [node("Reshape", "x", "y", shape=[-1]), node("Identity", "labels", "names")]
    put(server, "kept", {"inputs": {"x": X, "labels": labels}, "nodes": nodes}).ok()
    for _ in range(2):
        assert data(run(server, "kept")) == {"y": [1, 2], "names": ["a", "b"]}


def test_parameters_and_outputs_are_defaults(server):
    outputs = [{"name": "y", "store": "models/y"}]
    put(server, "quiet", scaling(2, parameters={"report": "none"}, outputs=outputs)).ok()
    assert "report" not in run(server, "quiet").ok()
    assert server.get_array("models/y").tolist() == [[2, 4]]
    response = run(server, "quiet", outputs=["y"], parameters={"report": "steps"})
    assert data(response) == {"y": [2, 4]} and response.json()["report"]["steps"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        '{"inputs": {',
        scaling(2, parameters={"precison": "fp16"}),
        scaling(2, parameters={"algorithm": "fft"}),
        scaling(2, outputs=["z"]),
        scaling([[1], [2, 3]]),
        scaling({"shape": [-2]}),
        scaling({"shape": [1], "dta": [1]}),
        calling("sturdy"),
    ],
)
def test_a_bad_graph_leaves_the_old_model(server, body):
    put(server, "sturdy", scaling(2)).ok()
    put(server, "sturdy", body).error(400)
    assert data(run(server, "sturdy")) == {"y": [2, 4]}


def test_gradients_pass_through_models(server):
    put(server, "triple", scaling(3)).ok()
    inputs = {"x": [[1, 2]], "y.grad": [[1, 10]]}
    assert data(run(server, "triple", inputs=inputs)) == {"x.grad": [3, 30]}
    assert data(run(server, "triple", inputs=inputs, outputs=["k.grad"])) == {"k.grad": [21]}
    graph = {"inputs": inputs, "nodes": [call("triple", "x", "h"), call("triple", "h", "y")]}
    assert data(server.post("/v1/run", graph)) == {"x.grad": [9, 90]}
    run(server, "triple", outputs=["x.grad"]).error(400, "seed")


def test_a_stored_graph_may_be_a_training_step(server):
    server.put_array("models/k", np.array(10, np.float32))
    step = {
        "inputs": {"x": X, "k": "@models/k", "y.grad": 1},
        "nodes": [node("Mul", "x k", "y"), node("Sub", "k k.grad", "next")],
        "outputs": [{"name": "next", "store": "models/k"}],
    }
    put(server, "step", step).ok()
    for expected in (7, 4):
        run(server, "step").ok()
        assert server.get_array("models/k") == expected
    put(server, "caller", calling("step")).error(400, "gradients")


def test_a_caller_follows_the_model_that_it_calls(server):
    put(server, "inner", scaling(2)).ok()
    put(server, "middle", calling("inner")).ok()
    put(server, "outer", calling("middle")).ok()
    assert data(run(server, "outer")) == {"y": [2, 4]}
    put(server, "inner", scaling(5)).ok()
    assert data(run(server, "outer")) == {"y": [5, 10]}
    put(server, "inner", calling("outer")).error(400, "cycle")
    server.delete("/v1/models/inner").ok()
    run(server, "outer").error(404, "inner")
    put(server, "inner", scaling(7)).ok()
    assert data(run(server, "outer")) == {"y": [7, 14]}


def test_calls_are_bounded_in_depth_and_size(server):
    put(server, "deep0", scaling(2)).ok()
    for depth in range(8):
        put(server, f"deep{depth + 1}", calling(f"deep{depth}")).ok()
    assert data(run(server, "deep8")) == {"y": [2, 4]}
    put(server, "deep9", calling("deep8")).error(400, "deep", "8")

    def wide(model):
        return {"inputs": {"x": X}, "nodes": [call(model, "x", "y" + "y" * i) for i in range(200)]}

    put(server, "wide", wide("deep0")).ok()
    put(server, "wider", wide("wide")).error(413, "too large")


def test_errors_and_steps_name_the_calling_node(server):
    put(server, "pair", scaling([1, 2])).ok()
    nodes = [node("Relu", "a", "r"), call("pair", "r", "y")]
    reply = server.post("/v1/run", {"inputs": {"a": [1, 2, 3]}, "nodes": nodes})
    assert reply.error(400, '"pair"', "Mul")["field"] == "nodes[1]"
    graph = {"inputs": {"a": [[1, 2]]}, "nodes": nodes, "parameters": {"report": "steps"}}
    steps = server.post("/v1/run", graph).ok()["report"]["steps"]
    assert {index for step in steps for index in step["nodes"]} == {0, 1}
    nodes[1]["inputs"] = {"z": "r"}
    assert server.post("/v1/run", graph).error(400)["field"] == "nodes[1].inputs.z"


def test_replacing_is_atomic_for_requests_in_flight(server):
    def version(k):
        nodes = [node("Mul", "x a", "p"), node("Mul", "x b", "q")]
        return {"inputs": {"x": X, "a": k, "b": -k}, "nodes": nodes}

    def read(_):
        result = data(run(server, "moving"))
        assert result["p"] == [-each for each in result["q"]]

    put(server, "moving", version(1)).ok()
    with ThreadPoolExecutor(4) as pool:
        reads = pool.map(read, range(200))
        for k in range(2, 20):
            put(server, "moving", version(k)).ok()
            assert data(run(server, "moving"))["p"] == [k, 2 * k]
        list(reads)


def test_models_are_private_and_outlive_a_crash(start_server, tmp_path):
    (tmp_path / "keys").write_text("ann\nbob\n")
    first = start_server("--api-keys", tmp_path / "keys")
    ann = first.with_key("ann")
    for name, graph in [
        ("z", scaling(1)),
        ("z", scaling(4)),
        ("a", calling("z")),
        ("b", scaling(1)),
    ]:
        put(ann, name, graph).ok()
    ann.delete("/v1/models/b").ok()
    first.kill()

    second = start_server("--api-keys", tmp_path / "keys", data_dir=first.data_dir)
    ann, bob = second.with_key("ann"), second.with_key("bob")
    assert data(run(ann, "a")) == {"y": [4, 8]}
    assert [model["name"] for model in ann.get("/v1/models").ok()["models"]] == ["a", "z"]
    assert bob.get("/v1/models").ok() == {"models": []}
    run(bob, "z").error(404)
    put(bob, "a", calling("z")).error(404)
    bob.delete("/v1/models/z").error(404)


def places(tree):
    """Each (container, key) of a JSON value."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def test_any_value_in_any_place_of_a_graph_is_stored_or_refused(server):
    put(server, "callee", scaling(2)).ok()
    graph = {
        "inputs": {"x": dict(X, shape=["n", 2]), "k": 3, "y.grad": 1},
        "nodes": [call("callee", "x", "h"), node("Mul", "h k", "y")],
        "outputs": ["y", {"name": "x.grad"}],
        "parameters": {"fusion": True},
    }
    for container, key in list(places(graph)):
        original = container[key]
        for container[key] in (None, -1, "", "x", "k.grad", "@absent", [], {}, [{}]):
            stored = put(server, "odd/graph", graph).status
            assert stored in (200, 400, 404), graph
            assert stored != 200 or run(server, "odd/graph").status in (200, 400, 404), graph
        container[key] = original
    put(server, "odd/graph", graph).ok()
    assert data(run(server, "odd/graph")) == {"y": [6, 12], "x.grad": [6, 6]}
