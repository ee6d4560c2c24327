"""Runs the learning ops on NumPy arrays, which travel as raw bytes."""

import json

import numpy as np
from binary import raw_outputs
from service import DEVICES, HEADER_LENGTH

ON_GPU = DEVICES.startswith("cuda")
DATATYPES = {"FP16": np.float16, "FP32": np.float32, "FP64": np.float64, "BOOL": np.bool_}


def post_op(server, op, inputs, attributes=None, **rest):
    """`inputs` lists arrays, or names of stored tensors. Returns the Response."""
    described, data = [], []
    for value in inputs:
        if isinstance(value, str):
            described.append(value)
            continue
        data.append(value.tobytes())
        size = {"binary_data_size": value.nbytes}
        described.append({"datatype": value.dtype.name, "shape": value.shape, "parameters": size})
    document = {"inputs": described, "attributes": attributes or {}} | rest
    document["parameters"] = document.get("parameters", {}) | {"binary_data_output": True}
    head = json.dumps(document).encode()
    return server.post(f"/v1/ops/{op}", b"".join([head, *data]), {HEADER_LENGTH: str(len(head))})


def arrays_of(response):
    return {
        name: np.frombuffer(raw.data, DATATYPES.get(raw.datatype, raw.datatype.lower())).reshape(
            raw.shape
        )
        for name, raw in raw_outputs(response).items()
    }


def run_op(server, op, *inputs, **attributes):
    """The op's default outputs, by name."""
    return arrays_of(post_op(server, op, inputs, attributes))


def assert_close(actual, expected, tolerance):
    """Within `tolerance` of the largest expected number."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    largest = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=False)
