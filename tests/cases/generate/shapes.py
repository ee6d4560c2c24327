"""Writes shapes.jsonl: views and the ops that move data, with NumPy's answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import Json, error_case, op_case, write

X = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
EMPTY = np.zeros((0, 3), np.float32)
ONES = X.reshape(1, 3, 1, 4)
MOST = 2**63 - 1

# A name, the op, its inputs, its attributes, and what it gives.
RESULTS: list[tuple[str, str, list[Any], Json, Any]] = [
    ("0 keeps a size", "Reshape", [X, [0, -1]], {}, X.reshape(2, 6)),
    ("allowzero", "Reshape", [EMPTY, [3, 0]], {"allowzero": True}, EMPTY.reshape(3, 0)),
    ("-1 of nothing", "Reshape", [EMPTY, [-1, 5]], {}, EMPTY.reshape(-1, 5)),
    ("to rank 0", "Reshape", [[[7]], []], {}, np.array(7, np.float32)),
    ("by default", "Flatten", [X], {}, X.reshape(2, 6)),
    ("at axis 0", "Flatten", [X], {"axis": 0}, X.reshape(1, 12)),
    ("at the last axis", "Flatten", [X], {"axis": -1}, X.reshape(6, 2)),
    ("past the last axis", "Flatten", [X], {"axis": 3}, X.reshape(12, 1)),
    ("every axis of size 1", "Squeeze", [ONES], {}, ONES.squeeze()),
    ("one axis", "Squeeze", [ONES], {"dim": -2}, ONES.squeeze(-2)),
    ("axes out of order", "Unsqueeze", [X, [-1, 1]], {}, np.expand_dims(X, (-1, 1))),
    ("by default", "Transpose", [X], {}, X.T),
    ("of BOOL", "permute", [X > 4], {"dims": [1, 2, 0]}, (X > 4).transpose(1, 2, 0)),
    ("of axes of size 1", "Transpose", [ONES], {"perm": [2, 1, 3, 0]}, ONES.transpose(2, 1, 3, 0)),
    ("both ways", "Expand", [X[0, :, :1], [2, 1, 2]], {}, X[0, :, :1] * np.ones((2, 1, 2), "f")),
    ("to nothing", "Expand", [X[0, :1], [0, 1]], {}, np.broadcast_to(X[0, :1], (0, 2))),
    ("by default", "Slice", [X, [1, -2], [MOST, 9]], {}, X[1:, -2:]),
    ("backward", "Slice", [X, [MOST], [-MOST - 1], [-2], [-2]], {}, X[:, ::-2]),
    ("by huge steps", "Slice", [X, [0, 2], [2, 0], [0, 1], [MOST, -MOST - 1]], {}, X[:1, 2:]),
    ("of nothing", "Slice", [X, [2], [1], [1]], {}, X[:, 2:1]),
    ("an empty axis backward", "Slice", [EMPTY, [-1], [-9], [0], [-1]], {}, EMPTY[::-1]),
    ("with an empty part", "cat", [X, X[:, :0], X[:, :1]], {"dim": -2}, np.hstack([X, X[:, :1]])),
    ("a matrix of indices", "Gather", [X, [[-1], [0]]], {"axis": 1}, X.take([[-1], [0]], 1)),
    ("one index", "Gather", [X, 1], {}, X[1]),
    ("no indices", "Gather", [EMPTY, []], {}, EMPTY),
]

# The same, with the words of the error.
ERRORS: list[tuple[str, str, list[Any], Json, list[str]]] = [
    ("another count", "Reshape", [X, [5, 2]], {}, ["[2, 3, 2]", "12", "10"]),
    ("a -1 that does not divide", "Reshape", [X, [5, -1]], {}, ["12", "multiple of 5"]),
    ("two of -1", "Reshape", [X, [-1, -1]], {}, ["-1", "one"]),
    ("-1 beside 0", "Reshape", [EMPTY, [0, -1]], {}, ["-1", "empty"]),
    ("0 past the rank", "Reshape", [X, [12, 1, 1, 0]], {}, ["axis 3", "allowzero"]),
    ("a count that overflows", "Reshape", [EMPTY, [2**32, 2**32]], {}, ["elements"]),
    ("an axis out of range", "Flatten", [X], {"axis": 4}, ["4", "-3 to 3"]),
    ("an axis that is not 1", "Squeeze", [X, [1]], {}, ["axis 1", "size 3"]),
    ("an axis twice", "Unsqueeze", [X, [0, -5]], {}, ["axis 0", "twice"]),
    ("too many axes", "Unsqueeze", [X, list(range(14))], {}, ["17", "16"]),
    ("a short perm", "Transpose", [X], {"perm": [1, 0]}, ["perm", "[2, 3, 2]"]),
    ("an axis twice", "Transpose", [X], {"perm": [1, 1, 0]}, ["axis 1", "twice"]),
    ("sizes that differ", "Expand", [X, [4]], {}, ["[2, 3, 2]", "[4]"]),
    ("a negative size", "Expand", [X, [-1, 3, 2]], {}, ["-1"]),
    ("a step of 0", "Slice", [X, [0], [1], [0], [0]], {}, ["steps", "0"]),
    ("lists that differ", "Slice", [X, [0], [1, 1]], {}, ["ends", "starts"]),
    ("shapes that differ", "Concat", [X, X[:, :1]], {"axis": 0}, ["[2, 1, 2]", "[2, 3, 2]"]),
    ("ranks that differ", "Concat", [X, X[0]], {"axis": 2}, ["[3, 2]", "[2, 3, 2]"]),
    ("an index out of range", "Gather", [X, [0, -3]], {}, ["index -3", "-2 to 1"]),
    ("from an empty axis", "Gather", [EMPTY, [0]], {}, ["index 0", "empty"]),
]


def split_cases() -> Iterator[Json]:
    two = {"outputs": ["head", "tail"]}
    parts = np.split(X, [1], 1)
    yield op_case("Split: by sizes", "Split", [X, [1, 2]], parts, {"axis": 1}, None, **two)
    parts = np.split(X, [2], 1)
    evenly = {"axis": 1, "num_outputs": 2}
    yield op_case("Split: the last part is smaller", "Split", [X], parts, evenly, None, **two)
    yield error_case("Split: too little", "Split", [X, [1, 0]], ["add up to 1"], None, **two)
    yield error_case("Split: too much", "Split", [X, [1, MOST]], [str(MOST)], None, **two)
    yield error_case("Split: no sizes", "Split", [X], ["num_outputs"], None, **two)


def cases() -> Iterator[Json]:
    for name, op, inputs, attributes, want in RESULTS:
        yield op_case(f"{op}: {name}", op, inputs, [want], attributes, (0, 0))
    for name, op, inputs, attributes, mentions in ERRORS:
        yield error_case(f"{op} refuses {name}", op, inputs, mentions, attributes)
    yield from split_cases()


if __name__ == "__main__":
    write("shapes", cases())
