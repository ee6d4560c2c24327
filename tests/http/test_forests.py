"""RandomForestFit: its quality beside scikit-learn's, its randomness, and its manners."""

import numpy as np
import pytest
from forests import MISSING_LEFT, Parts, fit_forest, fit_tree, predict
from learning import ON_GPU, assert_close
from loops import ASYNC
from service import DEVICES, wait_for

datasets = pytest.importorskip("sklearn.datasets")
ensemble = pytest.importorskip("sklearn.ensemble")
metrics = pytest.importorskip("sklearn.metrics")
model_selection = pytest.importorskip("sklearn.model_selection")
MODELS = {
    "classification": (ensemble.RandomForestClassifier, metrics.accuracy_score),
    "regression": (ensemble.RandomForestRegressor, metrics.r2_score),
}
ROWS = 12000 if ON_GPU else 2000


def with_holes(x, y):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x), y


def classes(count):
    return datasets.make_classification(
        ROWS, 16, n_informative=8, n_classes=count, class_sep=1.5, random_state=0
    )


TABLES = {
    "iris": ("classification", lambda: datasets.load_iris(return_X_y=True)),
    "wine": ("classification", lambda: datasets.load_wine(return_X_y=True)),
    "cancer": ("classification", lambda: datasets.load_breast_cancer(return_X_y=True)),
    "digits": ("classification", lambda: datasets.load_digits(return_X_y=True)),
    "diabetes": ("regression", lambda: datasets.load_diabetes(return_X_y=True)),
    "20 classes": ("classification", lambda: classes(20)),
    "3 classes with holes": ("classification", lambda: with_holes(*classes(3))),
    "friedman": ("regression", lambda: datasets.make_friedman2(ROWS, noise=99, random_state=0)),
    "friedman with holes": (
        "regression",
        lambda: with_holes(*datasets.make_friedman1(ROWS, 5, random_state=0)),
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_held_out_scores_are_scikit_learns(server, name):
    task, load = TABLES[name]
    x, y = load()
    model, score = MODELS[task]
    trees = 100 if ON_GPU or len(x) < 500 else 30
    ours, theirs = np.zeros((2, len(y)), y.dtype)
    for train, test in model_selection.KFold(2, shuffle=True, random_state=0).split(x):
        expected = model(trees, random_state=0, n_jobs=-1).fit(x[train], y[train])
        fitted = fit_forest(server, x[train], y[train], task, n_estimators=trees)
        ours[test] = predict(server, x[test], fitted["forest"])
        theirs[test] = expected.predict(x[test])
    assert score(y, ours) == pytest.approx(score(y, theirs), abs=0.02)
    nodes = sum(estimator.tree_.node_count for estimator in expected.estimators_)
    assert len(Parts.of(fitted["forest"]).nodes) == pytest.approx(nodes, rel=0.1)
    importances = fitted["feature_importances"]
    assert importances.sum() == pytest.approx(1)
    by_tree = np.array([estimator.feature_importances_ for estimator in expected.estimators_])
    by_chance = np.sqrt(2 * by_tree.var(0).sum() / trees)  # the distance between two forests
    assert np.linalg.norm(importances - expected.feature_importances_) < 3 * by_chance


def test_each_tree_draws_as_many_rows_as_there_are(server):
    x, y = np.zeros((500, 1), np.float32), np.arange(500)
    parts = Parts.of(fit_forest(server, x, y)["forest"])
    assert parts.nodes["link"].tolist() == [500] * 100
    assert parts.nodes["count"].mean() / 500 == pytest.approx(1 - np.exp(-1), abs=0.01)
    draws = np.bincount(parts.votes["label"], parts.votes["weight"], 500)
    assert draws.std() == pytest.approx(10, rel=0.15)
    whole = Parts.of(fit_forest(server, x, y, bootstrap=False, n_estimators=2)["forest"])
    assert whole.votes["weight"].tolist() == [1] * 1000


@pytest.mark.parametrize(
    ("task", "max_features", "count"),
    [
        ("classification", None, 5),
        ("regression", None, 27),
        ("regression", "sqrt", 5),
        ("regression", "log2", 4),
        ("classification", "all", 27),
        ("classification", 1, 1),
        ("classification", 1.0, 27),
        ("classification", 0.4, 10),
        ("classification", 0.001, 1),
        ("classification", 9, 9),
    ],
)
def test_max_features_are_drawn_evenly(server, task, max_features, count):
    """Each column is worse than the one before, so a stump takes the first that it drew."""
    y, trees = np.arange(120) % 2, 600
    x = (y[:, None] ^ (np.arange(120)[:, None] < 2 * np.arange(27))).astype(np.float32)
    settings = {"n_estimators": trees, "max_depth": 1, "bootstrap": False}
    forest = fit_forest(server, x, y, task, max_features=max_features, **settings)["forest"]
    by_count = fit_forest(server, x, y, task, max_features=count, **settings)["forest"]
    np.testing.assert_array_equal(forest, by_count)
    chosen = Parts.of(forest).splits()["feature"] % MISSING_LEFT
    none_so_far = np.cumprod(np.maximum(1 - count / (27 - np.arange(27)), 0))
    observed = 1 - np.bincount(chosen, minlength=27).cumsum() / trees
    assert np.abs(observed - none_so_far).max() < 1.95 / np.sqrt(trees)  # Kolmogorov, p = 0.001


def random_problem(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([2, 33, 128, 129, 700, 3000, 20000 if ON_GPU else 1000]))
    columns = int(random.choice([1, 3, 17, 300 if rows < 1000 else 6]))
    x = np.round(random.normal(size=(rows, columns)) * 10.0 ** random.integers(-1, 5, columns))
    y = x[:, 0] / (x[:, 0].std() + 1) + random.normal(size=rows)
    x[random.random(x.shape) < random.choice([0, 0, 0.2, 0.9], columns)] = np.nan
    task = ["classification", "regression"][seed % 2]
    if task == "classification":
        y = np.round(y * random.choice([0.3, 2, 40]))
    settings = {
        "n_estimators": int(random.integers(1, 6)),
        "max_depth": [None, None, 3][random.integers(3)],
        "min_samples_leaf": int(random.choice([1, 1, 4, 150])),
        "max_features": ["sqrt", "all"][random.integers(2)],
        "bootstrap": bool(random.integers(4)),
    }
    return x.astype(random.choice([np.float32, np.float64])), y, task, settings


def assert_same_fit(first, second, x, y, task, settings):
    fits = [fit_forest(server, x, y, task, **settings) for server in (first, second)]
    for name in fits[0]:
        np.testing.assert_array_equal(fits[0][name], fits[1][name], err_msg=f"{x.shape} {settings}")
    for output in ["y", "probabilities"][: 1 + (task == "classification")]:
        answers = [predict(server, x, fits[0]["forest"], output) for server in (first, second)]
        np.testing.assert_array_equal(*answers)


def test_one_random_state_gives_the_same_bytes_on_any_device(server, start_server):
    cpu = start_server()
    for seed in range(60 if ON_GPU else 8):
        assert_same_fit(server, cpu, *random_problem(seed))


@pytest.mark.parametrize("task", MODELS)
def test_little_memory_grows_the_same_trees_in_batches(server, start_server, task):
    x, y = classes(3)
    cramped = start_server("--memory-limit", "64MiB", devices=DEVICES)
    assert_same_fit(server, cramped, x, y, task, {"n_estimators": 61 if ON_GPU else 3})


@pytest.mark.skipif(not ON_GPU, reason="too slow on the CPU")
@pytest.mark.parametrize("task", MODELS)
def test_a_table_larger_than_the_cache_gives_the_same_bytes(server, start_server, task):
    x, y = with_holes(*datasets.make_classification(150000, 30, n_informative=9, random_state=0))
    assert_same_fit(server, start_server(), x.astype(np.float32), y, task, {"n_estimators": 14})


def test_seeds_differ(server):
    x, y = datasets.load_iris(return_X_y=True)
    fits = [fit_forest(server, x, y, n_estimators=3, random_state=s) for s in [0, 1, None, None]]
    assert len({fitted["forest"].tobytes() for fitted in fits}) == 4


def test_a_forest_of_one_whole_tree_is_that_tree(server):
    x, y = datasets.load_diabetes(return_X_y=True)
    forest = fit_forest(server, x, y, "regression", n_estimators=1, bootstrap=False)["forest"]
    np.testing.assert_array_equal(forest, fit_tree(server, x, y, "regression")["forest"])


def test_predictions_in_several_ballots_add_up(server):
    """So many classes that neither all trees nor all rows are taken at once."""
    y = np.arange(3000)
    x = (y // 1000).astype(np.float32)[:, None]
    forest = fit_forest(server, x, y, n_estimators=30, bootstrap=False)["forest"]
    rows = np.arange(0, 3000, 1 if ON_GPU else 11)
    assert_close(predict(server, x[rows], forest, "probabilities"), (x[rows] == x.T) / 1000, 1e-6)
    np.testing.assert_array_equal(predict(server, x[rows], forest), y[rows] // 1000 * 1000)


def test_a_long_fit_shows_progress_and_can_be_cancelled(server):
    random = np.random.default_rng(0)
    server.put_array("forests/x", random.random((20000, 20), np.float32))
    server.put_array("forests/y", random.random(20000))
    request = {
        "inputs": ["@forests/x", "@forests/y"],
        "attributes": {"task": "regression", "n_estimators": 100000, "max_depth": 6},
    }
    job = server.post("/v1/ops/RandomForestFit", request, ASYNC).headers["Location"]
    first = wait_for(lambda: server.get(job).ok()["progress"], "progress")
    wait_for(lambda: server.get(job).ok()["progress"] > first, "more progress")
    server.delete(job).ok()
    wait_for(lambda: "result" in server.get(job).ok(), "the job to end")
    ended = server.get(job).ok()
    assert ended["state"] == "cancelled" and ended["progress"] < 0.5
