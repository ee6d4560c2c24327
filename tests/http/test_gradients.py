"""`V.grad` on both run routes: names, default outputs, errors and the report."""

import pytest


def node(op, inputs, outputs, **more):
    return {"op": op, "inputs": inputs.split(), "outputs": outputs.split(), **more}


def typed(datatype, data):
    return {"datatype": datatype, "data": data}


def results(server, path, **body):
    return [(each["name"], each.get("data")) for each in server.post(path, body).ok()["outputs"]]


SQUARE = [node("Mul", "x x", "y")]


def test_default_outputs_are_the_floating_inputs_gradients_in_the_requests_order(server):
    inputs = {"output.grad": 2, "Y": [3, 4], "condition": [True, False], "X": 1}
    got = results(server, "/v1/ops/Where", inputs=inputs)
    assert got == [("Y.grad", [0, 2]), ("X.grad", [2])]

    inputs = {"i": [1, 1], "y.grad": 1, "table": [5, 6]}
    got = results(server, "/v1/run", inputs=inputs, nodes=[node("Gather", "table i", "y")])
    assert got == [("table.grad", [0, 2])]


def test_an_ops_gradients_go_by_any_name_of_a_port(server):
    inputs = [{"name": "c.grad", "data": [1, 10]}, [2, 3], 5]
    got = results(server, "/v1/ops/Mul", inputs=inputs, outputs=["other.grad", "C", "x.grad"])
    assert got == [("other.grad", [32]), ("C", [10, 15]), ("x.grad", [5, 50])]


def test_tensors_of_a_variadic_port_go_by_place_and_share_at_a_tie(server):
    inputs = [[1, 5], [1, 2], {"name": "max.grad", "data": 4}]
    got = results(server, "/v1/ops/Max", inputs=inputs)
    assert got == [("data_0.0.grad", [2, 4]), ("data_0.1.grad", [2, 0])]

    inputs = {"input": [1, 2, 3], "split": [1, 2], "outputs.1.grad": [7, 8]}
    assert results(server, "/v1/ops/Split", inputs=inputs) == [("input.grad", [0, 7, 8])]


def test_a_seed_takes_its_values_type_and_crosses_a_cast(server):
    nodes = [node("Cast", "x", "wide", attributes={"to": "FP64"}), node("Mul", "wide wide", "y")]
    body = {"inputs": {"x": typed("FP16", [3]), "y.grad": 1}, "nodes": nodes}
    (gradient,) = server.post("/v1/run", body).ok()["outputs"]
    assert (gradient["datatype"], gradient["data"]) == ("FP16", [6])


def test_a_node_listed_first_steps_a_stored_weight_by_its_gradient(server):
    server.put("/v1/tensors/gradients/w", typed("FP32", [8])).ok()
    nodes = [node("Sub", "w step", "new"), node("Mul", "w.grad rate", "step")]
    body = {
        "inputs": {"w": "@gradients/w", "rate": 0.25, "loss.grad": 1},
        "nodes": [*nodes, node("Mul", "w w", "loss")],
        "outputs": ["loss", {"name": "new", "store": "gradients/w"}],
    }
    assert [results(server, "/v1/run", **body)[0][1] for _ in range(3)] == [[64], [16], [4]]


def test_the_report_names_backward_work_and_no_unneeded_forward_work(server):
    body = {
        "inputs": {"x": [1, 2], "y.grad": [1, 1]},
        "nodes": [node("Sin", "h", "y"), node("Exp", "x", "h")],
        "parameters": {"report": "steps"},
    }
    (step,) = server.post("/v1/run", body).ok()["report"]["steps"]
    assert (step["ops"], step["nodes"]) == (["Sin.grad", "Exp", "Exp.grad"], [0, 1, 1])


def test_a_long_chain_runs_backward(server):
    nodes = [node("Neg", f"v{i}", f"v{i + 1}") for i in range(5001)]
    got = results(server, "/v1/run", inputs={"v0": 1, "v5001.grad": 3}, nodes=nodes)
    assert got == [("v0.grad", [-3])]


@pytest.mark.parametrize(
    ("inputs", "outputs", "field", "mention"),
    [
        ({"x": [1, 2], "yy.grad": 1}, ["y"], "inputs.yy.grad", '"y"'),
        ({"x": [1, 2]}, ["x.grad"], "outputs[0]", "seed"),
        ({"x": [1, 2], "y.grad": 1}, ["xx.grad"], "outputs[0]", '"x"'),
        ({"x": [1, 2], "y.grad": 1}, ["x.grad", "x.grad.grad"], "outputs[1]", "x.grad.grad"),
        ({"x": [1, 2], "y.grad": [1, 2, 3]}, [], "inputs.y.grad", "[3]"),
        ({"x": typed("FP32", [1]), "y.grad": typed("FP16", 1)}, [], "inputs.y.grad", "FP16"),
        ({"x": typed("INT32", [1]), "y.grad": 1}, ["x.grad"], "inputs.y.grad", "INT32"),
        ({"x": typed("INT32", [1]), "y.grad": 1}, [], "outputs", "floating"),
        ({"x": 1, "n": typed("INT8", 1), "y.grad": 1}, ["n.grad"], "outputs", "n is INT8"),
    ],
)
def test_a_bad_graph_request(server, inputs, outputs, field, mention):
    body = {"inputs": inputs, "nodes": SQUARE, "outputs": outputs}
    error = server.post("/v1/run", body).error(400, mention)
    assert (error["code"], error["field"]) == ("invalid_argument", field)


@pytest.mark.parametrize(
    ("inputs", "outputs", "field", "mention"),
    [
        ({"x": 1, "outputt.grad": 1}, [], "inputs.outputt.grad", '"output"'),
        ({"x": 1, "output.grad": 1, "Output.grad": 1}, [], "inputs.Output.grad", "twice"),
        ({"x": 1, "output.grad": [1, 2]}, [], "inputs.output.grad", "[2]"),
        ({"x": 1}, ["x.grad"], "outputs[0]", "seed"),
        ({"x": 1, "output.grad": 1}, ["min.grad"], "outputs[0]", "does not give"),
    ],
)
def test_a_bad_op_request(server, inputs, outputs, field, mention):
    error = server.post("/v1/ops/Clip", {"inputs": inputs, "outputs": outputs}).error(400, mention)
    assert (error["code"], error["field"]) == ("invalid_argument", field)


@pytest.mark.parametrize(
    ("seeded", "more", "mention"),
    [
        ("z", [node("Neg", "x.grad", "z")], "gradients of gradients"),
        (
            "y",
            [node("Cast", "x.grad", "n", attributes={"to": "INT64"}), node("Expand", "x n", "z")],
            "shape",
        ),
    ],
)
def test_what_a_gradient_cannot_feed(server, seeded, more, mention):
    body = {"inputs": {"x": [1], f"{seeded}.grad": 1}, "nodes": SQUARE + more, "outputs": ["z"]}
    assert server.post("/v1/run", body).error(400, mention)["code"] == "unsupported"


def test_hardmax_of_an_axis_too_long_for_a_constant(server):
    row = [0] * 70001
    row[-1] = 1
    assert results(server, "/v1/ops/Hardmax", inputs=[row]) == [("output", row)]
