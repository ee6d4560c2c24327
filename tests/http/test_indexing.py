"""Sorts, scans and scatters against NumPy, on tensors that span many blocks of a GPU."""

import numpy as np
import pytest
from binary import Raw, raw_outputs, run_raw


def run(server, op, arrays, outputs=("y",), **attributes):
    """Returns each output's bytes."""
    inputs = {
        f"x{i}": Raw(array.dtype.name, list(array.shape), array.tobytes())
        for i, array in enumerate(arrays)
    }
    node = {"op": op, "inputs": list(inputs), "outputs": outputs, "attributes": attributes}
    got = raw_outputs(run_raw(server, inputs, [node], outputs, {}))
    return [got[name].data for name in outputs]


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize(("shape", "largest"), [((1, 50257), True), ((301, 70), False)])
def test_top_k_is_a_stable_sort(server, dtype, shape, largest):
    generator = np.random.default_rng(0)
    x = generator.integers(-(2**40), 2**40, 500)[generator.integers(500, size=shape)]
    x = (x / 2**30 if "float" in dtype else x).astype(dtype)
    order = np.argsort(-x.astype(float) if largest else x, kind="stable")[:, :60]
    got = run(server, "TopK", [x, np.array([60])], ["values", "indices"], largest=largest)
    assert got == [np.take_along_axis(x, order, 1).tobytes(), order.tobytes()]


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("shape", [(1, 70001, 1), (300, 17, 3), (2, 40, 1025)])
@pytest.mark.parametrize("turned", [False, True])
def test_running_sums(server, dtype, shape, turned):
    x = np.random.default_rng(1).integers(-9, 10, shape).astype(dtype)
    sums = x.cumsum(1, dtype)
    wanted = sums[:, -1:] - sums if turned else sums
    (got,) = run(server, "CumSum", [x, np.array(1)], exclusive=turned, reverse=turned)
    np.testing.assert_array_equal(np.frombuffer(got, dtype), wanted.ravel())


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_that_collide(server, dtype, reduction):
    generator = np.random.default_rng(2)
    data = generator.integers(1, 9, (90, 3)).astype(dtype)
    rows = generator.integers(-60, 20, (600, 1))
    updates = generator.choice([-2, -1, 1, 2, 3], (600, 3)).astype(dtype)
    combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    wanted = data.copy()
    for (row,), update in zip(rows, updates, strict=True):
        wanted[row] = update if reduction == "none" else combine[reduction](wanted[row], update)
    (got,) = run(server, "ScatterND", [data, rows, updates], reduction=reduction)
    np.testing.assert_array_equal(np.frombuffer(got, dtype), wanted.ravel())
