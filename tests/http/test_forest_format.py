"""ForestPredict on forests that no fit of this build made: old, converted and damaged ones."""

import numpy as np
import pytest
from forests import LEAF, Parts, converted, fit_forest, predict, seal
from learning import assert_close, post_op

# Two trees on two features, for the INT64 labels -3 and 8. It must stay readable as it is.
VERSION_1 = """
5450464f52455354 0100000007000000 200d7c32e5a63892 0200000002000000 0200000002000000
0600000006000000 1000000000000000 0000000000000000 000000000000e03f 0000008002000000
0000000001000000 ffffffff03000000 000000000000f03f 0100000002000000 0100000002000000
ffffffff04000000 0300000001000000 ffffffff02000000 0000000002000000 ffffffff02000000
0000000003000000 0000000003000000 0100000001000000 0100000002000000 0000000001000000
0100000001000000 0000000000000000 0500000004000000 0600000006000000 fdffffffffffffff
0800000000000000
"""
ROWS = np.array([[0.5, 0], [0.75, 0], [np.nan, 2], [1, 2], [1, np.nan]], np.float32)


@pytest.fixture
def forest():
    return np.frombuffer(bytes.fromhex(VERSION_1), np.uint8)


def refuse(server, forest, *words):
    post_op(server, "ForestPredict", [ROWS, forest]).error(400, "inputs.forest", *words)


def test_version_1_is_read(server, forest):
    """The first tree gives 8 nothing if x0 is at most 0.5 or missing, else 1/4 if x1 is at most 1,
    else all. The second is a leaf that gives it half."""
    eights = (np.array([0, 0.25, 0, 1, 1]) + 0.5) / 2
    assert_close(
        predict(server, ROWS, forest, "probabilities"), np.stack([1 - eights, eights], 1), 0
    )
    assert predict(server, ROWS, forest).tolist() == [-3, -3, -3, 8, 8]


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_a_forest_converted_from_scikit_learn_predicts_the_same(server, name):
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 6)).astype(np.float32)
    y = np.round(x[:, 0] + x[:, 1] * x[:, 2])
    x[random.random(x.shape) < 0.1] = np.nan
    model = getattr(pytest.importorskip("sklearn.ensemble"), name)(11, max_depth=7, random_state=0)
    forest = converted(model.fit(x[:400], y[:400]))
    assert_close(predict(server, x, forest), model.predict(x), 1e-15)
    if hasattr(model, "predict_proba"):
        assert_close(predict(server, x, forest, "probabilities"), model.predict_proba(x), 1e-7)


def test_any_changed_byte_is_noticed(server, forest):
    for at in range(len(forest)):
        damaged = forest.copy()
        damaged[at] ^= 1 << at % 8
        refuse(server, damaged)


def test_other_sizes_are_refused(server, forest):
    refuse(server, forest[:0], "no forest")
    refuse(server, np.zeros(1000, np.uint8), "no forest")
    refuse(server, forest[:40], "within its header")
    refuse(server, forest[:-8], f"describes {len(forest)}")
    refuse(server, np.append(forest, forest[:1]), f"describes {len(forest)}")
    refuse(server, forest[None], "rank 1")


@pytest.mark.parametrize(
    ("part", "field", "at", "value", "words"),
    [
        ("header", "version", None, 2, "version 2"),
        ("header", "dtype", None, 14, "labels"),
        ("header", "dtype", None, 8, "lengths of its labels"),
        ("header", "label_bytes", None, 2**64 - 1, "labels"),
        ("header", "features", None, 1, "node 2"),
        ("header", "trees", None, 0, "0 trees"),
        ("header", "depth", None, 1, "deeper"),
        ("header", "depth", None, 2**32 - 1, "depth"),
        ("header", "nodes", None, 2**32 - 1, "describes"),
        ("starts", "node", 0, 1, "tree 0"),
        ("starts", "node", 1, 6, "tree 1"),
        ("starts", "vote", 2, 2**31, "tree 1"),
        ("nodes", "link", 0, 0, "node 0"),  # a loop
        ("nodes", "link", 2, 2**32 - 2, "node 2"),  # back to the root
        ("nodes", "link", 2, 3, "node 2"),  # into the next tree
        ("nodes", "feature", 5, 0, "node 5"),
        ("nodes", "feature", 0, LEAF - 1, "node 0"),
        ("nodes", "first", 3, 2**32 - 1, "node 3"),
        ("nodes", "count", 4, 2, "node 4"),
        ("nodes", "link", 1, 0, "node 1"),
        ("votes", "label", 2, 2, "vote 2"),
    ],
)
def test_a_right_checksum_is_not_enough(server, forest, part, field, at, value, words):
    parts = Parts.of(forest)
    if at is None:
        parts.header[field] = value
    else:
        getattr(parts, part)[field][at] = value
    refuse(server, seal(parts.data), words)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_random_damage_is_refused_or_harmless(server, task):
    random = np.random.default_rng(0)
    x, y = random.random((12, 2), np.float32), random.integers(3, size=12)
    forest = fit_forest(server, x, y, task, n_estimators=3)["forest"]
    statuses = set()
    for _ in range(150):
        words = forest.copy().view(np.uint32)
        places = random.integers(3, len(words), size=random.integers(1, 4))
        words[places] = random.choice([0, 1, 2, 3, 7, 2**31, LEAF - 1, LEAF], len(places))
        statuses.add(post_op(server, "ForestPredict", [x, seal(words.view(np.uint8))]).status)
    assert statuses == {200, 400}


def test_a_request_must_suit_the_forest(server, forest):
    post_op(server, "ForestPredict", [ROWS[:, :1], forest]).error(400, "1 columns", "fitted on 2")
    infinite = np.where(ROWS == 2, np.inf, ROWS)
    post_op(server, "ForestPredict", [infinite, forest]).error(400, "Infinity", "row 2")
    regression = fit_forest(server, ROWS, np.arange(5.0), "regression", n_estimators=1)["forest"]
    for output in ["probabilities", "classes"]:
        response = post_op(server, "ForestPredict", [ROWS, regression], outputs=[output])
        response.error(400, "regression", output)
