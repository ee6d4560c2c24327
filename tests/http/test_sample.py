"""Sample, against the distribution that its attributes describe."""

import math

import numpy as np
import pytest
from binary import Raw, raw_outputs, run_raw
from service import DEVICES

TYPES = {"float16": "FP16", "float32": "FP32", "float64": "FP64"}
VOCABULARY = 50257


def post(client, logits, rows=1, **attributes):
    """Draws `rows` times from each row of the logits."""
    raw = Raw(TYPES[logits.dtype.name], list(logits.shape), logits.tobytes())
    shape = [rows, *logits.shape]
    nodes = [
        {"op": "Expand", "inputs": ["x"], "outputs": ["many"], "attributes": {"shape": shape}},
        {"op": "Sample", "inputs": ["many"], "outputs": ["index"], "attributes": attributes},
    ]
    return run_raw(client, {"x": raw}, nodes, ["index"], {})


def draw(client, logits, rows=1, **attributes):
    raw = raw_outputs(post(client, logits, rows, **attributes))["index"]
    assert (raw.datatype, raw.shape) == ("INT64", [rows, *logits.shape[:-1]])
    return np.frombuffer(raw.data, np.int64).reshape(raw.shape)


def distribution(logits, temperature=1, top_k=0, top_p=1):
    order = np.argsort(-logits, kind="stable")[: top_k or None]
    weights = np.exp((logits[order].astype(np.float64) - logits.max()) / temperature)
    weights[weights.cumsum() - weights >= top_p * weights.sum()] = 0
    chances = np.zeros(len(logits))
    chances[order] = weights / weights.sum()
    return chances


def assert_fits(indices, chances):
    """Pearson's test, over runs of words in order of their chance, at about one in a million."""
    assert (chances[indices] > 0).all()
    order = np.argsort(-chances)
    cells = np.empty(len(chances), int)
    cells[order] = (chances[order].cumsum() - chances[order]) * min(len(indices) // 20, 100)
    cells = np.minimum(cells, cells[chances > 0].max())
    expected = np.bincount(cells, chances) * len(indices)
    seen = np.bincount(cells[indices], minlength=len(expected))[expected > 0]
    expected = expected[expected > 0]
    spread = 2 / (9 * max(len(expected) - 1, 1))
    bound = 2 / (9 * spread) * (1 - spread + 4.75 * math.sqrt(spread)) ** 3
    assert ((seen - expected) ** 2 / expected).sum() <= bound


SETTINGS = [
    {},
    {"temperature": 0.5},
    {"temperature": 3, "top_k": 7},
    {"top_p": 0.8},
    {"temperature": 1.5, "top_k": 20, "top_p": 0.7},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_draws_fit_their_distribution(server, settings):
    logits = np.random.default_rng(0).normal(-100, 1.5, 40).astype(np.float32)
    logits[3] = -np.inf
    chances = distribution(logits, **settings)
    indices = draw(server, logits, 10000, seed=1, **settings)
    assert_fits(indices, chances)
    assert set(indices) >= set(np.flatnonzero(chances > 0.002))


@pytest.mark.parametrize("settings", [SETTINGS[0], {"top_k": 900, "top_p": 0.9}], ids=str)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_whole_vocabulary(server, settings, dtype):
    logits = np.random.default_rng(1).normal(0, 2.5, VOCABULARY).astype(dtype)
    indices = draw(server, logits, 4000 if DEVICES.startswith("cuda") else 100, seed=2, **settings)
    assert_fits(indices, distribution(logits, **settings))


@pytest.mark.parametrize("dtype", TYPES)
def test_greedy_takes_the_first_of_the_largest(server, dtype):
    logits = np.random.default_rng(2).integers(-9, 9, (2, 3, 20011)).astype(dtype)
    logits[0, 0, -1], logits[0, 1, 15000] = 10, np.inf
    for settings in ({"temperature": 0}, {"top_k": 1}, {"top_p": 0}):
        assert np.array_equal(draw(server, logits, **settings)[0], logits.argmax(-1))


def test_limits_cut_between_equals(server):
    flat = np.zeros(3000, np.float32)
    assert set(draw(server, flat, 200, top_k=3, seed=0)) == {0, 1, 2}
    assert set(draw(server, flat[:4], 200, top_p=0.5, seed=0)) == {0, 1}
    assert set(draw(server, flat[:4], 200, top_k=99, seed=0)) == {0, 1, 2, 3}


def test_extreme_temperatures(server):
    logits = np.array([1, 3, 2, -np.inf, 0], np.float32)
    assert set(draw(server, logits, 200, temperature=1e-300, seed=0)) == {1}
    assert set(draw(server, logits, 200, temperature=1e300, seed=0)) == {0, 1, 2, 4}
    assert set(draw(server, logits, 200, temperature=1e300, top_k=2, seed=0)) == {1, 2}


def test_a_seed_fixes_the_draws_on_every_device(server, start_server):
    logits = np.random.default_rng(3).normal(0, 1, (8, VOCABULARY)).astype(np.float32)
    first = draw(server, logits, seed=5, top_p=0.95)
    assert np.array_equal(first, draw(start_server(), logits, seed=5, top_p=0.95))
    assert not np.array_equal(first, draw(server, logits, seed=6, top_p=0.95))
    assert not np.array_equal(draw(server, logits), draw(server, logits))


def test_refusals(server):
    logits = np.zeros((2, 3), np.float32)
    for name, value in [("temperature", -1), ("top_k", -1), ("top_p", 1.5), ("top_p", "NaN")]:
        post(server, logits, **{name: value}).error(400, name)
    post(server, logits[:, :0]).error(400, "last axis")
    for bad in ([0, np.nan, 0], [-np.inf] * 3):
        logits[1] = bad
        for temperature in (0, 1):
            post(server, logits, temperature=temperature).error(400, "row 1", "NaN", "-Infinity")
