"""Attention's memory, which algorithm ran, and masks that no generated case has."""

import numpy as np
import pytest
from loops import arrays, tensor
from service import DEVICES

ON_GPU = DEVICES.startswith("cuda")


def attend(server, length, backward=False, **parameters):
    """The report of causal attention on one head of ones."""
    x = {"datatype": "FP16", "shape": [1, 1, length, 8], "data": [1] * (8 * length)}
    inputs = {"Q": x, "K": x, "V": x} | ({"Y.grad": 1} if backward else {})
    body = {"inputs": inputs, "attributes": {"is_causal": True}, "parameters": parameters}
    return server.post("/v1/ops/Attention", body).ok()["report"]


@pytest.mark.parametrize("backward", [False, True])
def test_only_flash_needs_memory_in_line_with_the_length(server, backward):
    def growth(algorithm):
        short, long = (attend(server, n, backward, algorithm=algorithm) for n in (128, 1024))
        return long["memory_bytes"] / short["memory_bytes"]

    assert growth("flash") <= 8.5
    if server.get("/v1/devices").ok()["devices"][0]["name"].startswith("cpu"):
        assert growth("unfused") > 30  # on a GPU, cuBLASLt's workspace can hide this


def test_every_step_of_unfused_attention_is_reported_as_such(server):
    steps = attend(server, 4, backward=True, algorithm="unfused")["algorithms"]
    products = [step for step in steps if step["provider"] in ("openblas", "cublaslt")]
    assert sum(step["count"] for step in products) >= 2
    assert {(step["algorithm"], step["chosen_by"]) for step in products} == {("unfused", "request")}


def test_flash_reports_its_fallback_from_int8(server):
    report = attend(server, 4, algorithm="flash", precision="int8")
    assert report["precision"]["compute"] == ["fp16"]


def test_a_workspace_limit_too_small_for_flash_leaves_unfused(start_server):
    cpu = start_server()
    steps = attend(cpu, 64, workspace_limit=8192)["algorithms"]
    assert "unfused" in {step["algorithm"] for step in steps}
    body = {"inputs": [[[[[1]]]]] * 3, "parameters": {"algorithm": "flash", "workspace_limit": 0}}
    cpu.post("/v1/ops/Attention", body).error(400, "workspace_limit", "those that do: unfused")


@pytest.mark.parametrize("mask", [[True], [[0.5], [1]], True])
def test_a_mask_broadcasts_to_no_keys(server, mask):
    none = {"datatype": "FP32", "shape": [1, 1, 0, 1], "data": []}
    inputs = {"Q": [[[[1], [2]]]], "K": none, "V": none, "attn_mask": mask}
    assert server.post("/v1/ops/Attention", {"inputs": inputs}).ok()["outputs"][0]["data"] == [0, 0]


def masked_gradients(q, k, v, mask, seed):
    """Of Q, K, V and the mask. The scores are FP32's, in which a huge mask leaves nothing else."""
    scale = q.shape[-1] ** -0.5
    scores = (scale * q @ k.swapaxes(2, 3) + mask).astype(np.float32).astype(np.float64)
    top = scores.max(-1, keepdims=True)
    weights = np.exp(scores - top) / np.exp(scores - top).sum(-1, keepdims=True)
    pull = seed @ v.swapaxes(2, 3)
    slopes = weights * (pull - (weights * pull).sum(-1, keepdims=True))
    passed = scale * slopes * (top > -1e8 if ON_GPU else 1)
    return passed @ k, passed.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ seed, slopes


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("huge", [np.finfo(np.float32).min, -1e9 if ON_GPU else -1e30])
def test_flash_gradients_of_rows_that_a_finite_mask_swamps(server, huge, causal, packed):
    """One item is padded on the left, and one is all padding."""
    q, k, v, seed = np.random.default_rng(0).normal(size=(4, 2, 3, 6, 8)).astype(np.float32)
    mask = np.where(np.arange(6) < [[3], [6]], huge, 0).astype(np.float32).reshape(2, 1, 1, 6)
    future = np.triu(np.full((6, 6), -np.inf if causal else 0.0), 1)
    *expected, slopes = masked_gradients(q, k, v, mask + future, seed)

    def arranged(heads):
        return heads.swapaxes(1, 2).reshape(2, 6, 24) if packed else heads

    given = {"Q": q, "K": k, "V": v, "Y.grad": seed}
    body = {
        "inputs": {name: tensor(arranged(value)) for name, value in given.items()},
        "attributes": {"is_causal": causal, "q_num_heads": 3, "kv_num_heads": 3},
        "parameters": {"algorithm": "flash"},
    }
    body["inputs"]["attn_mask"] = tensor(mask)
    actual = arrays(server.post("/v1/ops/Attention", body).ok())
    for name, gradient in zip("QKV", expected, strict=True):
        np.testing.assert_allclose(actual[f"{name}.grad"], arranged(gradient), atol=1e-4)
    np.testing.assert_allclose(
        actual["attn_mask.grad"], slopes.sum((1, 2), keepdims=True), atol=1e-4
    )
