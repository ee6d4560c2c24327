"""LinearRegressionFit and LinearRegressionPredict, against scikit-learn in FP64."""

import numpy as np
import pytest
from learning import ON_GPU, assert_close, post_op, run_op

pytest.importorskip("sklearn")
from sklearn import datasets
from sklearn.linear_model import LinearRegression, Ridge


def fit(server, x, y, **attributes):
    return run_op(server, "LinearRegressionFit", x, y, **attributes)


def check(server, x, y, tolerance=1e-9, alpha=0, fit_intercept=True):
    model = Ridge(alpha, solver="svd") if alpha else LinearRegression()
    model.set_params(fit_intercept=fit_intercept).fit(x.astype(float), y.astype(float))
    ours = fit(server, x, y, alpha=alpha, fit_intercept=fit_intercept)
    coef = model.coef_.reshape(*y.shape[1:], x.shape[1])
    assert_close(ours["coef"], coef, tolerance)
    cancelled = np.abs(y).max() + np.abs(coef).max() * np.abs(x).max()
    assert ours["intercept"].shape == y.shape[1:]
    assert np.abs(ours["intercept"] - model.intercept_).max() <= tolerance * cancelled
    return ours


def problem(rows, columns, targets=(), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=columns)
    return x, x @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets)) + 3


@pytest.mark.parametrize("name", ["diabetes", "linnerud", "wine", "digits"])
@pytest.mark.parametrize("alpha", [0, 0.7])
def test_bundled_data(server, name, alpha):
    check(server, *getattr(datasets, f"load_{name}")(return_X_y=True), alpha=alpha)


@pytest.mark.parametrize("seed", range(24))
def test_any_shape(server, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 2, 5, 33, 70, 1500]), rng.choice([1, 3, 8, 32, 37, 100])
    x, y = problem(rows, columns, [(), (1,), (3,), (35,)][seed % 4], seed)
    settings = {"alpha": [0, 0, 2.5][seed % 3], "fit_intercept": seed % 5 > 0}
    assert check(server, x, y, **settings)["coef"].dtype == np.float64
    narrow = check(server, x.astype(np.float32), y.astype(np.float32), 2e-7, **settings)
    assert narrow["coef"].dtype == narrow["intercept"].dtype == np.float32


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e5), (np.float64, 1e10)])
@pytest.mark.parametrize("shape", [(400, 6), (12, 30)])
def test_far_from_zero(server, dtype, offset, shape):
    x, y = problem(*shape)
    x, y = (x + offset).astype(dtype), (y + offset).astype(dtype)
    near = LinearRegression().fit(x.astype(float) - offset, y.astype(float) - offset)
    assert_close(fit(server, x, y)["coef"], near.coef_, 2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [9, 300])
def test_dependent_columns_share_their_weight(server, dtype, rows):
    x, y = problem(rows, 5)
    one_hot = np.eye(3)[np.arange(rows) % 3]
    x = np.c_[x, 100 * x[:, 0], x[:, 1] + x[:, 2], np.full(rows, 0.1), one_hot, np.zeros(rows)]
    check(server, x.astype(dtype), y, 1e-9 if dtype == np.float64 else 1e-4)


def test_a_wide_table_of_low_rank_is_not_fitted_by_its_rounding(server):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 200))
    check(server, x.astype(np.float32), rng.normal(size=30), 1e-5)


def test_a_wide_table_of_low_rank_in_mixed_units(server):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 12)) @ rng.normal(size=(12, 60)) * np.logspace(-2, 2, 60)
    check(server, x.astype(np.float32), rng.normal(size=30), 1e-4)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_wide_table_with_repeated_rows(server, fit_intercept):
    x, y = problem(8, 20)
    check(server, x[[0, 1, 0, 2, 3, 3, 4, 1]], y, fit_intercept=fit_intercept)


def test_a_ridge_keeps_its_weak_directions(server):
    x, y = problem(200, 60)
    check(server, x + 2e5, y, 1e-7, alpha=1, fit_intercept=False)


@pytest.mark.parametrize("offset", [3e6, 1e7, 1e8, 1e10])
@pytest.mark.parametrize("shape", [(9, 7), (300, 20, (3,)), (12, 30)])
@pytest.mark.parametrize("alpha", [1e-3, 10])
def test_a_ridge_far_from_zero_without_an_intercept(server, offset, shape, alpha):
    """scikit-learn's own error grows with the offset."""
    x, y = problem(*shape)
    check(server, x + offset, y, 1e-14 * offset, alpha=alpha, fit_intercept=False)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_ridge_with_a_huge_row(server, fit_intercept):
    x, y = problem(40, 7)
    x[5] *= 1e9
    check(server, x, y, 1e-5, alpha=0.1, fit_intercept=fit_intercept)


def test_a_slight_ridge_shares_the_weight_of_dependent_columns(server):
    """scikit-learn's ridge would fit its own rounding, so the limit of no ridge is expected."""
    x, y = problem(40, 5)
    x = np.c_[x, x[:, 0], x[:, 1] + x[:, 2]] * 1e8
    assert_close(fit(server, x, y, alpha=1e-3)["coef"], LinearRegression().fit(x, y).coef_, 1e-9)


def test_scaling_drops_nothing_that_scikit_learn_keeps(server):
    """One large row makes the scaled columns more nearly parallel than the table's own."""
    compared = 0
    for seed in range(60):
        x, y = problem(9, 7, seed=seed)
        x[0] *= 1e5
        if LinearRegression().fit(x, y).rank_ == 7:
            check(server, x, y, 1e-8)
            compared += 1
    assert compared >= 10


def test_a_smaller_norm_never_spoils_the_fit(server):
    """With no intercept these columns are parallel to within about the cut-off."""
    x, y = problem(200, 60)
    x = (x + 1.3e5) * np.logspace(-5, 5, 60)
    best_of_one = np.linalg.lstsq(x[:, :1], y)[1][0]
    coef = fit(server, x, y, fit_intercept=False)["coef"]
    assert ((x @ coef - y) ** 2).sum() < best_of_one


def test_a_column_that_only_rounding_varies_is_constant(server):
    x, y = problem(200, 3)
    flicker = np.where(np.arange(200) % 3, 0.3, 0.1 + 0.2)
    check(server, np.c_[x, flicker], y)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-10)])
def test_units_do_not_matter(server, dtype, tolerance):
    """scikit-learn would drop the small columns, so it is given the table without its units."""
    x, y = problem(300, 7)
    x = np.c_[x, x[:, 0], x[:, 6]].astype(dtype)
    units = 2.0 ** np.array([-30, -20, -9, 0, 9, 20, 30, -30, 30])
    expected = LinearRegression().fit(x.astype(float), y).coef_
    assert_close(fit(server, (x * units).astype(dtype), y)["coef"] * units, expected, tolerance)


def test_a_wide_table_with_huge_columns_is_fitted_exactly(server):
    x, y = problem(20, 50)
    x[:, [3, 30]] *= [1e8, 1e7]
    ours = fit(server, x, y)
    assert_close(x @ ours["coef"] + ours["intercept"], y, 1e-6)
    assert_close(ours["coef"], np.linalg.pinv(x - x.mean(0), rcond=1e-14) @ (y - y.mean()), 1e-5)


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_nearly_dependent_columns_lose_no_digits(server, alpha):
    t = np.linspace(0, 1, 500)
    check(server, np.vander(t, 9)[:, :-1], np.sin(7 * t), 1e-8, alpha=alpha)


def test_a_constant_table_gives_the_mean(server):
    ours = fit(server, np.full((4, 2), 0.1), np.array([1.0, 2, 3, 6]))
    assert ours["coef"].tolist() == [0, 0] and ours["intercept"] == 3


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "bool", "float16"])
def test_other_types(server, dtype):
    rng = np.random.default_rng(1)
    x, y = rng.integers(0, 3, (50, 4)).astype(dtype), rng.integers(0, 9, 50)
    ours = check(server, x, y, 2e-7)
    assert ours["coef"].dtype == (np.float32 if dtype == "float16" else np.float64)


@pytest.mark.skipif(not ON_GPU, reason="slow on the CPU")
@pytest.mark.parametrize("shape", [(200_003, 70), (3000, 1100), (300, 5000)])
def test_large(server, shape):
    x, y = problem(*shape, (2,))
    x = x.astype(np.float32)
    ours = check(server, x, y, 2e-7)
    assert fit(server, x, y)["coef"].tobytes() == ours["coef"].tobytes()


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_predictions_far_from_zero(server, targets):
    x, y = problem(60, 20, targets)
    x = (x + 1e4).astype(np.float32)
    ours = fit(server, x, y)
    predicted = run_op(server, "LinearRegressionPredict", x, ours["coef"], ours["intercept"])["y"]
    assert predicted.dtype == np.float32
    assert_close(predicted, x.astype(float) @ ours["coef"].T + ours["intercept"], 2e-7)


def test_fit_and_predict_in_one_graph(server):
    reply = server.post(
        "/v1/run",
        {
            "inputs": {"x": [[1, 1], [1, 2], [2, 2], [2, 3]], "y": [6, 8, 9, 11], "new": [[3, 5]]},
            "nodes": [
                {"op": "LinearRegressionFit", "inputs": ["x", "y"], "outputs": ["w", "b"]},
                {"op": "LinearRegressionPredict", "inputs": ["new", "w", "b"], "outputs": ["p"]},
            ],
        },
    ).ok()
    assert reply["outputs"][0]["data"] == pytest.approx([16])
    assert reply["report"]["algorithms"][0]["precision"] == "fp64"


def test_bad_input_is_named(server):
    x, y = problem(40, 3)

    def refused(inputs, *mentions, op="LinearRegressionFit", **attributes):
        post_op(server, op, inputs, attributes).error(400, *mentions)

    holed = x.astype(np.float32)
    holed[[17, 30], [2, 0]] = np.nan, np.inf
    refused([holed, y], "inputs.X", "NaN", "row 17, column 2")
    refused([holed[18:], y[18:]], "Infinity", "row 12, column 0")
    refused([x, np.where(np.arange(40) == 9, np.nan, y)], "inputs.y", "NaN", "row 9")
    refused([x * 1e200, y], "overflow")
    refused([x, y[:-1]], "inputs.y", "40 rows")
    refused([x[:, 0], y], "[rows, columns]")
    refused([x[:0], y[:0]], "at least 1 row")
    refused([x, y], "alpha", alpha=-1)
    refused([x, y[:4], y[:1]], "inputs.coef", "3 columns", op="LinearRegressionPredict")
    refused([x, x[:2], y[:3]], "inputs.intercept", "[2]", op="LinearRegressionPredict")
