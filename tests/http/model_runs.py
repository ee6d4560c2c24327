"""Stores ONNX files as models, runs them on arrays, and reads what the report says of the steps."""

import json
from dataclasses import dataclass

import numpy as np
from binary import raw_outputs
from service import HEADER_LENGTH

DATATYPES = {"float32": "FP32", "float16": "FP16", "int64": "INT64", "bool": "BOOL"}
DATATYPES |= {"int8": "INT8", "uint8": "UINT8"}
DTYPES = {datatype: dtype for dtype, datatype in DATATYPES.items()}


@dataclass
class Run:
    outputs: list
    report: dict

    @property
    def steps(self):
        """The ops of each step."""
        return [step["ops"] for step in self.report["steps"]]

    @property
    def algorithms(self):
        return [step["algorithm"] for step in self.report["steps"]]

    def count(self, *ops):
        """How many steps do work of all these ops."""
        return sum(set(ops) <= set(step) for step in self.steps)


def put_model(client, name, data):
    response = client.put(f"/v1/models/{name}", data)
    assert response.status in (200, 201), response.body[:1000]


def post_arrays(client, path, arrays, **fields):
    inputs = {
        key: {
            "datatype": DATATYPES[array.dtype.name],
            "shape": list(array.shape),
            "parameters": {"binary_data_size": array.nbytes},
        }
        for key, array in arrays.items()
    }
    head = json.dumps({"inputs": inputs} | fields).encode()
    body = b"".join([head, *(array.tobytes() for array in arrays.values())])
    return client.post(path, body, {HEADER_LENGTH: str(len(head))})


def run_model(client, name, arrays, **parameters):
    parameters = {"binary_data_output": True, "report": "steps", "autotune": "off"} | parameters
    response = post_arrays(client, f"/v1/models/{name}/run", arrays, parameters=parameters)
    outputs = [
        np.frombuffer(raw.data, DTYPES[raw.datatype]).reshape(raw.shape)
        for raw in raw_outputs(response).values()
    ]
    return Run(outputs, response.json()["report"])


def assert_near(actual, expected, tolerance):
    """By the norm, since a network's small outputs carry the errors of its large ones."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(np.isnan(actual), np.isnan(expected))
    actual, expected = (np.nan_to_num(each.astype(np.float64)) for each in (actual, expected))
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
