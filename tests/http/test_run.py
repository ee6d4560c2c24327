"""The run routes: the forms of a request, and what comes back."""

import json
import random

import numpy as np
import pytest
from service import HEADER_LENGTH, tensor_path

X = [[1, -2], [3, 4]]
IMAGE = [[[[1, 2], [3, 4]]]]


def node(op, inputs, outputs, **more):
    return {"op": op, "inputs": inputs.split(), "outputs": outputs.split(), **more}


def typed(datatype, data):
    return {"datatype": datatype, "data": data}


def run_op(server, op, inputs, **more):
    return server.post(f"/v1/ops/{op}", {"inputs": inputs, **more}).ok()


def result(server, op, inputs, **more):
    (output,) = run_op(server, op, inputs, **more)["outputs"]
    return output


@pytest.mark.parametrize(
    "inputs",
    [
        [X, [[2, 1]]],
        [X, [[2, 1]], None],
        {"weight": [[2, 1]], "input": X},
        {"x": X, "w": {"shape": [1, 2], "data": [2, 1]}, "bias": None},
        [{"name": "W", "dtype": "float32", "data": [[2, 1]]}, {"name": "X", "data": X}],
    ],
)
def test_inputs_go_by_position_name_or_alias(server, inputs):
    want = {"name": "Y", "datatype": "FP32", "shape": [2, 1], "data": [0, 10]}
    assert result(server, "linear", inputs) == want


@pytest.mark.parametrize("inputs", [[[1], [2, 3], [4]], {"inputs": [[1], {"data": [2, 3]}, [4]]}])
def test_a_variadic_input_is_a_list(server, inputs):
    assert result(server, "Concat", inputs, attributes={"axis": 0})["data"] == [1, 2, 3, 4]


def test_short_forms_take_the_type_that_the_graph_needs(server):
    total = result(server, "Add", [typed("INT64", [2**53]), 1])
    assert (total["datatype"], total["data"]) == ("INT64", [2**53 + 1])
    assert result(server, "Identity", [[True, False]])["datatype"] == "BOOL"
    assert result(server, "Identity", [3])["datatype"] == "FP32"


def test_a_shape_may_be_given_among_attributes(server):
    assert result(server, "Reshape", [X], attributes={"shape": [4, 1]})["shape"] == [4, 1]
    nodes = [node("ReduceSum", "x", "y", attributes={"dim": 1, "keepdims": False})]
    reply = server.post("/v1/run", {"inputs": {"x": X}, "nodes": nodes}).ok()
    assert reply["outputs"][0]["data"] == [-1, 7]


@pytest.mark.parametrize("to", ["INT32", "int32", 6])
def test_a_datatype_attribute_takes_a_name_or_code(server, to):
    assert result(server, "Cast", [X], attributes={"to": to})["datatype"] == "INT32"


def test_fp16_prints_as_numpy_does(server):
    numbers = np.arange(1, 0x7C00, dtype=np.uint16).view(np.float16)
    echoed = result(server, "Identity", [typed("FP16", numbers.astype(float).tolist())])["data"]
    assert echoed == [float(np.format_float_scientific(number)) for number in numbers]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings_read_alike(server, encoding):
    body = json.dumps({"id": "é🙂", "inputs": [X]}, ensure_ascii=False).encode(encoding)
    reply = server.post("/v1/ops/Relu", body).ok()
    assert (reply["id"], reply["outputs"][0]["data"]) == ("é🙂", [1, 0, 3, 4])


def test_nodes_come_in_any_order(server):
    nodes = [node("Add", f"v{i} one", f"v{i + 1}") for i in range(20)]
    random.Random(1).shuffle(nodes)
    request = {"inputs": {"v0": [0, 5], "one": 1}, "nodes": nodes}
    reply = server.post("/v1/run", request | {"parameters": {"report": "steps"}}).ok()
    assert reply["model_name"] == "graph"
    assert [(each["name"], each["data"]) for each in reply["outputs"]] == [("v20", [20, 25])]
    assert {i for step in reply["report"]["steps"] for i in step["nodes"]} == set(range(20))


def test_an_input_may_have_the_name_of_a_key(server):
    request = {"inputs": {"data": [1], "inputs": [2]}, "nodes": [node("Add", "data inputs", "y")]}
    assert server.post("/v1/run", request).ok()["outputs"][0]["data"] == [3]


def test_a_result_is_stored_and_read_again(server):
    outputs = [{"name": "Y", "store": "run/kept"}, "Y"]
    stored, returned = run_op(server, "Relu", [X], outputs=outputs)["outputs"]
    assert stored == {"name": "Y", "datatype": "FP32", "shape": [2, 2], "stored": "run/kept"}
    assert returned["data"] == [1, 0, 3, 4]
    assert result(server, "Add", ["@run/kept", 1])["data"] == [2, 1, 4, 5]
    server.delete(tensor_path("run/kept")).ok()


def raw(name, datatype, shape, size):
    parameters = {"binary_data_size": size}
    return {"name": name, "datatype": datatype, "shape": shape, "parameters": parameters}


def post_binary(server, path, request, payload, padding=0):
    text = json.dumps(request).encode() + b" " * padding
    return server.post(path, text + payload, {HEADER_LENGTH: str(len(text))})


@pytest.mark.parametrize("padding", range(4))
def test_raw_bytes_go_both_ways_at_any_offset(server, padding):
    small, wide = np.array([1, 2, 3], np.int8), np.array([0.5, -1.5, 2.5])
    request = {
        "inputs": [raw("a", "INT8", [3], 3), {"name": "c", "data": 2}, raw("b", "FP64", [3], 24)],
        "nodes": [node("Mul", "b c", "y"), node("Identity", "a", "z"), node("Relu", "b", "r")],
        "outputs": ["z", {"name": "r", "parameters": {"binary_data": False}}, "y"],
        "parameters": {"binary_data_output": True},
    }
    response = post_binary(server, "/v1/run", request, small.tobytes() + wide.tobytes(), padding)
    z, r, y = response.ok()["outputs"]
    assert (z, y) == (raw("z", "INT8", [3], 3), raw("y", "FP64", [3], 24))
    assert r["data"] == [0.5, 0, 2.5]
    assert response.binary == small.tobytes() + (wide * 2).tobytes()


@pytest.mark.parametrize(
    ("tensor", "payload", "mention"),
    [
        (raw("x", "FP32", [2], 8), bytes(7), "7 bytes left"),
        (raw("x", "FP32", [2], 8), bytes(9), "left over"),
        (raw("x", "FP32", [3], 8), bytes(8), "12 bytes"),
        (raw("x", "BOOL", [1], 1), b"\2", "BOOL"),
        (raw("x", "BYTES", [1], 5), b"\2\0\0\0a", "BYTES"),
        (raw("x", "FP32", [1], 4) | {"data": [1]}, bytes(4), "not both"),
    ],
)
def test_raw_sizes_must_add_up(server, tensor, payload, mention):
    post_binary(server, "/v1/ops/Identity", {"inputs": [tensor]}, payload).error(400, mention)


@pytest.mark.parametrize("length", ["0", "-1", "x", "999", "9" * 30])
def test_the_json_length_must_fit_the_body(server, length):
    server.post("/v1/ops/Relu", {"inputs": [X]}, {HEADER_LENGTH: length}).error(400, HEADER_LENGTH)


def test_the_report_has_its_levels(server):
    def report(level):
        reply = run_op(server, "MatMul", [X, X], id=7, parameters={"report": level})
        assert (reply["model_name"], reply["id"]) == ("MatMul", 7)
        return reply.get("report")

    assert report("none") is None
    summary = report("summary")
    assert summary["precision"] == {
        "requested": "native",
        "compute": ["fp32"],
        "accumulate": ["fp32"],
    }
    assert [each["ops"] for each in summary["algorithms"]] == [["MatMul"]]
    assert summary["timing_us"]["total"] >= summary["timing_us"]["decode"] > 0
    assert "steps" not in summary
    assert "time_us" not in report("steps")["steps"][0]
    assert report("profile")["steps"][0]["time_us"] >= 0


def test_a_default_that_differs_from_pytorch_is_a_warning(server):
    implicit = run_op(server, "max_pool2d", [IMAGE], attributes={"kernel_size": 2})
    assert "stride" in implicit["report"]["warnings"][0]
    explicit = run_op(server, "max_pool2d", [IMAGE], attributes={"kernel_size": 2, "stride": 2})
    assert "warnings" not in explicit["report"]


@pytest.mark.parametrize(
    ("op", "name", "value"),
    [("LSTM", "gate_order", "onnx"), ("GRU", "gate_order", "onnx"), ("RMSNorm", "epsilon", 1e-5)],
)
def test_other_defaults_that_differ_from_pytorch_are_warnings(server, op, name, value):
    body = server.get(f"/v1/ops/{op}").ok()["ops"][0]["example"]
    assert name in server.post(f"/v1/ops/{op}", body).ok()["report"]["warnings"][0]
    body["attributes"] = body.get("attributes", {}) | {name: value}
    assert "warnings" not in server.post(f"/v1/ops/{op}", body).ok()["report"]


def test_a_forced_algorithm_reaches_the_nodes_that_have_it(server):
    nodes = [node("Conv", "x x", "c"), node("Softmax", "c", "y")]
    request = {"inputs": {"x": IMAGE}, "nodes": nodes, "parameters": {"algorithm": "direct"}}
    ran = server.post("/v1/run", request).ok()["report"]["algorithms"]
    assert (ran[0]["algorithm"], ran[0]["chosen_by"]) == ("direct", "request")


def test_every_listed_example_runs(server):
    ops = server.get("/v1/ops").ok()["ops"]
    assert len(ops) >= 30
    for op in ops:
        reply = server.post(f"/v1/ops/{op['name']}", op["example"]).ok()
        assert reply["model_name"] == op["name"]
        names = op["example"].get("outputs") or [port["name"] for port in op["outputs"]]
        assert reply["outputs"][0]["name"] == names[0]


def test_an_op_is_listed_with_its_declaration(server):
    (op,) = server.get("/v1/ops/softmax").ok()["ops"]
    axis = {"name": "axis", "aliases": ["dim"], "type": "integer", "required": False, "default": -1}
    assert op["attributes"] == [axis]
    assert "FP16" in op["types"]
