"""What the tests of several devices share."""

import numpy as np
from loops import arrays, tensor
from service import DEVICES, Server

BOTH = [0, 1]
ALL = [2, 0, 1]


def serve_three(tmp_path_factory):
    """A server on TEST_DEVICES three times over, as a fixture for a file's tests."""
    shared = Server(tmp_path_factory.mktemp("several"), devices=",".join([DEVICES] * 3))
    yield shared
    shared.stop()


def on(devices, request):
    """The request for those devices, with its arrays as tensors."""
    inputs = {
        name: tensor(value) if isinstance(value, np.ndarray | np.generic) else value
        for name, value in request["inputs"].items()
    }
    parameters = request.get("parameters", {}) | {"devices": devices}
    return request | {"inputs": inputs, "parameters": parameters}


def assert_same(got, want, tolerance):
    assert got.keys() == want.keys()
    for name, array in want.items():
        assert got[name].shape == array.shape, name
        if array.dtype.kind == "f":
            np.testing.assert_allclose(got[name], array, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], array, err_msg=name)


def split_like_one(server, request, path="/v1/run", devices=BOTH, tolerance=1e-9):
    """Requires the answer of one device from all of `devices`. Returns it, and the report."""
    alone = server.post(path, on([0], request)).ok()
    split = server.post(path, on(devices, request)).ok()
    assert_same(arrays(split), arrays(alone), tolerance)
    assert split["report"]["devices"] == devices
    return arrays(split), split["report"]
