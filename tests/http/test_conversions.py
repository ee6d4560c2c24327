"""Stored weights are converted to a product's precision once, and again when they are replaced."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(3)
X = RANDOM.uniform(-1, 1, (3, 32)).astype(np.float32)


def linear(server, weight, precision):
    body = {"inputs": [X.tolist(), weight], "parameters": {"precision": precision}}
    reply = server.post("/v1/ops/Linear", body).ok()
    return reply["outputs"][0]["data"], reply["report"]["step_count"]


@pytest.mark.parametrize("precision", ["bf16", "int8", "fp8"])
def test_stored_weights_give_the_same_answer_in_fewer_steps(server, precision):
    for _ in range(3):
        weight = RANDOM.uniform(-1, 1, (16, 32)).astype(np.float32)
        server.put_array("conversions/w", weight)
        sent, sent_steps = linear(server, weight.tolist(), precision)
        np.testing.assert_allclose(sent, (X @ weight.T).ravel(), atol=0.3)
        for _ in range(3):
            stored, stored_steps = linear(server, "@conversions/w", precision)
            assert stored == sent
            assert stored_steps < sent_steps


def test_plans_share_a_copy_which_goes_with_its_tensor(start_server):
    server = start_server()

    def in_use():
        return server.get("/v1/devices").ok()["devices"][0]["memory"]["in_use"]

    def run(rows):
        body = {"inputs": [[[1] * 512] * rows, "@w"], "parameters": {"precision": "bf16"}}
        assert server.post("/v1/ops/Linear", body).ok()["outputs"][0]["data"][0] == 512

    weight = np.ones((256, 512), np.float32)
    server.put_array("w", weight)
    run(1)
    with_copy = in_use()
    run(2)
    assert in_use() == with_copy
    server.delete("/v1/tensors/w").ok()
    assert in_use() == with_copy - weight.nbytes - weight.nbytes // 2
