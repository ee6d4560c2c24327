"""Allocations that fail, one at a time. A request must then be refused for lack of memory, or be
answered rightly. A crash fails it, and so does a leak, which LeakSanitizer finds at the exit.

TEST_ALLOCATIONS=all takes every case in tests/cases, and every allocation of the chosen ones.
"""

import http.client
import itertools
import os

import pytest
from service import DEVICES
from test_cases import all_cases, check_step, send_step

THOROUGH = os.environ.get("TEST_ALLOCATIONS") == "all"
DEVICE = "cpu-sim" if DEVICES == "cpu" else DEVICES
CASES = {case.id: case.values[0] for case in all_cases()}
SMALL = ["core: softmax"]
VARIED = [
    "core: replay sees a replaced stored tensor",
    "core: a result stays on the server",
    "learning: a CSV with a text label",
    "learning: k-means from given centres",
    "loops: until keeps the last step",
    "models: a model over the inference protocol",
    "quantum: counts",
]
RAN_OUT = {507: "memory", 503: "thread"}


def without_report(step):
    """Short of memory, a run may do without a capture, or take another kernel."""
    kept = {k: v for k, v in step.get("expect", {}).items() if k not in ("report", "algorithm")}
    return step | {"expect": kept}


def run_until_refused(server, steps):
    for step in steps:
        try:
            response = send_step(server, step)
        except (ConnectionError, http.client.IncompleteRead):  # no memory even for an error
            assert server.controls.failures > 0 and server.process.poll() is None, server.log()
            return
        if server.controls.failures > 0 and response.status in RAN_OUT:
            response.error(response.status, RAN_OUT[response.status])
            return
        check_step(response, without_report(step))


def sweep(server, steps, settings):
    """Runs the steps under each of the settings, until one of those makes nothing fail. Returns
    how many did."""
    for count, setting in enumerate(settings):
        with server.armed(**setting):
            run_until_refused(server, steps)
        if server.controls.failures == 0:
            return count


def check_unharmed(server):
    for step in CASES["core: replay sees a replaced stored tensor"]:
        check_step(send_step(server, step), without_report(step))
    assert server.get("/v1/devices").ok()["devices"][0]["jobs_in_flight"] == 0


@pytest.mark.parametrize("keeps_failing", [0, 1], ids=["alone", "with all after it"])
@pytest.mark.parametrize("name", SMALL + VARIED if THOROUGH else SMALL)
def test_each_allocation_in_turn(start_faulty_server, name, keeps_failing):
    server = start_faulty_server(devices=DEVICE)
    settings = ({"countdown": n, "keeps_failing": keeps_failing} for n in itertools.count(1))
    assert sweep(server, CASES[name], settings) > 20, "allocations are not being failed"
    check_unharmed(server)


def test_each_allocation_of_making_and_using_a_template(start_faulty_server):
    server = start_faulty_server("--threads", 1, devices=DEVICE)
    server.put("/v1/tensors/w", [1.0, 2.0]).ok()
    expect = {"outputs": [{"data": [4, 6]}]}
    for count in itertools.count(1):
        body = {"id": count, "inputs": [[3, 4], "@w"]}
        step = {"request": "POST /v1/ops/Add", "json": body, "expect": expect}
        for _ in range(2):
            check_step(send_step(server, step), step)
        with server.armed(countdown=count):
            run_until_refused(server, [step, step])
        check_step(send_step(server, step), step)
        if server.controls.failures == 0:
            break
    assert count > 20, "allocations are not being failed"


def test_each_place_that_allocates(start_faulty_server):
    server = start_faulty_server(devices=DEVICE)
    novel = itertools.repeat({"wants_novel": 1})
    failures = 0
    for name in CASES if THOROUGH else VARIED:
        print(name)
        failures += sweep(server, CASES[name], novel)
    assert failures > 300
    print(f"{failures} places failed")
    check_unharmed(server)
