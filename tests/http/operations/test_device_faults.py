"""A device that is lost, and requests that ask too much of one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from service import DEVICES, PATIENCE_S, wait_for

RELU = {"inputs": [[-1, 2]]}


def relu(server):
    return server.post("/v1/ops/Relu", RELU)


def test_a_lost_device_fails_readiness_and_ends_the_server(start_faulty_server, start_server):
    server = start_faulty_server(devices=DEVICES)
    server.put_array("kept", np.arange(4, dtype=np.float32))
    relu(server).ok()

    server.controls.breaks_device = 1
    relu(server).error(503, "lost until the server restarts")
    server.get("/v2/health/ready").error(503, "a device has failed")
    assert server.process.wait(PATIENCE_S) == 1
    server.killed = True
    assert "is lost until the server restarts" in server.log()
    assert "Sanitizer" not in server.log()

    restarted = start_server(devices=DEVICES, data_dir=server.data_dir)
    reply = restarted.post("/v1/ops/Neg", {"inputs": ["@kept"]}).ok()
    assert reply["outputs"][0]["data"] == [0, -1, -2, -3]


def test_a_device_that_dies_while_idle_fails_readiness(start_faulty_server):
    server = start_faulty_server("--drain-delay", 600, devices=DEVICES)
    try:
        server.get("/v2/health/ready").ok()
        server.controls.breaks_idle_device = 1
        wait_for(lambda: server.get("/v2/health/ready").status != 200, "readiness to fail")
        server.get("/v2/health/ready").error(503, "a device has failed")
        wait_for(
            lambda: "a supervisor restarts the server" in server.log(), "the server to give up"
        )
    finally:
        server.kill()


def test_a_request_too_big_for_the_device_leaves_the_others_unharmed(server):
    [device] = server.get("/v1/devices").ok()["devices"][:1]
    too_many = device["memory"]["total"] // 4 + 1
    greedy = {
        "inputs": {"x": [1], "shape": [too_many]},
        "nodes": [{"op": "Expand", "inputs": ["x", "shape"], "outputs": ["y"]}],
        "outputs": [{"name": "y", "store": "faults/huge"}],
    }
    server.post("/v1/ops/Relu", RELU | {"outputs": [{"name": "Y", "store": "faults/held"}]}).ok()

    def take_turn(turn):
        if turn % 4 == 0:
            server.post("/v1/run", greedy).error(507)
        else:
            reply = server.post("/v1/ops/Add", {"inputs": ["@faults/held", [turn]]}).ok()
            assert reply["outputs"][0]["data"] == [turn, turn + 2]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(take_turn, range(80)))
    assert "faults/huge" not in server.tensor_names()
    server.get("/v2/health/ready").ok()
