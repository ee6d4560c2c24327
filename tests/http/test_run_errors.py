"""Requests that the run routes refuse: each error names its field, and what would be right."""

import pytest
from test_run import IMAGE, X, node

STORED_TWICE = [{"name": "Y", "store": "errors/y"}] * 2


def parameters(**values):
    return {"parameters": values}


def attributes(**values):
    return {"attributes": values}


@pytest.mark.parametrize(
    ("op", "changes", "field", "mention"),
    [
        ("Relu", {"input": X}, "input", '"inputs"'),
        ("Relu", {"Inputs": [X]}, "Inputs", "twice"),
        ("Relu", {"inputs": None}, "inputs", "missing"),
        ("Relu", {"inputs": [1, 2, 3]}, "inputs[1]", "[[1, 2, 3]]"),
        ("Relu", {"inputs": {"x": X, "input": X}}, "inputs.input", "twice"),
        ("Relu", {"inputs": {"x": "weights"}}, "inputs.x", "@name"),
        ("Relu", {"inputs": [[[1], [2, 3]]]}, "inputs.X", "ragged"),
        ("Relu", {"inputs": [{"shape": [3], "data": [1]}]}, "inputs.X.data", "[3]"),
        ("Relu", {"outputs": ["Z"]}, "outputs[0]", '"Y"'),
        ("Relu", {"outputs": ["Y", "y"]}, "outputs[1]", "twice"),
        ("Relu", {"outputs": STORED_TWICE}, "outputs[1].store", "twice"),
        ("Relu", {"outputs": [{"name": "Y", "persist": True}]}, "outputs[0].store", "store"),
        ("Relu", {"outputs": [{"name": "Y", "store": ""}]}, "outputs[0].store", "name"),
        ("Relu", parameters(precison="bf16"), "parameters.precison", '"precision"'),
        ("Relu", parameters(precision="half"), "parameters.precision", "fp16"),
        ("Relu", parameters(fusion="no"), "parameters.fusion", "true or false"),
        ("Relu", parameters(priority=0), "parameters.priority", "from 1"),
        ("Relu", parameters(timeout_ms=-1), "parameters.timeout_ms", "above 0"),
        ("Relu", parameters(devices=[99]), "parameters.devices", "99"),
        ("Relu", parameters(algorithm="fft"), "parameters.algorithm", "auto"),
        ("Conv", parameters(algorithm="flash"), "parameters.algorithm", "winograd"),
        ("Linear", {"inputs": {"x": X, "wieght": X}}, "inputs.wieght", "X, W, B"),
        ("Linear", {}, "inputs.W", "required"),
        ("Gather", {"inputs": [X, [0.5]]}, "inputs.indices", "0.5"),
        ("Softmax", attributes(axis=0, dim=0), "attributes.dim", "twice"),
        ("Softmax", attributes(axis=float("nan")), "attributes.axis", "NaN"),
        ("Gelu", attributes(approximate="fast"), "attributes.approximate", "tanh"),
        ("Cast", attributes(to=18), "attributes.to", "FP16"),
        ("Reshape", {"inputs": [X, [4]]} | attributes(shape=[4]), "attributes.shape", "twice"),
    ],
)
def test_a_bad_op_request(server, op, changes, field, mention):
    error = server.post(f"/v1/ops/{op}", {"inputs": [X]} | changes).error(400)
    assert (error["code"], error["field"]) == ("invalid_argument", field)
    assert mention in error["error"]


@pytest.mark.parametrize(
    ("nodes", "field", "mention"),
    [
        ([], "nodes", "empty"),
        ([node("Relu", "imgae", "y")], "nodes[0].inputs[0]", '"image"'),
        ([node("Relu", "@w", "y")], "nodes[0].inputs[0]", "`inputs`"),
        ([node("Relu", "image image", "y")], "nodes[0].inputs", "at most 1"),
        ([node("Relu", "image", "")], "nodes[0].outputs", "no output"),
        ([node("Relu", "image", "image")], "nodes[0].outputs[0]", "twice"),
        ([node("Relu", "image", "y")] * 2, "nodes[1].outputs[0]", "nodes[0]"),
        ([node("Relu", "y", "y")], "nodes[0].inputs[0]", '"y" -> "y"'),
        (
            [node("Relu", "c", "a"), node("Relu", "a", "b"), node("Relu", "b", "c")],
            "nodes[1].inputs[0]",
            '"a" -> "b" -> "c" -> "a"',
        ),
        ([node("Conv", "image image", "y", algorithm="fast")], "nodes[0].algorithm", "direct"),
        (
            [node("Softmax", "a", "y", attributes={"axis": 9}), node("Relu", "image", "a")],
            "nodes[0].attributes.axis",
            "9",
        ),
    ],
)
def test_a_bad_graph(server, nodes, field, mention):
    error = server.post("/v1/run", {"inputs": {"image": IMAGE}, "nodes": nodes}).error(400)
    assert (error["code"], error["field"]) == ("invalid_argument", field)
    assert mention in error["error"]


def test_a_device_listed_twice_is_refused(server):
    request = {"inputs": {"x": X}, "nodes": [node("Relu", "x", "y")]} | parameters(devices=[0, 0])
    assert server.post("/v1/run", request).error(400, "twice")["field"] == "parameters.devices"


def test_a_missing_tensor_or_op_is_not_found(server):
    error = server.post("/v1/ops/Add", {"inputs": [1, "@errors/none"]}).error(404, "errors/none")
    assert error["field"] == "inputs.B"
    request = {"inputs": {"x": X}, "nodes": [node("Rleu", "x", "y")]}
    assert server.post("/v1/run", request).error(404, "Relu")["field"] == "nodes[0].op"


def test_the_deadline_counts_from_arrival(server):
    server.post("/v1/ops/Relu", {"inputs": [X]} | parameters(timeout_ms=1e-6)).error(504)


@pytest.mark.parametrize(
    ("body", "mention"),
    [
        ("", "empty"),
        ("[[1, 2]]", "object"),
        ("{'inputs': [1]}", "single quotes"),
        ("{“inputs”: [1]}", "curly"),
        ('{"inputs": [[1, 2]],\n}', "line 2, column 1: JSON allows no trailing comma"),
        ('{"inputs": [True]}', "true"),
        ('{"inputs": [1] // one\n}', "comments"),
        ('{"inputs": [[1, 2', "cut off"),
        ('{"inputs": [1]} {}', "end of the JSON"),
        ('{"inputs": [[1,\n2]], "id": "a", "id": "b"}', "line 2, column 20"),
        ('{"id": ' + "[" * 100000, "deep"),
        ('{"inputs": ' + "[" * 100000 + "]" * 100000 + "}", "axes"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_json_is_explained(server, body, mention):
    server.post("/v1/ops/Relu", body).error(400, mention)


def test_the_envelope_has_a_limit(server):
    server.post("/v1/ops/Relu", {"inputs": [1], "id": "x" * 2**24}).error(413, "16 MiB")
