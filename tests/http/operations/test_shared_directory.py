"""Replicas that share one --data-dir."""

import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service import Server, wait_for
from stored_files import factor_of, packs, put_scaling, stalled, value_of
from test_calibration import LAYER, assert_scale, calibrate, put
from test_models import calling
from test_tensors import bundle, store_negative


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("data")
    pair = [Server(tmp_path_factory.mktemp("replica"), data_dir=data_dir) for _ in range(2)]
    yield pair
    for replica in pair:
        replica.stop()


def test_a_new_name_works_at_once_through_another_replica(replicas):
    for value in range(6):
        a, b = replicas[value % 2], replicas[1 - value % 2]
        a.put_array(f"new{value}", np.full(3, value, np.float32))
        assert value_of(b, f"new{value}") == value
        store_negative(a, [value], f"result{value}", persist=True)
        assert value_of(b, f"result{value}") == -value
        put_scaling(a, f"new{value}", value).ok()
        assert factor_of(b, f"new{value}") == value
        a.put(f"/v1/tensors/new{value}", [7]).ok()
        assert b.get_array(f"new{value}") == 7
        b.delete(f"/v1/tensors/new{value}").ok()
        assert f"new{value}" not in a.tensor_names()
        b.delete(f"/v1/models/new{value}").ok()
        a.get(f"/v1/models/new{value}").error(404)


def test_runs_follow_replacements_and_deletions_and_the_disk_is_freed(replicas):
    a, b = replicas
    before = packs(a.data_dir)
    a.put("/v1/tensors/w", [1]).ok()
    put_scaling(a, "inner", 1).ok()
    b.put("/v1/models/outer", calling("inner")).ok()
    assert (value_of(b, "w"), factor_of(b, "outer")) == (1, 1)
    a.put("/v1/tensors/w", [2]).ok()
    put_scaling(a, "inner", 2).ok()
    wait_for(lambda: (value_of(b, "w"), factor_of(b, "outer")) == (2, 2), "the replacements")
    for path in ("tensors/w", "models/outer", "models/inner"):
        a.delete(f"/v1/{path}").ok()
    wait_for(lambda: (value_of(b, "w"), factor_of(b, "inner")) == (None, None), "the deletions")
    wait_for(lambda: set(packs(a.data_dir)) <= set(before), "the packs to go")


def test_calibrations_through_both_replicas_add_up(replicas):
    a, b = replicas
    put(a, "layer", LAYER)

    def send(top):
        return calibrate(replicas[top % 2], "layer", np.full((1, 16), top)).ok()["calls"]

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(send, range(1, 7))) == [1, 2, 3, 4, 5, 6]
    for replica in replicas:
        replica.get("/v1/models/layer").ok()
        assert_scale(replica, "layer", 6)
    put(b, "layer", LAYER)
    a.get("/v1/models/layer").ok()
    assert_scale(a, "layer", None)


def test_rival_writers_tear_nothing_and_agree_on_the_winner(replicas):
    names = [f"rival/{i}" for i in range(4)]

    def write_and_read(first):
        replica = replicas[first]
        for value in range(first, 20, 2):
            replica.put("/v1/tensors/rival", bundle(4, 5000, value)).ok()
            put_scaling(replica, "rival", value).ok()
            assert value_of(replica, *names) is not None
            assert factor_of(replica, "rival") is not None

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_and_read, range(2)))
    for replica in replicas:
        replica.get("/v1/models/rival").ok()
    [winners] = {(value_of(each, *names), factor_of(each, "rival")) for each in replicas}
    assert set(winners) <= {18, 19}


def test_a_replica_that_stalls_holds_nobody_up(replicas):
    a, b = replicas
    a.put("/v1/tensors/stall", bundle(2, 5000, 1)).ok()
    b.tensor_names()
    with stalled(b):
        for value in (2, 3):
            a.put("/v1/tensors/stall", bundle(2, 5000, value)).ok()
    wait_for(lambda: value_of(b, "stall/0", "stall/1") == 3, "the stalled replica")


def test_a_newer_replicas_pack_is_left_alone(start_server):
    old = start_server()
    new = start_server(data_dir=old.data_dir)
    old.put("/v1/tensors/kept", [1]).ok()
    with stalled(old):
        new.put("/v1/tensors/future", [2]).ok()
        pack = packs(old.data_dir)[-1]
        newer = b"TPSTORE\0" + struct.pack("<HH", 2, 0xFFFD) + b"another layout"
        pack.write_bytes(newer)
    old.put("/v1/tensors/more", [3]).error(503, pack.name, "version 2", "newer tensorpostd")
    wait_for(lambda: "cannot follow" in old.log(), "the log")
    assert old.get_array("kept") == 1 and pack.read_bytes() == newer
