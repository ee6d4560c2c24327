"""Quantised convolutions, which run whole in one step, against their formula in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_runs import put_model, run_model
from onnx_models import onnx
from service import DEVICES

ACTIVATIONS = {
    "Identity": lambda y: y,
    "Relu": lambda y: np.maximum(y, 0),
    "Silu": lambda y: y / (1 + np.exp(-y)),
}


def convolve(x, w, strides, dilations, pads):
    padded = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    extents = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    patches = np.lib.stride_tricks.sliding_window_view(padded, extents, (2, 3))
    patches = patches[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    return np.einsum("nchwij,fcij->nfhw", patches, w, optimize=True)


def describe(name, array):
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, code, array.shape)


class Layer:
    """A random layer as an ONNX file, and what it should give."""

    def __init__(self, seed, large=False):
        self.large = large
        self.random = np.random.default_rng(seed)
        self.weights, self.nodes, self.arrays = {}, [], {}
        y = self.add_conv()
        y = self.add_residual(y)
        activation = self.pick(*ACTIVATIONS)
        if activation == "Silu":
            self.add_node("Sigmoid", "sum", "gate")
            self.add_node("Mul", "sum gate", "active")
        else:
            self.add_node(activation, "sum", "active")
        self.expected = self.add_rounding(ACTIVATIONS[activation](y))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def add_node(self, op, inputs, output, **attributes):
        self.nodes.append(onnx.helper.make_node(op, inputs.split(), [output], **attributes))

    def add_tensor(self, name, array, given=False):
        (self.arrays if given else self.weights)[name] = array

    def draw_bytes(self, dtype, shape=()):
        limits = np.iinfo(dtype)
        return np.array(self.random.integers(limits.min, limits.max + 1, shape), dtype)

    def add_coding(self, name):
        scale = np.float32(self.random.uniform(0.01, 0.02))
        zero = self.draw_bytes(self.pick(np.int8, np.uint8))
        zero *= self.pick(True, False, False)
        self.add_tensor(f"{name}_scale", np.array(scale))
        self.add_tensor(f"{name}_zero", zero)
        return float(scale), zero

    def add_bytes(self, name, shape):
        scale, zero = self.add_coding(name)
        codes = self.draw_bytes(zero.dtype, shape)
        self.add_tensor(f"{name}_bytes", codes, given=True)
        self.add_node("DequantizeLinear", f"{name}_bytes {name}_scale {name}_zero", name)
        return (codes.astype(float) - zero) * scale

    def add_conv(self):
        channels, filters = self.pick(3, 10, 16, 20, 80), self.pick(5, 16, 48, 144)
        images = self.pick(1, 3)
        if self.large:
            channels, filters = self.pick(3, 32, 64, 96, 256), self.pick(64, 128, 192)
            images = self.pick(4500, 9000) // max(channels, 16)
        x = self.add_bytes("x", (images, channels, self.pick(7, 12), self.pick(9, 17)))
        w = self.draw_bytes(np.int8, (filters, channels, self.pick(1, 3), self.pick(1, 2, 3)))
        scales = self.random.uniform(0.005, 0.01, filters).astype(np.float32) / w[0].size ** 0.5
        bias = self.random.normal(size=filters).astype(np.float32)
        for name, array in [("w_bytes", w), ("w_scales", scales), ("bias", bias)]:
            self.add_tensor(name, array)
        self.add_node("DequantizeLinear", "w_bytes w_scales", "w", axis=0)
        geometry = {
            "strides": [self.pick(1, 2), self.pick(1, 2)],
            "dilations": [self.pick(1, 2), self.pick(1, 2)],
            "pads": self.random.integers(3, size=4).tolist(),
        }
        self.add_node("Conv", "x w bias", "conv", **geometry)
        return (
            convolve(x, w.astype(float), **geometry) * scales[:, None, None] + bias[:, None, None]
        )

    def add_residual(self, y):
        kind = self.pick("none", "bytes", "floats")
        if kind == "none":
            self.add_node("Identity", "conv", "sum")
            return y
        if kind == "bytes":
            residual = self.add_bytes("residual", y.shape)
        else:
            residual = self.random.normal(size=y.shape).astype(np.float32)
            self.add_tensor("residual", residual, given=True)
        self.add_node("Add", self.pick("conv residual", "residual conv"), "sum")
        return y + residual

    def add_rounding(self, y):
        kind = self.pick("none", "bytes", "pooled")
        if kind == "none":
            return y.astype(np.float32)
        if kind == "pooled":
            self.add_node("MaxPool", "active", "pooled", kernel_shape=[2, 2])
            y = np.lib.stride_tricks.sliding_window_view(y, (2, 2), (2, 3)).max((4, 5))
        scale, zero = self.add_coding("y")
        self.add_node("QuantizeLinear", f"{self.nodes[-1].output[0]} y_scale y_zero", "y")
        limits = np.iinfo(zero.dtype)
        return np.clip(np.round(y / scale) + zero, limits.min, limits.max).astype(zero.dtype)

    def store(self, client, name):
        inputs = [describe(*item) for item in self.arrays.items()]
        output = describe(self.nodes[-1].output[0], self.expected)
        weights = [onnx.numpy_helper.from_array(a, key) for key, a in self.weights.items()]
        graph = onnx.helper.make_graph(self.nodes, "layer", inputs, [output], weights)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])
        put_model(client, name, model.SerializeToString())

    def check(self, client, name, **parameters):
        run = run_model(client, name, self.arrays, strict=True, **parameters)
        [y] = run.outputs
        assert (y.dtype, y.shape) == (self.expected.dtype, self.expected.shape)
        if y.dtype == np.float32:
            np.testing.assert_allclose(y, self.expected, rtol=1e-5, atol=1e-5)
        else:  # a number within rounding of a half may go either way
            difference = abs(y.astype(int) - self.expected)
            assert difference.max() <= 1
            assert difference.sum() <= 1 + y.size // 2000
        return run


@pytest.mark.parametrize("seed", range(40))
def test_a_layer_is_one_integer_step(server, seed):
    layer = Layer(seed)
    layer.store(server, "bytes")
    run = layer.check(server, "bytes", autotune="now" if seed % 2 else "off")
    [step] = [step for step in run.report["steps"] if "gemm" in step["algorithm"]]
    assert step["precision"] == "int8"
    written = {node.op_type for node in layer.nodes}
    assert written - {"Identity", "MaxPool", "DequantizeLinear"} <= set(step["ops"]), run.steps


@pytest.mark.skipif(not DEVICES.startswith("cuda"), reason="Hopper has a kernel for large layers")
@pytest.mark.parametrize("seed", range(24))
def test_large_layers(server, seed):
    layer = Layer(seed, large=True)
    layer.store(server, "bytes")
    for autotune in ("off", "now"):
        layer.check(server, "bytes", autotune=autotune)


def test_layers_batch(server):
    layer = Layer(1)
    layer.store(server, "bytes")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: layer.check(server, "bytes"), range(48)))
