"""Runs the cases in tests/cases/*.jsonl.

A line is {"name", "steps"}. A step has `request` ("POST /v1/run"), a body as `json`, `text` or
`base64`, `headers`, and `expect`, which may hold:

    status        200 when absent
    mentions      words that the error has
    outputs       the reply's tensors, in order; only the keys given are compared
    tensor        the same for a reply that is one tensor
    tolerance     [absolute, relative]
    up_to_phase   complex data may differ by a global phase
    report        fields that the report must have
    algorithm     one that the report must name
"""

import base64
import json

import numpy as np
import pytest
from service import ROOT

# A reply prints the fewest digits that read back the same in the tensor's own type.
NARROW_TYPES = {"FP16": np.float16, "FP32": np.float32, "COMPLEX64": np.float32}


def all_cases():
    for path in sorted((ROOT / "tests/cases").glob("*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            for case in map(json.loads, lines):
                yield pytest.param(case["steps"], id=f"{path.stem}: {case['name']}")


def body_of(step):
    if "json" in step:
        return json.dumps(step["json"])
    if "base64" in step:
        return base64.b64decode(step["base64"])
    return step.get("text")


def as_floats(data, datatype):
    narrow = NARROW_TYPES.get(datatype, np.float64)
    return np.array([float(number) for number in data]).astype(narrow).astype(np.float64)


def align_phase(got, want):
    overlap = np.vdot(got.view(complex), want.view(complex))
    return (got.view(complex) * np.exp(1j * np.angle(overlap))).view(float)


def check_tensor(got, want, expect):
    for key in want.keys() & {"name", "datatype", "shape"}:
        assert got[key] == want[key], key
    if "data" not in want:
        return
    datatype = got["datatype"]
    if not datatype.startswith(("FP", "BF", "COMPLEX")):
        assert got["data"] == want["data"]
        return
    assert len(got["data"]) == len(want["data"])
    actual, desired = as_floats(got["data"], datatype), as_floats(want["data"], datatype)
    if expect.get("up_to_phase"):
        actual = align_phase(actual, desired)
    absolute, relative = expect.get("tolerance", (1e-5, 1e-4))
    np.testing.assert_allclose(actual, desired, rtol=relative, atol=absolute, equal_nan=True)


def check_report(report, expect):
    assert report.keys() >= {"device", "precision", "algorithms"}
    assert report["timing_us"].keys() >= {"queue", "compute", "total"}
    for key, want in expect.get("report", {}).items():
        assert report.get(key) == want, key
    if "algorithm" in expect:
        assert expect["algorithm"] in [entry.get("algorithm") for entry in report["algorithms"]]


def send_step(server, step):
    method, path = step["request"].split(" ", 1)
    return server.request(method, path, body_of(step), step.get("headers"))


def check_step(response, step):
    expect = step.get("expect", {})
    status = expect.get("status", 200)
    if status >= 400:
        response.error(status, *expect.get("mentions", []))
        return
    assert response.status == status, response.body[:1000]
    reply = response.json()
    if "tensor" in expect:
        check_tensor(reply, expect["tensor"], expect)
    if "outputs" in expect:
        for got, want in zip(reply["outputs"], expect["outputs"], strict=True):
            check_tensor(got, want, expect)
        if " /v1/" in step["request"]:
            check_report(reply["report"], expect)


@pytest.mark.parametrize("steps", list(all_cases()))
def test_case(server, steps):
    for step in steps:
        check_step(send_step(server, step), step)
