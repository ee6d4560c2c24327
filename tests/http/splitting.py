"""What the tests of several devices share."""

import numpy as np
from loops import arrays, node, tensor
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


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


MOMENTUM = {"alpha": 0.9, "beta": 1, "norm_coefficient": 0, "mode": "standard"}


def training(name, count, batch=5):
    return {
        "inputs": {
            "x": {"from": f"@{name}/x", "batch": batch},
            "t": {"from": f"@{name}/t", "batch": batch},
            "w": {"from": f"@{name}/w", "update": "w2"},
            "v": tensor(np.zeros((5, 3))),
            "rate": 0.1,
            "loss.grad": 1,
        },
        "nodes": [
            node("Linear", "x w", "z"),
            node("cross_entropy", "z t", "loss"),
            node("Momentum", "rate repeat.index w w.grad v", "w2 v2", **MOMENTUM),
        ],
        "outputs": ["loss"],
        "repeat": {"count": count, "feed": {"v": "v2"}},
    }


def put_problem(server, name, seed=0):
    random = np.random.default_rng(seed)
    problem = random.normal(size=(13, 3)), random.integers(0, 5, 13), random.normal(size=(5, 3))
    for key, array in zip("xtw", problem, strict=True):
        server.put_array(f"{name}/{key}", array)
    return problem


def train_in_numpy(x, t, w, count):
    losses, velocity = [], 0
    for step in range(count):
        rows = np.arange(5 * step, 5 * step + 5) % len(x)
        chances = softmax(x[rows] @ w.T)
        losses.append(-np.log(chances[range(5), t[rows]]).mean())
        velocity = 0.9 * velocity + (chances - np.eye(5)[t[rows]]).T @ x[rows] / 5
        w = w - 0.1 * velocity
    return losses, w


def blobs(rows, seed=0):
    """Sorted, so that each device sees clusters that the others do not."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(4, 3)) * 3 + 1000
    return centres[np.sort(random.integers(0, 4, rows))] + random.normal(size=(rows, 3))
