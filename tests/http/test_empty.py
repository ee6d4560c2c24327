"""An empty tensor can have huge axes, and no kernel may count along them."""

import math

import pytest

HUGE = 2**36
WIDE = 2**20


def ones(shape):
    return {"datatype": "FP32", "shape": shape, "data": [1] * math.prod(shape)}


def run(server, op, shapes, output, **parameters):
    inputs = {name: ones(shape) for name, shape in shapes.items()}
    seed = {"Y.grad": 1} if output.endswith(".grad") else {}
    body = {"inputs": inputs | seed, "outputs": [output], "parameters": parameters}
    return server.post(f"/v1/ops/{op}", body).ok()["outputs"][0]["data"]


@pytest.mark.parametrize(
    ("op", "shapes", "output"),
    [
        ("Conv", {"X": [HUGE, 1, 0], "W": [2, 1, 3]}, "W.grad"),
        ("ConvTranspose", {"X": [0, 1, 2**30], "W": [1, 2, 3]}, "W.grad"),
        ("MatMul", {"A": [HUGE, 0, 2], "B": [2, 2]}, "B.grad"),
        ("RNN", {"X": [HUGE, 0, 1], "W": [1, 1, 1], "R": [1, 1, 1]}, "R.grad"),
        ("LSTM", {"X": [HUGE, 0, 1], "W": [1, 4, 1], "R": [1, 4, 1]}, "R.grad"),
        ("GRU", {"X": [0, HUGE, 1], "W": [1, 3, 1], "R": [1, 3, 1]}, "W.grad"),
        ("LayerNorm", {"X": [HUGE, 0, 2], "Scale": [2]}, "Scale.grad"),
    ],
)
def test_a_gradient_over_nothing_is_zero(server, op, shapes, output):
    assert set(run(server, op, shapes, output)) == {0}


@pytest.mark.parametrize("algorithm", ["auto", "direct"])
def test_a_convolution_of_no_channels_is_zero(server, algorithm):
    shape = [1, 0, WIDE, WIDE]
    assert run(server, "Conv", {"X": shape, "W": shape}, "Y", algorithm=algorithm) == [0]
