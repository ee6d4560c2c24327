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
