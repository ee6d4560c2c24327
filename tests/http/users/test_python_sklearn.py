"""The estimators, by scikit-learn's own checks and beside its own estimators."""

# ruff: noqa: E402 (the imports follow the skip)
import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")

import joblib
from scipy import sparse
from service import ROOT, needs_sources
from sklearn import cluster, datasets, decomposition, linear_model, manifold, tree
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators, estimator_checks

import tensorpost
from tensorpost import sklearn as ours

SMALL = {
    "KMeans": {"n_clusters": 2, "n_init": 2},
    "TSNE": {"perplexity": 2, "max_iter": 250},
    "RandomForestClassifier": {"n_estimators": 5},
    "RandomForestRegressor": {"n_estimators": 5},
}
IRIS, SPECIES = datasets.load_iris(return_X_y=True, as_frame=True)
X, Y = datasets.make_regression(80, 5, n_targets=2, noise=5, bias=3, random_state=0)


@pytest.fixture(autouse=True)
def default_server(server, monkeypatch):
    monkeypatch.setenv("TENSORPOST_URL", server.url)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_checks(name):
    estimator = getattr(ours, name)(**SMALL.get(name, {}))
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    others = {r["check_name"]: repr(r["exception"]) for r in results if r["status"] != "passed"}
    others.pop("check_array_api_input", None)  # skipped unless SCIPY_ARRAY_API is set
    assert not others and len(results) >= 40
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


def assert_agree(mine, theirs, attributes, methods, rows=X):
    pairs = [(getattr(mine, name), getattr(theirs, name)) for name in attributes.split()]
    pairs += [(getattr(mine, name)(rows), getattr(theirs, name)(rows)) for name in methods.split()]
    for got, expected in pairs:
        assert np.shape(got) == np.shape(expected)
        np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("y", [Y, Y[:, 0], Y[:, :1]])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_regression(name, fit_intercept, y):
    fits = [getattr(m, name)(fit_intercept=fit_intercept).fit(X, y) for m in (ours, linear_model)]
    assert_agree(*fits, "coef_ intercept_", "predict")


@pytest.mark.parametrize(
    "settings", [{}, {"n_components": 0.7}, {"n_components": 2, "whiten": True}]
)
def test_pca(settings):
    fits = [module.PCA(**settings).fit(X) for module in (ours, decomposition)]
    attributes = "components_ mean_ explained_variance_ explained_variance_ratio_ singular_values_"
    assert_agree(*fits, attributes + " n_components_", "transform")
    assert_agree(*fits, "", "inverse_transform", fits[1].transform(X))


@pytest.mark.parametrize("init", ["k-means++", "random", X[:3] + 1e4])
def test_kmeans(init):
    rows = X + 1e4
    mine, theirs = (m.KMeans(3, init=init, random_state=1).fit(rows) for m in (ours, cluster))
    assert_agree(mine, theirs, "cluster_centers_ labels_ inertia_ n_iter_", "predict score", rows)
    exact = np.linalg.norm(rows[:, None] - theirs.cluster_centers_, axis=2)
    np.testing.assert_allclose(mine.transform(rows), exact, rtol=1e-9)


def test_tsne_keeps_neighbours():
    embedder = ours.TSNE(perplexity=10, max_iter=300).set_output(transform="pandas")
    frame = embedder.fit_transform(IRIS[::3])
    assert list(frame) == ["tsne0", "tsne1"] and frame.index.equals(IRIS.index[::3])
    assert manifold.trustworthiness(IRIS[::3], frame) > 0.95


def test_trees():
    settings = {
        "criterion": "squared_error",
        "max_depth": 3,
        "min_samples_leaf": 0.1,
        "min_samples_split": 0.3,
    }
    rows = np.float32(X)
    fits = [m.DecisionTreeRegressor(**settings).fit(rows, Y[:, 0]) for m in (ours, tree)]
    assert_agree(*fits, "feature_importances_", "predict", rows)
    words = np.where(Y[:, 0] > 0, "high", "low")
    mine, theirs = (m.DecisionTreeClassifier(max_depth=1).fit(rows, words) for m in (ours, tree))
    assert_agree(mine, theirs, "", "predict_proba", rows)
    assert np.array_equal(mine.predict(rows), theirs.predict(rows))


def test_frames_with_missing_values_and_categories():
    frame = IRIS.astype("Float64").mask(np.eye(150, 4, dtype=bool))
    names = pd.Series(pd.Categorical.from_codes(SPECIES, ["setosa", "versicolor", "virginica"]))
    forest = ours.RandomForestClassifier(10, random_state=0)
    assert cross_val_score(forest, frame, names, cv=3).mean() > 0.9
    assert forest.fit(frame, names).predict(frame[:1]).tolist() == ["setosa"]


def test_a_pickle_works_with_another_server(start_server):
    first = start_server()
    fitted = ours.RandomForestRegressor(3, client=tensorpost.Client(first.url)).fit(X, Y[:, 0])
    assert clone(fitted).client is fitted.client
    expected, saved = fitted.predict(X), pickle.dumps(fitted)
    first.kill()
    assert np.array_equal(pickle.loads(saved).set_params(client=None).predict(X), expected)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("Ridge", "alpha", -1),
        ("Ridge", "alpha", None),
        ("PCA", "n_components", "mle"),
        ("PCA", "n_components", 1.0),
        ("KMeans", "init", "best"),
        ("KMeans", "init", cluster.kmeans_plusplus),
        ("TSNE", "perplexity", None),
        ("DecisionTreeRegressor", "min_samples_leaf", 1.0),
        ("RandomForestClassifier", "n_estimators", None),
        ("RandomForestClassifier", "criterion", "entropy"),
        ("DecisionTreeClassifier", "criterion", "squared_error"),
        ("DecisionTreeRegressor", "criterion", "absolute_error"),
    ],
)
def test_a_bad_setting_is_named(name, setting, value):
    with pytest.raises(ValueError, match=setting):
        getattr(ours, name)(**{setting: value}).fit(IRIS, SPECIES)


@pytest.mark.parametrize("name", ours.__all__)
@needs_sources
def test_the_page_says_what_differs(name):
    page = ROOT / "docs/python-sklearn.md"
    mine, theirs = getattr(ours, name), dict(all_estimators())[name]
    missing = [key for key in dir(theirs) if key[0] != "_" and not hasattr(mine, key)]
    methods = [key for key in missing if callable(getattr(theirs, key))]
    settings = mine().get_params()
    assert not [key for key in [*methods, *settings] if f"`{key}`" not in page.read_text("utf-8")]
    del settings["client"]
    assert settings.items() <= theirs().get_params().items()


def test_what_is_not_offered_raises_what_the_page_says():
    forest = ours.RandomForestClassifier(2, criterion="gini")
    for error, call in [
        (TypeError, lambda: ours.RandomForestClassifier(class_weight="balanced")),
        (ValueError, lambda: forest.set_params(class_weight="balanced")),
        (TypeError, lambda: forest.fit(IRIS, SPECIES, sample_weight=np.ones(150))),
        (TypeError, lambda: forest.fit(sparse.csr_array(IRIS), SPECIES)),
        (ValueError, lambda: ours.DecisionTreeRegressor().fit(X, Y)),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_grid_search_over_a_pipeline_in_two_processes(start_server):
    """Forked workers need not import scikit-learn again. They still get each step by pickle."""
    client = tensorpost.Client(start_server("--api-key", "k").url, api_key="k")
    theirs = [decomposition.PCA(), cluster.KMeans(random_state=0), linear_model.Ridge()]
    mine = [ours.PCA(), ours.KMeans(random_state=0), ours.Ridge()]
    mine = [step.set_params(client=client) for step in mine]
    grid = {"pca__n_components": [2, 4], "ridge__alpha": np.array([0.01, 10])}
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), *steps), grid, cv=2, n_jobs=jobs)
        for steps, jobs in ((mine, 2), (theirs, 1))
    ]
    with joblib.parallel_config("multiprocessing"):
        scores = [s.fit(pd.DataFrame(X), Y).cv_results_["mean_test_score"] for s in searches]
    np.testing.assert_allclose(*scores, rtol=1e-6)
