"""Whatever the request, splitting it gives the answer of one device or is refused.

TEST_SPLIT_GRAPHS is how many random graphs run, and of the cases one in TEST_SPLIT_STRIDE does.
"""

import json
import os
from contextlib import contextmanager

import numpy as np
import pytest
from loops import arrays, node
from service import ROOT
from splitting import ALL, BOTH, assert_same, on, serve_three
from test_cases import check_tensor

several = pytest.fixture(serve_three, scope="module", name="several")

GRAPHS = int(os.environ.get("TEST_SPLIT_GRAPHS", "30"))
STRIDE = int(os.environ.get("TEST_SPLIT_STRIDE", "40"))
REFUSAL = "cannot be split over devices"


class RandomGraph:
    """A chain of nodes on any axes. Sizes often equal the count of rows, so that no size can tell
    an axis of rows from another."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.rows = self.pick([2, 3, 5])
        self.inputs, self.nodes = {}, []
        self.shape = [self.rows, *(self.size() for _ in range(self.pick([1, 2, 3])))]
        self.value = self.weights(self.shape)
        self.seen = [(self.value, self.shape)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for _ in range(self.random.integers(2, 7)):
            self.pick(steps)()

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def size(self):
        return self.pick([self.rows, self.rows, 1, 2, 4])

    def axis(self):
        return self.pick([*range(len(self.shape)), len(self.shape) - 1])

    def given(self, array):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        return name

    def weights(self, shape):
        return self.given(self.random.normal(size=shape))

    def resized(self, axis, size):
        return [size if i == axis else each for i, each in enumerate(self.shape)]

    def apply(self, op, more=(), shape=None, **attributes):
        result = f"v{len(self.nodes)}"
        self.nodes.append(node(op, " ".join([self.value, *more]), result, **attributes))
        self.value, self.shape = result, shape or self.shape
        self.seen.append((self.value, self.shape))

    def add_unary(self):
        self.apply(self.pick(["Tanh", "Gelu", "Sin"]))

    def add_broadcast(self):
        shape = [self.pick([each, 1]) for each in self.shape[self.axis() :]]
        self.apply(self.pick(["Add", "Mul"]), [self.weights(shape)])

    def add_residual(self):
        self.apply("Mul", [self.pick([name for name, shape in self.seen if shape == self.shape])])

    def add_linear(self):
        size = self.size()
        more = [self.weights([size, self.shape[-1]]), self.weights([size])]
        self.apply("Linear", more, [*self.shape[:-1], size])

    def add_product(self):
        if len(self.shape) > 1:
            stack = [self.pick([each, 1]) for each in self.shape[:-2]]
            self.apply("MatMul", [self.weights([*stack, self.shape[-1], 2])], [*self.shape[:-1], 2])

    def add_normalisation(self):
        self.apply(
            self.pick(["Softmax", "LayerNormalization", "LpNormalization"]), axis=self.axis()
        )

    def add_reduction(self):
        axis, op = self.axis(), self.pick(["Sum", "Mean", "L2", "LogSumExp"])
        self.apply(f"Reduce{op}", [self.given([axis])], self.resized(axis, 1))

    def add_transpose(self):
        order = self.random.permutation(len(self.shape)).tolist()
        self.apply("Transpose", [], [self.shape[axis] for axis in order], perm=order)

    def add_reshape(self):
        axis = self.axis()
        merged = [*self.shape[:axis], int(np.prod(self.shape[axis : axis + 2]))]
        shape = self.pick([merged + self.shape[axis + 2 :], self.shape[::-1]])
        self.apply("Reshape", [self.given(shape)], shape)

    def add_concat(self):
        axis = self.axis()
        more = [self.weights(self.resized(axis, 2))]
        self.apply("Concat", more, self.resized(axis, self.shape[axis] + 2), axis=axis)

    def add_slice(self):
        axis, step = self.axis(), self.pick([1, -1, 2])
        more = [self.given([each]) for each in (min(step, 0), 99 * step, axis, step)]
        self.apply("Slice", more, self.resized(axis, len(range(self.shape[axis])[::step])))

    def add_gather(self):
        axis = self.axis()
        indices = self.given(self.random.integers(0, self.shape[axis], self.rows))
        self.apply("Gather", [indices], self.resized(axis, self.rows), axis=axis)

    def add_cumulative_sum(self):
        self.apply("CumSum", [self.given(self.axis())])

    def add_dropout(self):
        self.apply("Dropout", [self.given(0.3), self.given(True)], seed=1)

    def request(self):
        self.add_unary()
        request = {"inputs": self.inputs, "nodes": self.nodes, "outputs": [self.value]}
        if self.pick([True, True, False]):
            request["outputs"] += [
                f"{name}.grad"
                for name, array in self.inputs.items()
                if array.dtype.kind == "f" and array.ndim > 0
            ]
            self.inputs[f"{self.value}.grad"] = self.random.normal(size=self.pick([self.shape, ()]))
        return request


@contextmanager
def naming(what):
    try:
        yield
    except AssertionError as error:
        raise AssertionError(what) from error


def test_random_graphs(several):
    split = 0
    for seed in range(GRAPHS):
        request = RandomGraph(seed).request()
        response = several.post("/v1/run", on([BOTH, ALL][seed % 2], request))
        if response.status != 200:
            assert response.error(400, REFUSAL)["field"].startswith("nodes["), seed
            continue
        alone = several.post("/v1/run", on([0], request)).ok()
        with naming(f"seed {seed}: {request['nodes']}"):
            assert_same(arrays(response.ok()), arrays(alone), 1e-7)
        split += "split" in response.ok()["report"]
    assert split >= GRAPHS // 3


def lone_requests():
    """The cases that are one request for an op or a graph, with results from PyTorch or NumPy."""
    for path in sorted((ROOT / "tests/cases").glob("*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            for case in map(json.loads, lines):
                [step, *others] = case["steps"]
                route = step["request"].removeprefix("POST ")
                is_run = route.startswith(("/v1/ops/", "/v1/run")) and "json" in step
                if is_run and not others and "outputs" in step["expect"]:
                    yield case["name"], route, step


def test_the_cases(several):
    split = 0
    for name, route, step in list(lone_requests())[::STRIDE]:
        request = step["json"]
        parameters = request.get("parameters", {}) | {"devices": BOTH}
        response = several.post(route, request | {"parameters": parameters})
        if response.status != 200:
            assert REFUSAL in response.json()["error"], name
            continue
        with naming(name):
            for got, want in zip(response.ok()["outputs"], step["expect"]["outputs"], strict=True):
                check_tensor(got, want, step["expect"])
        split += "split" in response.ok()["report"]
    assert split > 0
