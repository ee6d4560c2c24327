"""PCAFit and PCATransform, against scikit-learn's singular value decomposition in FP64."""

import numpy as np
import pytest
from learning import ON_GPU, assert_close, post_op, run_op

pytest.importorskip("sklearn")
from sklearn import datasets
from sklearn.decomposition import PCA

SPECTRA = ["explained_variance", "explained_variance_ratio", "singular_values"]


def check(server, x, tolerance=1e-8, **attributes):
    """Components past the rank are arbitrary, so they need only be orthonormal."""
    model = PCA(**attributes, svd_solver="full").fit(x.astype(float))
    ours = run_op(server, "PCAFit", x, **attributes)
    assert list(ours) == ["components", "mean", *SPECTRA]
    components = ours["components"].astype(float)
    rank = (model.singular_values_ > 1e-13 * model.singular_values_[0]).sum()
    assert components.shape == model.components_.shape
    assert_close(components[:rank], model.components_[:rank], tolerance)
    assert_close(components @ components.T, np.eye(len(components)), tolerance)
    assert_close(ours["mean"], model.mean_, tolerance)
    for name in SPECTRA:
        expected = getattr(model, f"{name}_")
        assert_close(ours[name], expected, tolerance)
        np.testing.assert_allclose(ours[name][:rank], expected[:rank], rtol=2 * tolerance)
    return ours, model


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)) * rng.uniform(0.5, 3, columns) + 2


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_bundled_data(server, name):
    x = getattr(datasets, f"load_{name}")().data
    ours, model = check(server, x)
    transformed = run_op(server, "PCATransform", x, ours["components"], ours["mean"])["Y"]
    assert_close(transformed, model.transform(x), 1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_any_shape(server, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([2, 5, 33, 70, 1500]), rng.choice([1, 3, 8, 32, 37, 100])
    attributes = {"n_components": int(rng.integers(min(rows, columns))) + 1} if seed % 2 else {}
    x = table(rows, columns, seed)
    check(server, x, **attributes)
    ours, _ = check(server, x.astype(np.float32), 3e-7, **attributes)
    assert {array.dtype.name for array in ours.values()} == {"float32"}


@pytest.mark.parametrize("shape", [(500, 6), (10, 40)])
def test_far_from_zero(server, shape):
    x = (table(*shape) + 1e5).astype(np.float32)
    ours, _ = check(server, x, 3e-7, n_components=4)
    transformed = run_op(server, "PCATransform", x, ours["components"], ours["mean"])["Y"]
    assert_close(transformed, (x.astype(float) - ours["mean"]) @ ours["components"].T, 1e-6)
    check(server, table(*shape) + 1e9, 1e-5, n_components=4)


@pytest.mark.parametrize("columns", [8, 60])
def test_tiny_variances_keep_their_digits(server, columns):
    rotation = np.linalg.qr(table(columns, 8, seed=1))[0]
    check(server, table(40, 8) * np.logspace(4, -5, 8) @ rotation.T, 1e-5, n_components=8)


def test_a_share_of_the_variance(server):
    ours, _ = check(server, datasets.load_digits().data.astype(np.uint8), n_components=0.9)
    assert len(ours["components"]) == 21


def test_a_constant_table_explains_nothing(server):
    ours = run_op(server, "PCAFit", np.full((5, 3), 0.1))
    assert ours["mean"].tolist() == [0.1] * 3
    assert not any(ours[name].any() for name in SPECTRA)
    assert_close(ours["components"] @ ours["components"].T, np.eye(3), 1e-12)


def test_no_components(server):
    assert run_op(server, "PCAFit", table(5, 3), n_components=0)["components"].shape == (0, 3)


@pytest.mark.skipif(not ON_GPU, reason="slow on the CPU")
@pytest.mark.parametrize("shape", [(200_003, 70), (2000, 600), (200, 20_000)])
def test_large(server, shape):
    x = table(*shape).astype(np.float32)
    ours, _ = check(server, x, 3e-7, n_components=20)
    again = run_op(server, "PCAFit", x, n_components=20)
    assert again["components"].tobytes() == ours["components"].tobytes()


def test_bad_input_is_named(server):
    x = table(6, 4)
    for count in (5, -1, 1.5):
        post_op(server, "PCAFit", [x], {"n_components": count}).error(400, "n_components", "to 4")
    post_op(server, "PCAFit", [x[:1]]).error(400, "at least 2 row")
    post_op(server, "PCATransform", [x, x[:2, :3], x[0]]).error(400, "components", "4 columns")
    post_op(server, "PCATransform", [x, x[:2], x[:2]]).error(400, "inputs.mean", "[4]")
    x[4, 1] = -np.inf
    post_op(server, "PCAFit", [x]).error(400, "Infinity", "row 4, column 1")
