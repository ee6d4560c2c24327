"""KMeansFit and KMeansPredict, against scikit-learn in FP64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from learning import ON_GPU, assert_close, post_op, run_op

pytest.importorskip("sklearn")
from sklearn import datasets
from sklearn.cluster import KMeans


def check(server, x, init=None, **attributes):
    """The same start must lead through the same iterations."""
    given = {} if init is None else {"init": init.astype(float), "n_clusters": len(init)}
    model = KMeans(**attributes, **given).fit(x.astype(float))
    ours = run_op(server, "KMeansFit", x, *([] if init is None else [init]), **attributes)
    tolerance = 1e-7 if x.dtype == np.float32 else 1e-12
    assert list(ours) == ["cluster_centers", "labels", "inertia", "n_iter"]
    np.testing.assert_array_equal(ours["labels"], model.labels_)
    assert_close(ours["cluster_centers"], model.cluster_centers_, tolerance)
    assert ours["inertia"] == pytest.approx(model.inertia_, rel=1e-6, abs=1e-20)
    assert ours["n_iter"] == model.n_iter_
    return ours


def blobs(rows, columns, seed=0):
    return datasets.make_blobs(rows, columns, centers=6, cluster_std=3, random_state=seed)[0]


def nearest(x, centres):
    return ((x.astype(float)[:, None] - centres) ** 2).sum(-1).argmin(1)


@pytest.mark.parametrize(("name", "count"), [("iris", 3), ("wine", 8), ("digits", 10)])
@pytest.mark.parametrize("seed", [0, 42])
def test_bundled_data(server, name, count, seed):
    """Their values lie on a grid, so rounding may break ties either way."""
    x = getattr(datasets, f"load_{name}")().data
    ours = run_op(server, "KMeansFit", x, n_clusters=count, random_state=seed)
    expected = KMeans(count, random_state=seed).fit(x).inertia_
    assert ours["inertia"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("seed", range(16))
def test_any_shape_from_the_same_random_state(server, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([600, 777, 1300]), [1, 2, 7, 16, 20, 50, 64, 131][seed % 8]
    x = blobs(rows, columns, seed).astype([np.float32, np.float64][seed // 8])
    settings = {
        "n_init": ["auto", 2, 3][seed % 3],
        "max_iter": [300, 4][seed % 2],
        "tol": [1e-4, 0][seed > 10],
    }
    check(server, x, n_clusters=int(rng.choice([1, 2, 5, 9])), random_state=seed, **settings)


@pytest.mark.parametrize("count", [1, 31, 33, 200])
def test_from_given_centres(server, count):
    x = blobs(900, 5)
    check(server, x, x[:count])


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_far_from_zero(server, dtype, offset):
    x = (blobs(800, 4) + offset).astype(dtype)
    check(server, x, n_clusters=6, random_state=2**32 - 1)


def test_fine_clusters_within_distant_groups(server):
    x = blobs(600, 3) + np.where(np.arange(600) % 2, 1e5, -1e5)[:, None]
    check(server, x.astype(np.float32), x[:10].astype(np.float32), tol=0)


def test_an_empty_cluster_takes_the_farthest_row(server):
    x = blobs(300, 3)
    check(server, x, np.r_[x[:2], [[1e3] * 3], x[2:4]])


def test_many_empty_clusters_are_all_filled(server):
    x = blobs(500, 3)
    init = np.repeat(x[:1], 40, axis=0)
    moved = run_op(server, "KMeansFit", x, init, max_iter=1)["cluster_centers"]
    assert_close(moved[1:], x[np.argsort(-((x - x[0]) ** 2).sum(1))[:39]], 1e-12)
    assert len(set(run_op(server, "KMeansFit", x, init)["labels"])) == 40


def test_fewer_distinct_rows_than_clusters(server):
    x = np.tile(blobs(3, 2), (7, 1))
    ours = run_op(server, "KMeansFit", x, n_clusters=5, random_state=0)
    assert ours["inertia"] == 0 and ours["n_iter"] <= 2
    np.testing.assert_array_equal(ours["cluster_centers"][ours["labels"]], x)


def test_as_many_clusters_as_rows(server):
    x = np.arange(18, dtype=np.int32).reshape(9, 2) ** 2
    ours = run_op(server, "KMeansFit", x, n_clusters=9)
    assert sorted(ours["labels"]) == list(range(9)) and ours["inertia"] == 0
    assert ours["cluster_centers"].dtype == np.float64


def test_only_a_random_state_repeats_the_bits(server):
    x = np.random.default_rng(0).random((1000, 5), np.float32)

    def centres(**attributes):
        ours = run_op(server, "KMeansFit", x, n_clusters=20, max_iter=5, **attributes)
        return ours["cluster_centers"].tobytes()

    assert centres(random_state=7) == centres(random_state=7) != centres(random_state=8)
    assert centres() != centres()


@pytest.mark.skipif(not ON_GPU, reason="slow on the CPU")
@pytest.mark.parametrize(("rows", "columns", "count"), [(100_003, 64, 70), (300_000, 3, 2)])
def test_large(server, rows, columns, count):
    x = blobs(rows, columns)
    ours = check(server, x, n_clusters=count, max_iter=8, random_state=1)
    again = run_op(server, "KMeansFit", x, n_clusters=count, max_iter=8, random_state=1)
    assert again["cluster_centers"].tobytes() == ours["cluster_centers"].tobytes()


@pytest.mark.skipif(not ON_GPU, reason="slow on the CPU")
def test_so_many_centres_that_rows_go_in_slabs(server):
    x = blobs(200_000, 100).astype(np.float32)
    ours = run_op(server, "KMeansFit", x, x[:20_000], max_iter=1)
    sample = np.arange(5, len(x), 3001)
    expected = [nearest(x[[row]], ours["cluster_centers"])[0] for row in sample]
    np.testing.assert_array_equal(ours["labels"][sample], expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_predictions_far_from_zero(server, dtype):
    x = (blobs(333, 70) + 1e6).astype(dtype)
    centres = x[:40] + 0.25
    labels = run_op(server, "KMeansPredict", x, centres)["labels"]
    np.testing.assert_array_equal(labels, nearest(x, centres))


@pytest.mark.parametrize("columns", [3, 16, 64, 90])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_rows_just_off_a_border_take_the_nearer_side(server, columns, scale):
    """By margins from far below what BF16 resolves to far above it."""
    rng = np.random.default_rng(columns)
    centres = rng.normal(size=(40, columns)) * scale
    ends = centres[rng.integers(40, size=(2, 200))]
    share = 0.5 + np.logspace(-9, -1, 200)[:, None]
    x = (share * ends[0] + (1 - share) * ends[1]).astype(["float32", "float64"][columns % 3 > 0])
    labels = run_op(server, "KMeansPredict", x, centres)["labels"]
    np.testing.assert_array_equal(labels, nearest(x, centres))


def test_the_first_of_equal_centres_wins(server):
    centres = np.tile(blobs(5, 3).round(), (16, 1))
    labels = run_op(server, "KMeansPredict", centres, centres)["labels"]
    np.testing.assert_array_equal(labels, np.arange(80) % 5)


def test_concurrent_predictions_keep_their_own_answers(server):
    x = blobs(200, 4).astype(np.float32)
    server.put_array("kmeans/centres", x[:7])
    x[[57, 58], 1] = np.nan

    def predict(start):
        response = post_op(server, "KMeansPredict", [x[start : start + 5], "@kmeans/centres"])
        if start == 55:
            return response.error(400, "NaN", "row 2")
        labels = np.frombuffer(response.binary, np.int64)
        return np.testing.assert_array_equal(labels, nearest(x[start : start + 5], x[:7]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(predict, list(range(0, 200, 5)) * 3))
    server.delete("/v1/tensors/kmeans/centres").ok()


def test_an_endless_fit_ends_at_its_deadline(server):
    attributes, parameters = {"n_init": 2**31 - 1}, {"timeout_ms": 100}
    post_op(server, "KMeansFit", [blobs(500, 3)], attributes, parameters=parameters).error(504)


def test_bad_input_is_named(server):
    x = blobs(10, 3)

    def refused(inputs, *mentions, op="KMeansFit", **attributes):
        post_op(server, op, inputs, attributes).error(400, *mentions)

    refused([x], "n_clusters", "10 rows", n_clusters=11)
    for name, value in [("n_clusters", 0), ("n_init", 0), ("max_iter", 0), ("tol", -1)]:
        refused([x], f"attributes.{name}", **{name: value})
    refused([x], "random_state", "4294967295", random_state=-1)
    refused([x, x[:2]], "inputs.init", "2 rows", n_clusters=3)
    refused([x, x[:2, :2]], "inputs.init", "3 columns")
    refused([x, x[:0]], "cluster_centers", op="KMeansPredict")
    holed = x.copy()
    holed[6, 2] = np.nan
    refused([holed], "inputs.X", "NaN", "row 6, column 2")
    refused([x, holed[4:]], "inputs.init", "NaN", "row 2, column 2")
    refused([holed, x[:3]], "inputs.X", "NaN", "row 6", op="KMeansPredict")
    refused([holed, blobs(40, 3)], "inputs.X", "NaN", "row 6", op="KMeansPredict")
    refused([x, holed[5:]], "inputs.cluster_centers", "NaN", "row 1", op="KMeansPredict")
