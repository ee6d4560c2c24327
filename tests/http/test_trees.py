"""DecisionTreeFit against scikit-learn's trees, and what must hold of any tree."""

import numpy as np
import pytest
from forests import LEAF, MISSING_LEFT, Parts, fit_tree, predict
from learning import ON_GPU, assert_close, post_op

sklearn_tree = pytest.importorskip("sklearn.tree")
MODELS = {
    "classification": sklearn_tree.DecisionTreeClassifier,
    "regression": sklearn_tree.DecisionTreeRegressor,
}


def noisy_table(seed, rows, task, missing=0.0, levels=None):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5)).astype(np.float32)
    if levels:
        x = np.round(x * levels / 8)
    y = x[:, 0] - x[:, 1] * np.sign(x[:, 2]) + x.std() * random.normal(size=rows)
    x[random.random(x.shape) < missing] = np.nan
    return x, y if task == "regression" else np.digitize(y / y.std(), [-1, 0, 0.5])


@pytest.mark.parametrize("task", MODELS)
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("rows", "levels", "settings"),
    [
        (120, None, {"max_depth": 2, "min_samples_leaf": 11}),
        (250, None, {"max_depth": 4, "min_samples_split": 70}),
        (3000, 200, {"max_depth": 4, "min_samples_leaf": 60}),
        (12000, 20, {"max_depth": 3}),
    ],
)
def test_the_tree_is_scikit_learns_where_bins_lose_nothing(
    server, task, missing, rows, levels, settings
):
    x, y = noisy_table(rows, rows, task, missing, levels)
    expected = MODELS[task](random_state=0, **settings).fit(x, y)
    fitted = fit_tree(server, x, y, task, **settings)
    nodes, tree = Parts.of(fitted["forest"]).nodes, expected.tree_
    is_split = tree.children_left >= 0
    np.testing.assert_array_equal(nodes["feature"] != LEAF, is_split)
    splits = nodes[is_split]
    np.testing.assert_array_equal(splits["feature"] % MISSING_LEFT, tree.feature[is_split])
    np.testing.assert_array_equal(splits["number"], tree.threshold[is_split])
    assert_close(fitted["feature_importances"], expected.feature_importances_, 1e-5)

    unseen, _ = noisy_table(1, 300, task, 0.2, levels)
    assert_close(predict(server, unseen, fitted["forest"]), expected.predict(unseen), 1e-9)
    if task == "classification":
        probabilities = predict(server, unseen, fitted["forest"], "probabilities")
        assert_close(probabilities, expected.predict_proba(unseen), 1e-7)


@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("classes", [2, 40, 700])
def test_a_grown_tree_gives_back_random_labels(server, columns, classes):
    random = np.random.default_rng(classes)
    rows = 12000 if ON_GPU and classes < 100 else 1000
    x = random.permutation(rows * columns).reshape(rows, columns).astype(np.float32) ** 3
    y = random.integers(classes, size=rows) * 3 - 5
    np.testing.assert_array_equal(predict(server, x, fit_tree(server, x, y)["forest"]), y)


@pytest.mark.parametrize(
    "x",
    [
        1e12 + np.arange(600) * 0.125,
        np.arange(1, 601, dtype=np.uint32).view(np.float32),
        (np.arange(600) + 0x3FF0000000000000).view(np.float64),
        np.finfo(np.float64).max * np.linspace(-1, 1, 600),
        np.arange(600) + 2**50,
    ],
    ids=["far from zero", "subnormal", "adjacent", "huge", "integers"],
)
def test_any_two_distinct_values_are_told_apart(server, x):
    y = np.arange(len(x)) % 2  # the tree is as deep as the table is long
    forest = fit_tree(server, x[:, None], y)["forest"]
    np.testing.assert_array_equal(predict(server, x[:, None], forest), y)


def test_a_grown_tree_gives_back_targets_of_any_size(server):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 3))
    y = 1e9 + x[:, 0] * 1e-3
    y[:3] = [1e200, -1e100, 1e-200]
    np.testing.assert_array_equal(
        predict(server, x, fit_tree(server, x, y, "regression")["forest"]), y
    )


@pytest.mark.parametrize("task", MODELS)
def test_a_threshold_is_exact_though_it_lies_within_a_bin(server, task):
    x = np.random.default_rng(0).permutation(40000).astype(np.float32)[:, None]
    splits = Parts.of(fit_tree(server, x, x[:, 0] > 12345, task)["forest"]).splits()
    assert splits["number"].tolist() == [12345.5]


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_few_rows_at_the_end_of_a_feature_are_seen(server, sign):
    """Every feature has the three among its last twelve rows, but one has them last."""
    random = np.random.default_rng(0)
    x = np.tile(np.arange(20000, dtype=np.float32)[:, None], 9)
    for column in range(8):
        x[-12:, column] = random.permutation(x[-12:, column])
    forest = fit_tree(server, sign * x, np.arange(20000) >= 19997)["forest"]
    splits = Parts.of(forest).splits()
    assert (splits["feature"] % MISSING_LEFT).tolist() == [8]


@pytest.mark.parametrize("rows", [20, 600])
def test_being_missing_can_be_the_only_signal(server, rows):
    y = np.arange(rows) % 3 == 0
    x = np.stack([np.full(rows, np.nan), np.where(y, np.nan, 1.0)], 1)
    fitted = fit_tree(server, x, y)
    unseen = np.array([[0, np.nan], [np.nan, -1e30], [0, 1e30]])
    assert predict(server, unseen, fitted["forest"]).tolist() == [True, False, False]
    assert fitted["feature_importances"].tolist() == [0, 1]


@pytest.mark.parametrize("rows", [30, 700])
def test_the_search_goes_on_past_constant_features(server, rows):
    random = np.random.default_rng(0)
    x, y = np.zeros((rows, 150), np.float32), random.integers(3, size=rows)
    x[:, 77] = np.argsort(np.argsort(y + 3 * random.random(rows)))
    forest = fit_tree(server, x, y, max_features=2)["forest"]
    np.testing.assert_array_equal(predict(server, x, forest), y)


@pytest.mark.parametrize("rows", [1, 5, 400])
def test_rows_that_cannot_be_parted_share_a_leaf(server, rows):
    x, y = np.zeros((rows, 2), np.float32), np.arange(rows) % 2
    x[::2] = -0.0
    fitted = fit_tree(server, x, y)
    assert fitted["feature_importances"].tolist() == [0, 0]
    assert predict(server, x[:1], fitted["forest"]).tolist() == [0]
    probabilities = predict(server, x[:1], fitted["forest"], "probabilities")
    assert_close(probabilities[0], np.bincount(y) / rows, 1e-7)
    assert_close(
        predict(server, x[:1], fit_tree(server, x, y, "regression")["forest"]), [y.mean()], 1e-15
    )


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
        np.array([0, 2**63, 2**64 - 1], np.uint64),
        np.array([-128, 0, 127], np.int8),
        np.array([3, 255], np.uint8),
        np.array([-2, 7, 1e30], np.float32),
        np.array([-1, 1], np.float16),
        np.array([False, True]),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_come_back_as_given(server, labels):
    y = np.tile(labels[::-1], 3)
    x = np.arange(len(y), dtype=np.int16)[:, None]
    forest = fit_tree(server, x, y[:, None])["forest"]
    for output, expected in [("y", y), ("classes", labels)]:
        np.testing.assert_array_equal(predict(server, x, forest, output), expected, strict=True)
    assert predict(server, x[:0], forest, "probabilities").shape == (0, len(labels))


def test_text_labels_pass_through_a_graph(server):
    labels = ["öak", "", "ash", "ash tree", "ash", "öak"]
    fit = {"op": "DecisionTreeFit", "inputs": ["x", "y"], "outputs": ["forest"]}
    nodes = [
        fit | {"attributes": {"task": "classification"}},
        {"op": "ForestPredict", "inputs": ["x", "forest"], "outputs": ["back", "", "classes"]},
        {"op": "Gather", "inputs": ["back", "rows"], "outputs": ["some"]},
    ]
    inputs = {
        "x": [[i] for i in range(6)],
        "y": {"datatype": "BYTES", "data": labels},
        "rows": [3, 0],
    }
    request = {"inputs": inputs, "nodes": nodes, "outputs": ["back", "classes", "some"]}
    outputs = [output["data"] for output in server.post("/v1/run", request).ok()["outputs"]]
    assert outputs == [labels, sorted(set(labels)), ["ash tree", "öak"]]


X = np.arange(8, dtype=np.float32).reshape(4, 2)
Y = np.array([0, 1, 1, 0], np.float32)


@pytest.mark.parametrize(
    ("x", "y", "attributes", "words"),
    [
        (X, Y, {"task": None}, ["task", "required"]),
        (X[:, 0], Y, {}, ["inputs.X", "[rows, columns]"]),
        (X[:0], Y[:0], {}, ["at least 1 row"]),
        (X, Y[:3], {}, ["inputs.y", "4 rows"]),
        (X, X, {}, ["one target"]),
        (np.where(X == 5, np.inf, X), Y, {}, ["Infinity", "row 2, column 1"]),
        (X, np.where(Y, np.nan, Y), {}, ["inputs.y", "NaN", "row 1"]),
        (X, np.where(Y, np.nan, Y), {"task": "regression"}, ["NaN", "row 1"]),
        (X, Y / 4, {}, ["0.25", "regression"]),
        (X, Y.astype(float) * 1e308, {"task": "regression"}, ["1e+308", "1e+300"]),
        (np.zeros((70000, 1), np.float32), np.arange(70000), {}, ["70000", "65536"]),
        (X, Y, {"max_depth": 0}, ["max_depth"]),
        (X, Y, {"min_samples_leaf": 0}, ["min_samples_leaf"]),
        (X, Y, {"min_samples_split": 1}, ["min_samples_split"]),
        (X, Y, {"max_features": 3}, ["max_features", "1 to 2"]),
        (X, Y, {"max_features": 1.5}, ["max_features"]),
        (X, Y, {"max_features": 0}, ["max_features"]),
        (X, Y, {"max_features": "half"}, ["max_features", "sqrt"]),
        (X, Y, {"n_estimators": 0}, ["n_estimators"]),
        (X, Y, {"random_state": -1}, ["random_state"]),
    ],
)
def test_bad_input_is_named(server, x, y, attributes, words):
    attributes = {"task": "classification"} | attributes
    for op in ["DecisionTreeFit", "RandomForestFit"]:
        post_op(server, op, [x, y], attributes).error(400, *words)
