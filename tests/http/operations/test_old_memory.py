"""Memory is reused between keys without being cleared, so no result may depend on what it held.

The test build fills every buffer, and the arena before every run, with a chosen byte. Results must
be the same to the bit for two such bytes. TEST_LITTER=all adds every case in tests/cases.
"""

import json
import os

import pytest
from service import DEVICES
from test_cases import all_cases, send_step

THOROUGH = os.environ.get("TEST_LITTER") == "all"
PADDED = ("core", "learning", "loops", "models", "quantum", "attention", "recurrent")
LITTERS = [0x01, 0x7B]  # as floats, tiny and huge; both are finite, so neither hides in a maximum
SEEDS = ["seed", "random_state"]


def outcome(response):
    """All of a reply but its report."""
    if not response.body.startswith(b"{"):
        return response.body
    reply = json.loads(response.body[: response.text_size], parse_float=str)
    return {key: reply.get(key) for key in ("outputs", "data", "code")}, response.binary


def check_same(server, steps):
    outcomes = []
    for litter in LITTERS:
        with server.armed(litter=litter):
            outcomes.append([outcome(send_step(server, step)) for step in steps])
    assert outcomes[0] == outcomes[1], steps[-1]["request"]


def seeded_example(op):
    names = [attribute["name"] for attribute in op["attributes"]]
    seeds = {name: 1 for name in SEEDS if name in names}
    attributes = seeds | op["example"].get("attributes", {})
    body = op["example"] | {"attributes": attributes}
    return {"request": f"POST /v1/ops/{op['name']}", "json": body}


@pytest.fixture
def littered(start_faulty_server):
    return start_faulty_server("--memory-limit", "256MiB", devices=DEVICES)


def test_no_op_shows_what_its_memory_held(littered):
    ops = littered.get("/v1/ops").ok()["ops"]
    assert len(ops) > 100
    for op in ops:
        check_same(littered, [seeded_example(op)])


def test_no_case_shows_what_its_memory_held(littered):
    cases = [case for case in all_cases() if THOROUGH or case.id.startswith(PADDED)]
    assert len(cases) > 100
    for case in cases:
        check_same(littered, case.values[0])
