"""Runs graphs by the binary extension, for tests whose tensors are too large for JSON."""

import json
from dataclasses import dataclass

from service import HEADER_LENGTH


@dataclass
class Raw:
    datatype: str
    shape: list
    data: bytes


def run_raw(client, inputs, nodes, outputs, parameters):
    """`inputs` holds a Raw, or a short form, for each name. Returns the Response."""
    described = dict(inputs)
    raws = {name: raw for name, raw in inputs.items() if isinstance(raw, Raw)}
    for name, raw in raws.items():
        size = {"binary_data_size": len(raw.data)}
        described[name] = {"datatype": raw.datatype, "shape": raw.shape, "parameters": size}
    parameters = parameters | {"binary_data_output": True}
    document = {"inputs": described, "nodes": nodes, "outputs": outputs, "parameters": parameters}
    head = json.dumps(document).encode()
    body = b"".join([head, *(raw.data for raw in raws.values())])
    return client.post("/v1/run", body, {HEADER_LENGTH: str(len(head))})


def raw_outputs(response):
    """The Raw of each output, by name."""
    outputs, data, offset = {}, response.binary, 0
    for output in response.ok()["outputs"]:
        end = offset + output["parameters"]["binary_data_size"]
        outputs[output["name"]] = Raw(output["datatype"], output["shape"], data[offset:end])
        offset = end
    return outputs
