"""What the report says of attention: its memory, and which algorithm ran."""

import pytest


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
