"""Stores ONNX models and runs them with binary tensors."""

import json

import numpy as np
import pytest
from binary import raw_outputs
from service import HEADER_LENGTH

onnx = pytest.importorskip("onnx")

DATATYPES = {
    "FLOAT": "FP32",
    "DOUBLE": "FP64",
    "FLOAT16": "FP16",
    "BFLOAT16": "BF16",
    "FLOAT8E4M3FN": "FP8E4M3",
    "FLOAT8E5M2": "FP8E5M2",
}
SAME_NAMES = ["BOOL", "COMPLEX64", "COMPLEX128"]
SAME_NAMES += [f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)]
DATATYPES |= {name: name for name in SAME_NAMES}
# The interface's names, by ONNX's codes and by NumPy's types.
BY_CODE = {getattr(onnx.TensorProto, name): datatype for name, datatype in DATATYPES.items()}
NUMPY = {name: onnx.helper.tensor_dtype_to_np_dtype(code) for code, name in BY_CODE.items()}
BY_NUMPY = {dtype: name for name, dtype in NUMPY.items()}


def run_model(client, name, inputs):
    """Sends an array for each input's name. Returns the Response."""
    described = {
        port: {
            "datatype": BY_NUMPY[array.dtype],
            "shape": array.shape,
            "parameters": {"binary_data_size": array.nbytes},
        }
        for port, array in inputs.items()
    }
    head = json.dumps({"inputs": described, "parameters": {"binary_data_output": True}}).encode()
    body = b"".join([head, *(array.tobytes() for array in inputs.values())])
    return client.post(f"/v1/models/{name}/run", body, {HEADER_LENGTH: str(len(head))})


def output_arrays(response):
    return {
        name: np.frombuffer(raw.data, NUMPY[raw.datatype]).reshape(raw.shape)
        for name, raw in raw_outputs(response).items()
    }
