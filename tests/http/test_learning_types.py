"""The types that bare numbers take round the learning ops, and those that stored graphs declare."""

import numpy as np
import pytest

ROWS = [[0, 1], [1, 3], [4, 2], [5, 0], [7, 7]]
RESULT_TYPES = {"FP16": "FP32", "BF16": "FP32", "FP32": "FP32", "FP64": "FP64", "UINT8": "FP64"}


def typed(datatype, data):
    return {"datatype": datatype, "data": data}


def node(op, inputs, outputs, **attributes):
    return {
        "op": op,
        "inputs": inputs.split(),
        "outputs": outputs.split(),
        "attributes": attributes,
    }


def first_output(server, op, *inputs):
    return server.post(f"/v1/ops/{op}", {"inputs": inputs}).ok()["outputs"][0]


@pytest.mark.parametrize("datatype", RESULT_TYPES)
def test_bare_numbers_are_not_rounded_to_the_type_of_x(server, datatype):
    x, coef, intercept = typed(datatype, ROWS), [0.123456, 1000.123], 70000.5
    y = np.dot(ROWS, coef) + intercept
    close = 1e-6 if RESULT_TYPES[datatype] == "FP32" else 1e-13
    predicted = first_output(server, "LinearRegressionPredict", x, coef, intercept)
    assert predicted["datatype"] == RESULT_TYPES[datatype]
    assert predicted["data"] == pytest.approx(y, rel=close)
    fitted = first_output(server, "LinearRegressionFit", x, y.tolist())
    assert fitted["data"] == pytest.approx(coef, abs=close * intercept)
    scores = first_output(server, "PCATransform", x, [[0.6, 0.8]], [-1000.1, 0.3])
    assert scores["data"] == pytest.approx(np.subtract(ROWS, [-1000.1, 0.3]) @ [0.6, 0.8], close)
    labels = first_output(server, "KMeansPredict", typed(datatype, [[100]]), [[99.98], [100.01]])
    assert labels["data"] == [1]


def test_bare_rows_keep_their_digits_beside_fp64(server):
    far = 1_700_000_000
    rows = [[far + 1], [far + 2], [far + 3]]
    fitted = first_output(server, "LinearRegressionFit", rows, typed("FP64", [2, 4, 6]))
    assert fitted["data"] == pytest.approx([2])
    predicted = first_output(server, "LinearRegressionPredict", rows, typed("FP64", [1]), -far)
    assert predicted["data"] == [1, 2, 3]
    assert first_output(server, "KMeansPredict", rows, typed("FP64", rows))["data"] == [0, 1, 2]
    assert first_output(server, "PCATransform", rows, [[1]], typed("FP64", [far]))["data"] == [
        1,
        2,
        3,
    ]


# Each makes "result" from X and y.
CHAINS = {
    "regression": [
        node("LinearRegressionFit", "X y", "coef intercept"),
        node("LinearRegressionPredict", "X coef intercept", "result"),
    ],
    "pca": [node("PCAFit", "X", "axes mean"), node("PCATransform", "X axes mean", "result")],
    "k-means": [node("KMeansFit", "X", "centres labels result", n_clusters=2, random_state=0)],
    "importances": [node("DecisionTreeFit", "X y", "forest result", task="regression")],
    "probabilities": [
        node("DecisionTreeFit", "X y", "forest", task="classification"),
        node("ForestPredict", "X forest", "labels result"),
    ],
}


@pytest.mark.parametrize("datatype", ["FP16", "FP64", "UINT8"])
@pytest.mark.parametrize("chain", CHAINS)
def test_a_number_takes_the_type_of_the_result_that_it_meets(server, chain, datatype):
    graph = {
        "inputs": {"X": {"datatype": datatype, "shape": [-1, 2]}, "y": [1, 2, 1, 2, 3], "c": 0.1},
        "nodes": [*CHAINS[chain], node("Mul", "result c", "scaled")],
        "outputs": ["result", "scaled"],
    }
    described = server.put("/v1/models/learning_types", graph).ok()["outputs"]
    assert [output["datatype"] for output in described] == [RESULT_TYPES[datatype]] * 2
    stored = server.post("/v1/models/learning_types/run", {"inputs": {"X": ROWS}})
    server.delete("/v1/models/learning_types").ok()
    graph["inputs"]["X"] = typed(datatype, ROWS)
    for response in stored, server.post("/v1/run", graph):
        result, scaled = response.ok()["outputs"]
        assert result["datatype"] == scaled["datatype"] == RESULT_TYPES[datatype]
        assert scaled["data"] == pytest.approx(np.multiply(result["data"], 0.1))


def test_a_stored_graph_does_not_guess_the_type_of_labels(server):
    graph = {
        "inputs": {"X": {"datatype": "FP32"}, "y": typed("BYTES", list("ababc"))},
        "nodes": CHAINS["probabilities"],
        "outputs": ["labels", "result"],
    }
    described = server.put("/v1/models/learning_labels", graph).ok()["outputs"]
    assert [output["datatype"] for output in described] == ["UNKNOWN", "FP32"]
    reply = server.post("/v1/models/learning_labels/run", {"inputs": {"X": ROWS}}).ok()
    assert reply["outputs"][0]["data"] == list("ababc")
    server.delete("/v1/models/learning_labels").ok()


def test_a_bare_table_that_two_fits_share_has_one_type(server):
    graph = {
        "inputs": {"X": ROWS, "y": typed("FP64", [1, 2, 1, 2, 3]), "c": 2},
        "nodes": [
            node("PCAFit", "X", "axes mean"),
            node("Mul", "mean c", "doubled"),
            node("LinearRegressionFit", "X y", "coef"),
        ],
        "outputs": ["doubled", "coef"],
    }
    doubled = server.post("/v1/run", graph).ok()["outputs"][0]
    assert doubled["data"] == pytest.approx(2 * np.mean(ROWS, axis=0))
