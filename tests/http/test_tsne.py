"""TSNE, against scikit-learn and against the definition of what it minimises."""

import numpy as np
import pytest
from service import DEVICES, wait_for

pytest.importorskip("sklearn")
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.manifold import TSNE, trustworthiness
from sklearn.manifold._t_sne import _joint_probabilities_nn
from sklearn.neighbors import NearestNeighbors

on_gpu = pytest.mark.skipif(not DEVICES.startswith("cuda"), reason="too slow on the CPU")


def post(server, x, **attributes):
    server.put_array("tsne/x", np.asarray(x))
    return server.post("/v1/ops/TSNE", {"inputs": {"X": "@tsne/x"}, "attributes": attributes})


def embed(server, x, **attributes):
    embedding, divergence = post(server, x, **attributes).ok()["outputs"]
    assert (embedding["name"], divergence["name"]) == ("embedding", "kl_divergence")
    assert divergence["shape"] == []
    return np.reshape(embedding["data"], embedding["shape"]), divergence["data"][0]


def blobs(rows, columns, seed=0):
    return datasets.make_blobs(rows, columns, centers=5, cluster_std=3, random_state=seed)[0]


def true_divergence(x, embedding, perplexity):
    """From scikit-learn's affinities, and every pair of the embedding."""
    count = min(len(x) - 1, int(3 * perplexity + 1))
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x - x.mean(0))
    distances = search.kneighbors_graph(mode="distance")
    distances.data **= 2
    p = _joint_probabilities_nn(distances, perplexity, 0).tocoo()
    freedom = max(embedding.shape[1] - 1, 1)

    def similarity(squared):
        return (1 + squared / freedom) ** (-(freedom + 1) / 2)

    parts = np.array_split(embedding, len(x) // 1000 + 1)
    total = sum(similarity(cdist(part, embedding, "sqeuclidean")).sum() for part in parts) - len(x)
    q = similarity(((embedding[p.row] - embedding[p.col]) ** 2).sum(1)) / total
    return np.sum(p.data * np.log(np.maximum(p.data, 1e-300) / q))


@pytest.mark.parametrize(
    "rows, columns, components, perplexity",
    [
        (2, 2, 2, 1),
        (7, 3, 3, 2),
        (33, 1, 1, 5),
        (70, 200, 2, 69),
        (129, 7, 3, 10),
        (600, 5, 2, 3.5),
        pytest.param(1500, 20, 2, 400, marks=on_gpu),
        pytest.param(4097, 33, 3, 30, marks=on_gpu),
        pytest.param(5000, 9, 1, 30, marks=on_gpu),
        pytest.param(26000, 6, 2, 5, marks=on_gpu),
    ],
)
def test_the_divergence_is_that_of_the_embedding(server, rows, columns, components, perplexity):
    """A wrong neighbour, width or sum would show in it."""
    x = blobs(rows, columns)
    settings = {"n_components": components, "perplexity": perplexity, "max_iter": 300}
    embedding, divergence = embed(server, x, **settings)
    assert embedding.shape == (rows, components)
    assert divergence == pytest.approx(true_divergence(x, embedding, perplexity), abs=5e-3)


@pytest.mark.parametrize("components", [1, 2, 3])
def test_slow_steps_follow_scikit_learns(server, components):
    """At usual rates the descent is chaotic, and any rounding leads elsewhere."""
    x = blobs(60, 4)
    settings = {"n_components": components, "perplexity": 8, "max_iter": 270}
    settings |= {"learning_rate": 0.005, "early_exaggeration": 4, "min_grad_norm": 0}
    expected = TSNE(**settings, angle=0).fit_transform(x)
    embedding, _ = embed(server, x, **settings)
    assert np.abs(expected).max() > 1e-3  # ten times the start
    np.testing.assert_allclose(embedding, expected, atol=0.02 * np.abs(expected).max())


TABLES = {
    "iris": lambda: datasets.load_iris().data,
    "wine": lambda: datasets.load_wine().data,
    "cancer": lambda: datasets.load_breast_cancer().data,
    "digits": lambda: datasets.load_digits().data,
    "some digits": lambda: datasets.load_digits().data[:250],
    "swiss roll": lambda: datasets.make_swiss_roll(1000, random_state=0)[0],
}


@pytest.mark.parametrize(
    "table, components",
    [("iris", 2), ("wine", 1), ("some digits", 2), pytest.param("iris", 3, marks=on_gpu)]
    + [pytest.param(name, 2, marks=on_gpu) for name in ("cancer", "digits", "swiss roll")],
)
def test_it_is_as_trustworthy_as_scikit_learn(server, table, components):
    x = TABLES[table]()
    theirs = TSNE(components, random_state=0).fit(x)
    embedding, divergence = embed(server, x, n_components=components)
    assert trustworthiness(x, embedding) >= trustworthiness(x, theirs.embedding_) - 0.01
    assert divergence <= 1.1 * true_divergence(x, theirs.embedding_.astype(float), 30) + 0.05


@pytest.mark.parametrize("offset, scale", [(1e9, 1), (0, 1e-100), (0, 1e100)])
def test_units_and_offsets_do_not_matter(server, offset, scale):
    x = blobs(80, 4)
    embedding, divergence = embed(server, x * scale + offset, perplexity=10, max_iter=300)
    assert divergence == pytest.approx(true_divergence(x, embedding, 10), abs=5e-3)


def test_an_outlier_hides_no_detail(server):
    x = blobs(100, 4).astype(np.float32)
    x[0] = 1e12
    embedding, _ = embed(server, x, perplexity=10, init="random", random_state=0)
    assert trustworthiness(x[1:], embedding[1:]) > 0.95


def test_equal_rows_stay_together(server):
    labels = np.arange(300) % 2
    x = np.stack([labels, 3 * labels], 1).astype(np.uint8)
    embedding, _ = embed(server, x, perplexity=5, max_iter=300)
    nearest = NearestNeighbors(n_neighbors=5).fit(embedding).kneighbors()[1]
    assert (labels[nearest] == labels[:, None]).all()
    constant, _ = embed(server, np.ones((40, 3), np.float32), perplexity=5)
    assert (constant == 0).all()


@pytest.mark.parametrize("rows", [80, pytest.param(20000, marks=on_gpu)])
def test_a_random_state_gives_the_same_bits(server, rows):
    x = blobs(rows, 5).astype(np.float32)

    def run(**attributes):
        return embed(server, x, max_iter=300, **attributes)[0].tobytes()

    assert run(init="random", random_state=1) == run(init="random", random_state=1)
    assert run(init="random", random_state=1) != run(init="random", random_state=2)
    assert run(init="random") != run(init="random")
    assert run() == run(learning_rate="auto")


def test_it_stops_when_the_gradient_is_small(server):
    """Each stage ends at its first check."""
    x = blobs(40, 3)
    short, _ = embed(server, x, min_grad_norm=1e9, max_iter=250)
    endless, _ = embed(server, x, min_grad_norm=1e9, max_iter=2_000_000_000)
    assert (short == endless).all()


def test_a_long_run_shows_progress_and_can_be_stopped(server):
    server.put_array("tsne/long", blobs(300, 3))
    attributes = {"max_iter": 10**9, "min_grad_norm": 0, "n_iter_without_progress": 10**9}
    request = {"inputs": {"X": "@tsne/long"}, "attributes": attributes}
    server.post("/v1/ops/TSNE", request | {"parameters": {"timeout_ms": 100}}).error(504)
    job = server.post("/v1/ops/TSNE", request, {"Prefer": "respond-async"}).headers["Location"]
    assert wait_for(lambda: server.get(job).ok()["progress"], "progress") < 1
    server.delete(job).ok()
    wait_for(lambda: server.get(job).ok()["state"] == "cancelled", "the run to stop")


@pytest.mark.parametrize(
    "attributes, words",
    [
        ({"perplexity": 40}, ["attributes.perplexity", "40 rows"]),
        ({"perplexity": 0}, ["attributes.perplexity", "above 0"]),
        ({"n_components": 4}, ["attributes.n_components", "1 to 3"]),
        ({"n_components": 3}, ["attributes.n_components", "random"]),
        ({"max_iter": 249}, ["attributes.max_iter", "250"]),
        ({"learning_rate": 0}, ["attributes.learning_rate", "above 0"]),
        ({"learning_rate": "fast"}, ["learning_rate"]),
        ({"learning_rate": 1e30}, ["attributes.learning_rate", "lower"]),
        ({"early_exaggeration": 0.5}, ["attributes.early_exaggeration"]),
        ({"min_grad_norm": -1}, ["attributes.min_grad_norm"]),
    ],
)
def test_bad_attributes_are_named(server, attributes, words):
    post(server, blobs(40, 2), **attributes).error(400, *words)


def test_bad_tables_are_named(server):
    x = blobs(40, 3)
    x[17, 2] = np.nan
    post(server, x).error(400, "NaN", "row 17")
    post(server, x[:1]).error(400, "inputs.X", "at least 2")
    post(server, x[:, 0]).error(400, "inputs.X", "[rows, columns]")
    post(server, np.zeros((40000, 2), np.int8), perplexity=30000).error(413, "perplexity")
