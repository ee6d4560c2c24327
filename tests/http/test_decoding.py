"""A model's past becomes a cache of fixed capacity, however the file spells it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from generation import arrays, assert_cached, assert_scores, by_item, count_steps, integers, node
from service import DEVICES
from small_decoder import WORDS, SmallDecoder

ON_GPU = DEVICES.startswith("cuda")
TOLERANCES = {"native": 1e-4, "fp16": 1e-2, "bf16": 8e-2}
PROMPT = 4


def draw_prompt(batch):
    """Most items start with padding."""
    prompt = np.random.default_rng(batch).integers(WORDS, size=(batch, PROMPT))
    return prompt, (np.arange(PROMPT) >= np.arange(batch)[:, None] % PROMPT).astype(np.int64)


def check(server, decoder, batch=3, count=8, precision="native", **settings):
    prompt, mask = draw_prompt(batch)
    request = decoder.request(prompt, count, mask, precision=precision, **settings)
    reply = server.post("/v1/run", request).ok()
    tokens, scores = by_item(reply)
    logits = decoder.evaluate(np.hstack([prompt, tokens[:, :-1]]), mask)[0]
    assert_scores(scores, logits[:, PROMPT - 1 :], TOLERANCES[precision])
    assert "sampling" in settings or np.array_equal(tokens, scores.argmax(-1))
    return reply


SPELLINGS = [{"positions": kind} for kind in ("given", "length", "summed", "total")]
SPELLINGS += [{"mask": kind} for kind in ("sliced", "flattened", "scattered", "windowed")]
SPELLINGS += [{"attention": "op"}, {"shared": 1}, {"shared": 4, "size": 6}]


@pytest.mark.parametrize("spelling", SPELLINGS, ids=str)
def test_each_spelling_gets_a_cache(server, spelling):
    assert_cached(check(server, SmallDecoder(server, **spelling)), 1)


@pytest.mark.parametrize(
    ("spelling", "cause"), [({"attention": "capped"}, "past_key"), ({"mask": "turned"}, "Slice")]
)
def test_what_is_not_recognised_runs_slowly_and_says_why(server, spelling, cause):
    reply = check(server, SmallDecoder(server, **spelling), count=4)
    assert count_steps(reply, "kv_cache") == 0
    assert cause in " ".join(reply["report"]["warnings"])


@pytest.mark.parametrize(
    "settings", [{"precision": "fp16"}, {"precision": "bf16"}, {"fusion": False}]
)
def test_parameters(server, settings):
    assert_cached(check(server, SmallDecoder(server), batch=1, **settings), 1)


@pytest.mark.skipif(not ON_GPU, reason="for the GPU's kernels")
@pytest.mark.parametrize(
    ("size", "batch", "count"), [(6, 2, 700), (64, 9, 300), (80, 40, 150), (256, 16, 80)]
)
def test_long_caches(server, size, batch, count):
    decoder = SmallDecoder(server, size, places=1024)
    for precision in ("native", "fp16"):
        assert_cached(check(server, decoder, batch, count, precision), 1)


def test_a_like_request_builds_no_plan(server):
    decoder = SmallDecoder(server)
    report = [check(server, decoder, count=count)["report"] for count in (8, 11)][-1]
    assert report["plan"] == "cached"
    assert (report["cuda_graph"] == "none") == (DEVICES == "cpu")


def test_loops_at_once_have_their_own_caches(server):
    decoder = SmallDecoder(server)
    requests = [decoder.request([[word, 1, 2]], 30) for word in range(6)]
    alone = [server.post("/v1/run", request).ok()["outputs"] for request in requests]
    with ThreadPoolExecutor(len(requests)) as pool:
        together = pool.map(lambda request: server.post("/v1/run", request).ok(), requests)
    assert [reply["outputs"] for reply in together] == alone


def test_a_seed_draws_anew_at_each_step(server):
    decoder = SmallDecoder(server)
    sampling = {"temperature": 1e4, "seed": 3}
    first, second = (by_item(check(server, decoder, 1, 20, sampling=sampling))[0] for _ in range(2))
    assert np.array_equal(first, second) and len(np.unique(first)) > 8


@pytest.mark.parametrize(
    ("limits", "capacity", "advice"),
    [({"places": 11}, None, "model"), ({"mask": "sliced", "triangle": 11}, None, "model")]
    + [({}, 11, "repeat.capacity"), ({"attention": "capped"}, 11, "repeat.capacity")],
    ids=["positions", "mask", "request", "uncached"],
)
def test_a_full_cache_ends_the_loop(server, limits, capacity, advice):
    decoder = SmallDecoder(server, **limits)
    request = decoder.request([[1, 2, 3, 4]], 8) | {"outputs": [{"name": "token", "store": "word"}]}
    request["repeat"] |= {"capacity": capacity} if capacity else {}
    server.post("/v1/run", request).ok()
    kept = server.get("/v1/tensors/word").ok()
    request["repeat"]["count"] = 10**9
    request["inputs"]["input_ids"] = integers([[4, 3, 2, 1]])
    server.post("/v1/run", request).error(400, "step 8", "cache is full", "11 tokens", advice)
    assert server.get("/v1/tensors/word").ok() == kept


@pytest.mark.parametrize("last", [3, 7])
def test_until_leaves_the_presents_of_its_step(server, last):
    """Step 7 is also the last that the cache has room for."""
    decoder = SmallDecoder(server, places=11)
    prompt, mask = draw_prompt(2)
    request = decoder.request(prompt, 100, mask)
    request["inputs"]["end"] = last
    request["nodes"].append(node("Equal", ["repeat.index", "end"], "ends"))
    request["repeat"]["until"] = "ends"
    request["outputs"] += [{"name": name, "last": True} for name in ("present_value", "next_mask")]
    outputs = arrays(server.post("/v1/run", request).ok())
    text = np.hstack([prompt, outputs["token"][:-1, :, 0].T])
    assert text.shape == (2, PROMPT + last)
    assert_scores(outputs["present_value"], decoder.evaluate(text, mask)[2], 1e-5)
    assert outputs["next_mask"].tolist() == np.hstack([mask, np.ones((2, last + 1))]).tolist()


def test_a_stored_graph_keeps_the_loop_and_its_empty_pasts(server):
    request = SmallDecoder(server).request(draw_prompt(1)[0], 8)
    wanted = server.post("/v1/run", request).ok()["outputs"]
    prompt, request["inputs"]["input_ids"] = request["inputs"]["input_ids"], {"shape": [1, -1]}
    server.put("/v1/models/generator", request).ok()
    reply = server.post("/v1/models/generator/run", {"inputs": {"input_ids": prompt}}).ok()
    assert reply["outputs"] == wanted
    assert_cached(reply, 1)


def test_stored_presents_continue_a_text(server):
    decoder = SmallDecoder(server)
    whole = by_item(server.post("/v1/run", decoder.request([[5, 6]], 12)).ok())[0]
    request = decoder.request([[5, 6]], 5)
    feed = request["repeat"]["feed"]
    request["outputs"] = [{"name": value, "store": f"chat/{name}"} for name, value in feed.items()]
    server.post("/v1/run", request).ok()
    request = decoder.request([[0]], 7)
    request["inputs"] |= {name: f"@chat/{name}" for name in feed}
    for _ in range(2):
        reply = server.post("/v1/run", request).ok()
        assert_cached(reply, 1)
        assert by_item(reply)[0].tolist() == whole[:, 5:].tolist()


def test_a_table_of_the_requests_own_is_not_the_models_positions(server):
    decoder = SmallDecoder(server)
    request = decoder.request([[1, 2, 3]], 6)
    request["inputs"]["forced"] = (1000 * np.eye(6, WORDS)).tolist()
    sample = next(each for each in request["nodes"] if each.get("op") == "Sample")
    sample["inputs"] = ["steered"]
    request["nodes"][:0] = [
        node("Gather", ["forced", "repeat.index"], "push"),
        node("Add", ["scores", "push"], "steered"),
    ]
    reply = server.post("/v1/run", request).ok()
    assert_cached(reply, 1)
    assert by_item(reply)[0].tolist() == [list(range(6))]


def test_words_in_a_cycle_are_not_positions(server):
    decoder = SmallDecoder(server, places=WORDS + 8)
    request = decoder.request([[1]], WORDS + 4)
    request["inputs"]["period"] = integers([[7]])
    request["nodes"].append(node("Mod", ["repeat.index", "period"], "forced"))
    request["repeat"]["feed"]["input_ids"] = "forced"
    assert_cached(server.post("/v1/run", request).ok(), 1)


@pytest.mark.parametrize(
    ("nodes", "size"),
    [
        (
            [node("Div", ["n", "four"], "fours"), node("Mod", ["fours", "four"], "size")],
            lambda n: n // 4 % 4,
        ),
        (
            [node("Equal", ["n", "eight"], "is"), node("Where", ["is", "four", "one"], "size")],
            lambda n: 4 if n == 8 else 1,
        ),
    ],
    ids=["periodic", "once"],
)
def test_a_size_that_comes_back_is_not_taken_for_fixed(server, nodes, size):
    """It is alike for the first tokens and for the cache's last."""
    request = SmallDecoder(server).request([[1, 2, 3]], 8)
    numbers = {"zero": 0, "one": 1, "four": 4, "eight": 8}
    request["inputs"] |= {name: integers(number) for name, number in numbers.items()}
    request["nodes"] += [
        node("Size", ["next_mask"], "n"),
        *nodes,
        node("Range", ["zero", "size", "one"], "range"),
        node("Size", ["range"], "count"),
    ]
    request["outputs"] = ["count"]
    request["repeat"]["capacity"] = 21
    counts = arrays(server.post("/v1/run", request).ok())["count"]
    assert counts.tolist() == [size(n) for n in range(4, 12)]


def test_a_present_that_also_feeds_another_input(server):
    request = SmallDecoder(server).request([[1, 2, 3]], 4)
    request["inputs"]["copy"] = request["inputs"]["past_key"]
    request["repeat"]["feed"]["copy"] = "present_key"
    request["nodes"].append(node("Max", ["past_key", "copy"], "either"))
    request["nodes"][0]["inputs"]["past_key"] = "either"
    reply = server.post("/v1/run", request).ok()
    plain = server.post("/v1/run", SmallDecoder(server).request([[1, 2, 3]], 4)).ok()
    assert_scores(by_item(reply)[1], by_item(plain)[1], 1e-5)
