"""ONNX's random ops: their distributions, and what their draws depend on."""

import math

import numpy as np
import pytest

COUNT = 20000
# Kolmogorov's and Smirnov's statistic passes this once in a thousand times.
MOST_GAP = 1.95 / math.sqrt(COUNT)


def draw(server, op, inputs=(), **attributes):
    body = {"inputs": list(inputs), "attributes": attributes}
    [output] = server.post(f"/v1/ops/{op}", body).ok()["outputs"]
    return np.reshape(output["data"], output["shape"]), output["datatype"]


def gap(shares):
    """From the uniform distribution."""
    return abs(np.sort(shares.ravel()) - (np.arange(COUNT) + 0.5) / COUNT).max()


@pytest.mark.parametrize("dtype", ["FP32", "FP64"])
def test_distributions(server, dtype):
    common = {"shape": [2, COUNT // 2], "dtype": dtype, "seed": 1}
    even, datatype = draw(server, "RandomUniform", low=-1, high=3, **common)
    assert (even.shape, datatype) == ((2, COUNT // 2), dtype)
    assert gap((even + 1) / 4) < MOST_GAP
    normal, _ = draw(server, "RandomNormal", mean=5, scale=2, **common)
    assert gap((1 + np.vectorize(math.erf)((normal - 5) / 2 / math.sqrt(2))) / 2) < MOST_GAP


@pytest.mark.parametrize("op", ["RandomUniform", "RandomNormal"])
def test_the_seed_and_the_shape_decide(server, op):
    seeded, _ = draw(server, op, shape=[2, 3], seed=1.5)
    assert np.array_equal(draw(server, f"{op}Like", [[[1, 2, 3]] * 2], seed=1.5)[0], seeded)
    assert not np.array_equal(draw(server, op, shape=[2, 3], seed=2)[0], seeded)
    assert len({draw(server, f"{op}Like", [[0, 0]])[0].tobytes() for _ in range(4)}) == 4


def test_like_takes_its_inputs_type_or_needs_one(server):
    halves, integers = ({"datatype": kind, "data": [1, 2]} for kind in ("FP16", "INT32"))
    assert draw(server, "RandomNormalLike", [halves])[1] == "FP16"
    assert draw(server, "RandomNormalLike", [integers], dtype="FP64")[1] == "FP64"
    server.post("/v1/ops/RandomNormalLike", {"inputs": [integers]}).error(400, "dtype")


@pytest.mark.parametrize("dtype", ["FP16", "BF16"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-2, -1), (-1, 0)])
def test_rounding_never_reaches_high(server, dtype, low, high):
    even, _ = draw(server, "RandomUniform", low=low, high=high, shape=[COUNT], dtype=dtype, seed=1)
    assert low <= even.min() and high - 0.02 < even.max() < high


@pytest.mark.parametrize(
    ("op", "attributes", "field"),
    [
        ("RandomUniform", {"low": 5, "shape": [1]}, "high"),
        ("RandomUniform", {"low": -3e38, "high": 3e38, "shape": [1]}, "high"),
        ("RandomNormalLike", {"scale": -1}, "scale"),
    ],
)
def test_a_bad_spread_is_refused(server, op, attributes, field):
    body = {"inputs": [[1]] if op.endswith("Like") else [], "attributes": attributes}
    assert server.post(f"/v1/ops/{op}", body).error(400)["field"] == f"attributes.{field}"


def test_bernoulli(server):
    chances = [0, 0.2, 0.9, 1]
    hits, datatype = draw(server, "Bernoulli", [[chances] * 5000], dtype="BOOL", seed=1)
    assert datatype == "BOOL"
    assert (hits[:, 0].any(), hits[:, 3].all()) == (False, True)
    np.testing.assert_allclose(hits.mean(0), chances, atol=0.02)


def test_multinomial(server):
    chances = np.array([[0.1, 0.2, 0.7], [0.5, 0.4, 0.1]])
    logits = (np.log(chances) + 3).tolist()
    classes, datatype = draw(server, "Multinomial", [logits], sample_size=8000, seed=1)
    assert datatype == "INT32"
    np.testing.assert_allclose([np.bincount(row) / 8000 for row in classes], chances, atol=0.02)
