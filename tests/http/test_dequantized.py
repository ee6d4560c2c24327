"""Products and convolutions of dequantised tensors run in INT8 where that keeps their meaning."""

import numpy as np
import pytest

TOLERANCE = {"rtol": 1e-5, "atol": 1e-3}


class Operand:
    """Random bytes, with one scale or one for each entry along an axis."""

    def __init__(self, shape, dtype=np.int8, axis=None, zero_point=False):
        random, limits = np.random.default_rng(shape), np.iinfo(dtype)
        along = [size if index == axis else 1 for index, size in enumerate(shape)]
        self.axis = axis or 0
        self.codes = random.integers(limits.min, limits.max + 1, shape).astype(dtype)
        scale = random.uniform(0.01, 0.02, along).astype(np.float32)
        zero = random.integers(limits.min, limits.max + 1, along).astype(dtype) * dtype(zero_point)
        self.arrays = [self.codes, scale.ravel(), zero.ravel()][: 2 + zero_point]
        self.real = (self.codes.astype(float) - zero) * scale


def tensor(array):
    return {"dtype": array.dtype.name, "shape": array.shape, "data": array.ravel().tolist()}


def run(server, op, a, b, bias=None, attributes=None, **parameters):
    """The result, and whether INT8 computed it."""
    inputs, nodes = {}, []
    for name, operand in (("a", a), ("b", b)):
        own = {f"{name}{index}": tensor(array) for index, array in enumerate(operand.arrays)}
        inputs |= own
        node = {"op": "DequantizeLinear", "inputs": list(own), "outputs": [name]}
        nodes.append(node | {"attributes": {"axis": operand.axis}})
    operands = ["a", "b"]
    if bias is not None:
        inputs["bias"] = bias
        operands.append("bias")
    nodes.append({"op": op, "inputs": operands, "outputs": ["y"], "attributes": attributes or {}})
    body = {"inputs": inputs, "nodes": nodes, "parameters": parameters}
    reply = server.post("/v1/run", body).ok()
    (y,) = reply["outputs"]
    return np.reshape(y["data"], y["shape"]), "int8" in reply["report"]["precision"]["compute"]


@pytest.mark.parametrize(
    ("a", "b", "rewritten"),
    [
        (Operand((2, 3, 16)), Operand((16, 5)), True),
        (Operand((3, 16), np.uint8, zero_point=True), Operand((2, 16, 5), axis=2), True),
        (Operand((3, 16)), Operand((16, 5), np.uint8, 1, zero_point=True), True),
        (Operand((3, 16)), Operand((16, 16), axis=0), False),
        (Operand((3, 16), axis=1), Operand((16, 5)), False),
        (Operand((3, 16), np.int16), Operand((16, 5)), False),
    ],
)
def test_matmul(server, a, b, rewritten):
    y, in_int8 = run(server, "MatMul", a, b)
    np.testing.assert_allclose(y, a.real @ b.real, **TOLERANCE)
    assert in_int8 == rewritten


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("Linear", {}), ("Gemm", {"transB": 1}), ("Gemm", {"transB": 1, "alpha": 2})],
)
def test_layers(server, op, attributes):
    a, b = Operand((3, 16), np.uint8, zero_point=True), Operand((2, 16), axis=0)
    y, in_int8 = run(server, op, a, b, [1, -2], attributes, strict=True)
    alpha = attributes.get("alpha", 1)
    np.testing.assert_allclose(y, alpha * a.real @ b.real.T + [1, -2], **TOLERANCE)
    assert in_int8 == (alpha == 1)


@pytest.mark.parametrize(("axis", "zero_point"), [(None, False), (0, False), (0, True)])
def test_conv(server, axis, zero_point):
    x, w = Operand((2, 3, 4, 5), zero_point=zero_point), Operand((2, 3, 3, 3), axis=axis)
    y, in_int8 = run(server, "Conv", x, w, [1, -2], {"pads": 1})
    padded = np.pad(x.real, [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    wanted = np.einsum("nchwij,fcij->nfhw", patches, w.real) + np.reshape([1, -2], (2, 1, 1))
    np.testing.assert_allclose(y, wanted, **TOLERANCE)
    assert in_int8 != zero_point


@pytest.mark.parametrize("parameters", [{"fusion": False}, {"precision": "fp16"}])
def test_parameters_keep_the_floats(server, parameters):
    _, in_int8 = run(server, "MatMul", Operand((3, 16)), Operand((16, 5)), **parameters)
    assert not in_int8
