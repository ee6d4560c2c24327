"""With `deterministic`, a request gives the same bytes alone, under load and after a restart.

On a GPU the sizes are those at which libraries split sums, or add with atomics.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from binary import Raw, raw_outputs, run_raw
from service import DEVICES

DATATYPES = {np.float32: "FP32", np.float16: "FP16", np.int64: "INT64"}
RANDOM = np.random.default_rng(11)


def size(gpu, cpu):
    return gpu if DEVICES.startswith("cuda") else cpu


def to_raw(array):
    return Raw(DATATYPES[array.dtype.type], list(array.shape), array.tobytes())


@dataclass
class Work:
    node: dict
    inputs: dict
    outputs: list

    def run(self, server, **parameters):
        response = run_raw(server, self.inputs, [self.node], self.outputs, parameters)
        return raw_outputs(response)


def work(op, dtype, operands, y_shape, **attributes):
    """An operand is an array, or the shape of a random one. Asks for y and every gradient."""

    def random(shape):
        return (0.1 * RANDOM.standard_normal(shape, np.float32)).astype(dtype)

    arrays = {
        f"x{i}": operand if isinstance(operand, np.ndarray) else random(operand)
        for i, operand in enumerate(operands)
    }
    node = {"op": op, "inputs": list(arrays), "outputs": ["y"], "attributes": attributes}
    gradients = [f"{name}.grad" for name, array in arrays.items() if array.dtype == dtype]
    inputs = {name: to_raw(array) for name, array in (arrays | {"y.grad": random(y_shape)}).items()}
    return Work(node, inputs, ["y", *gradients])


def make_works():
    channels, side, batch = size(32, 4), size(40, 8), size(16, 2)
    first, last = (batch, channels, side, side), (batch, side, side, channels)
    filters, vector = (channels, channels, 3, 3), (channels,)
    queries, keys = (2, 4, size(1024, 24), 64), (2, 2, size(1024, 24), 64)
    steps, hidden, rows = size(48, 4), size(256, 8), size(8192, 64)
    weights = [(1, 4 * hidden, hidden)] * 2 + [(1, 8 * hidden)]
    return {
        "conv_fp32": work("Conv", np.float32, [first, filters, vector], first, pads=1),
        "conv_fp16": work("Conv", np.float16, [last, filters], last, pads=1, channels_last=1),
        "conv_transpose": work("ConvTranspose", np.float32, [first, filters], first, pads=1),
        "attention_fp16": work(
            "Attention", np.float16, [queries, keys, keys], queries, is_causal=1
        ),
        "attention_fp32": work("Attention", np.float32, [queries, keys, keys], queries),
        "lstm": work(
            "LSTM",
            np.float16,
            [(steps, 8, hidden), *weights],
            (steps, 1, 8, hidden),
            hidden_size=hidden,
        ),
        "layer_norm": work(
            "LayerNormalization", np.float32, [(rows, 64), (64,), (64,)], (rows, 64)
        ),
        "batch_norm": work(
            "BatchNormalization",
            np.float32,
            [last, vector, vector, vector, np.ones(vector, np.float32)],
            last,
            training_mode=1,
            channels_last=1,
        ),
        "group_norm": work(
            "GroupNormalization", np.float32, [first, vector, vector], first, num_groups=2
        ),
        "max_pool": work("MaxPool", np.float32, [first], first, kernel_shape=[3, 3], pads=1),
        "gather": work("Gather", np.float32, [(7, 64), RANDOM.integers(0, 7, rows)], (rows, 64)),
        "long_product": work("MatMul", np.float32, [(32, 4 * rows), (4 * rows, 32)], (32, 32)),
        "tall_product": work("Linear", np.float32, [(rows, 64), (48, 64), (48,)], (rows, 48)),
    }


WORKS = make_works()


def run_all(server, requests):
    """Runs (name, parameters) pairs at once. Each gives its outputs, or its error."""

    def run(request):
        try:
            return WORKS[request[0]].run(server, **request[1])
        except AssertionError as error:
            return error

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(run, requests))


def gather_answers(start_server):
    """For each work, the circumstance and the outputs of each of its deterministic runs."""
    found = {name: [] for name in WORKS}
    exact = [(name, {"deterministic": True}) for name in WORKS]
    tuned = [(name, {"autotune": "now"}) for name in WORKS]

    def record(circumstance, server, requests):
        for (name, parameters), outputs in zip(requests, run_all(server, requests), strict=True):
            if "deterministic" in parameters:
                found[name].append((circumstance, outputs))

    def restart(server, keep_caches):
        server.stop()
        if not keep_caches:
            shutil.rmtree(server.data_dir / "cache")
        return start_server(devices=DEVICES, data_dir=server.data_dir)

    server = start_server(devices=DEVICES)
    record("while planning", server, exact)
    for request in exact:
        record("alone", server, [request])
    # The other requests also leave tunings in the cache, which these must not heed.
    load = [request for pair in zip(exact, tuned, strict=True) for request in pair * 2]
    record("under load", server, load * 2)
    server = restart(server, keep_caches=True)
    record("after a restart", server, exact)
    server = restart(server, keep_caches=False)
    record("after a restart without the caches", server, exact[::-1])
    return found


def faults_of(runs):
    if errors := {f"failed: {error}" for _, error in runs if isinstance(error, AssertionError)}:
        return errors
    alone = dict(runs)["alone"]
    faults = {
        f"{key} differs {when}"
        for when, outputs in runs
        for key in alone
        if outputs[key] != alone[key]
    }
    y = np.frombuffer(alone["y"].data, alone["y"].datatype.replace("FP", "float"))
    return faults if np.isfinite(y).all() and y.any() else faults | {"y is zero, or not finite"}


def test_the_same_bytes_every_time(start_server):
    answers = gather_answers(start_server)
    lines = [f"{name}: {fault}" for name in WORKS for fault in sorted(faults_of(answers[name]))]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)
