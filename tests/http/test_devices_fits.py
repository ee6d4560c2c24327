"""Fits that are split over devices, beside one device and beside scikit-learn."""

import numpy as np
import pytest
from loops import node
from splitting import ALL, BOTH, blobs, on, serve_three, split_like_one

several = pytest.fixture(serve_three, scope="module", name="several")


def fit(server, op, inputs, devices=BOTH, tolerance=1e-9, **attributes):
    request = {"inputs": inputs, "attributes": attributes}
    return split_like_one(server, request, f"/v1/ops/{op}", devices, tolerance)


@pytest.mark.parametrize(("devices", "starts"), [(BOTH, 1), (ALL, 4)])
def test_k_means_is_scikit_learns(several, devices, starts):
    x, settings = blobs(101), {"n_clusters": 5, "n_init": starts, "random_state": 1}
    got, report = fit(several, "KMeansFit", {"X": x}, devices, **settings)
    assert report["split"]["summed_by"] == "copies" and sum(report["split"]["rows"]) == 101
    model = pytest.importorskip("sklearn.cluster").KMeans(**settings).fit(x)
    np.testing.assert_array_equal(got["labels"], model.labels_)
    np.testing.assert_allclose(got["cluster_centers"], model.cluster_centers_)
    np.testing.assert_allclose(got["inertia"], model.inertia_)
    assert got["n_iter"] == model.n_iter_


def test_empty_clusters_take_the_farthest_rows_of_any_device(several):
    x = blobs(40)
    init = np.array([x[0], x[-1], [0, 0, 0], [-50, 0, 0], [0, 9, 0]])
    got, _ = fit(several, "KMeansFit", {"X": x, "init": init}, ALL)
    assert set(got["labels"]) == set(range(5))


def test_k_means_takes_more_clusters_than_a_device_has_rows(several):
    several.put_array("few", np.int32([[0], [0], [4], [9], [9]]))
    got, _ = fit(several, "KMeansFit", {"X": "@few"}, ALL, n_clusters=4, random_state=0)
    assert got["inertia"] == 0


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("rows", [7, 60])
def test_a_regression_is_scikit_learns(several, alpha, rows):
    x = blobs(rows)
    x = np.c_[x, x[:, 0] + 1e-3 * np.sin(range(rows)), np.full(rows, 0.1)]
    y = x[:, :2] * 2 + np.cos(x[:, 1:3])
    got, _ = fit(several, "LinearRegressionFit", {"X": x, "y": y}, ALL, 1e-6, alpha=alpha)
    models = pytest.importorskip("sklearn.linear_model")
    model = (models.Ridge(alpha) if alpha else models.LinearRegression()).fit(x, y)
    np.testing.assert_allclose(got["coef"], model.coef_, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(got["intercept"], model.intercept_, rtol=1e-6)


def test_principal_components_are_scikit_learns(several):
    x = blobs(50) * [1, 1e-2, 1e-5]
    several.put_array("tall", x)
    got, _ = fit(several, "PCAFit", {"X": "@tall"}, ALL)
    model = pytest.importorskip("sklearn.decomposition").PCA(svd_solver="full").fit(x)
    np.testing.assert_allclose(got["components"], model.components_, atol=1e-8)
    np.testing.assert_allclose(got["explained_variance"], model.explained_variance_, rtol=1e-8)


def test_a_wide_table_is_fitted_on_one_device_and_the_report_says_so(several):
    report = several.post("/v1/ops/PCAFit", on(ALL, {"inputs": {"X": blobs(9).T}})).ok()["report"]
    assert report["devices"] == ALL[:1] and "split" not in report


@pytest.mark.parametrize(("task", "trees"), [("classification", 7), ("regression", 2)])
def test_a_forest_is_the_same_byte_for_byte(several, task, trees):
    x = blobs(40)
    inputs = {"X": x, "y": np.digitize(x[:, 0], [999, 1001])}
    settings = {"task": task, "n_estimators": trees, "random_state": 5}
    _, report = fit(several, "RandomForestFit", inputs, ALL, 0, **settings)
    assert report["split"]["by"] == "trees"


def test_fits_and_predictions_chain_in_one_graph(several):
    x = blobs(31)
    names = ["high" if each > 1000 else "low" for each in x[:, 1]]
    request = {
        "inputs": {"x": x, "names": {"datatype": "BYTES", "data": names}},
        "nodes": [
            node("PCAFit", "x", "axes mean", n_components=2),
            node("PCATransform", "x axes mean", "z"),
            node("KMeansFit", "z", "centres labels", n_clusters=3, random_state=0),
            node("KMeansPredict", "z centres", "again"),
            node("LinearRegressionFit", "x z", "coef intercept"),
            node("LinearRegressionPredict", "x coef intercept", "guess"),
            node("RandomForestFit", "x names", "forest", task="classification", seed=0),
            node("ForestPredict", "x forest", "said chances classes"),
        ],
        "outputs": ["z", "guess", "labels", "again", "said", "chances", "classes"],
    }
    got, _ = split_like_one(several, request, devices=ALL, tolerance=1e-8)
    np.testing.assert_array_equal(got["again"], got["labels"])
    np.testing.assert_allclose(got["guess"], got["z"], atol=1e-8)
    assert got["said"].tolist() == names


@pytest.mark.parametrize("op", ["KMeansFit", "PCAFit"])
def test_one_devices_bad_row_is_named_and_stops_the_others(several, op):
    x = blobs(30)
    x[27, 1] = np.nan
    several.post(f"/v1/ops/{op}", on(ALL, {"inputs": {"X": x}})).error(400, "row 27, column 1")


def test_a_split_fit_keeps_its_deadline(several):
    request = {
        "inputs": {"X": blobs(30)},
        "attributes": {"n_init": 10**9},
        "parameters": {"timeout_ms": 50},
    }
    several.post("/v1/ops/KMeansFit", on(ALL, request)).error(504, "timeout_ms")
