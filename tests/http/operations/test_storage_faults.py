"""Kills in mid-write, a full disk, and damaged models. TEST_KILLS sets the number of kills."""

import itertools
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import numpy as np
import pytest
from service import npy_bytes, wait_for
from stored_files import (
    COMMIT,
    DELETE,
    drafts,
    factor_of,
    frozen,
    packs,
    put_scaling,
    stalled,
    unfinished_change,
    value_of,
)
from test_calibration import LAYER, assert_scale, calibrate, put
from test_models import scaling
from test_tensors import MIB, bundle, flip

KILLS = int(os.environ.get("TEST_KILLS", "6"))
MOMENTS = {
    "a draft": drafts,
    "a commit": lambda data_dir: unfinished_change(data_dir) == COMMIT,
    "a deletion": lambda data_dir: unfinished_change(data_dir) == DELETE,
}


class Writer:
    """Changes one name over and over, and knows what it may hold. None stands for deleted."""

    def __init__(self, path, body, read, deletes):
        self.path, self.body, self.read = path, body, read
        self.values = (None if deletes and i % 3 == 0 else i % 250 for i in itertools.count(1))
        self.acknowledged = self.sent = None

    def write_until_cut_off(self, server):
        while True:
            self.sent = next(self.values)
            try:
                if self.sent is not None:
                    server.put(self.path, self.body(self.sent)).ok()
                elif self.acknowledged is not None:
                    server.delete(self.path).ok()
            except (OSError, HTTPException):
                return
            self.acknowledged = self.sent

    def check(self, servers):
        [found] = {self.read(server) for server in servers}
        assert found in (self.acknowledged, self.sent), self.path
        self.acknowledged = self.sent = found


def read_bundle(server):
    names = [name for name in server.tensor_names() if name.startswith("net/")]
    assert len(names) in (0, 4)
    return value_of(server, *names) if names else None


def make_writers():
    return [
        Writer("/v1/tensors/net", lambda value: bundle(4, 9000, value), read_bundle, False),
        Writer(
            "/v1/tensors/w",
            lambda value: npy_bytes(np.full(20_000, value, np.uint8)),
            lambda server: value_of(server, "w"),
            True,
        ),
        Writer("/v1/models/m", scaling, lambda server: factor_of(server, "m"), True),
    ]


def kill_during(server, moment, seeded):
    """It looks while the server is frozen, so the kill falls at just that moment."""

    def kill_if_there():
        time.sleep(seeded.uniform(0, 0.002))  # so that the looks do not keep step with the writes
        with frozen(server):
            if MOMENTS[moment](server.data_dir):
                server.kill()
        return server.killed

    try:
        wait_for(kill_if_there, moment)
    finally:
        server.kill()


@pytest.mark.parametrize("survivors", [0, 1])
def test_kills_in_mid_write_lose_and_tear_nothing(start_server, tmp_path, survivors):
    seeded = random.Random(survivors)
    writers = make_writers()
    others = [start_server(data_dir=tmp_path) for _ in range(survivors)]
    server = start_server(data_dir=tmp_path)
    kept = []
    for moment in itertools.islice(itertools.cycle(MOMENTS), KILLS // 2):
        kept.append(len(kept))
        server.put(f"/v1/tensors/kept{kept[-1]}", [kept[-1]]).ok()
        with ThreadPoolExecutor(len(writers)) as pool:
            running = [pool.submit(writer.write_until_cut_off, server) for writer in writers]
            kill_during(server, moment, seeded)
            for each in running:
                each.result()
        if others:
            wait_for(lambda: not any(left(tmp_path) for left in MOMENTS.values()), "the survivor")
        server = start_server(data_dir=tmp_path)
        assert not drafts(tmp_path) and "damaged" not in server.log()
        for other in others:
            other.get("/v1/models").ok()  # makes it look
        for writer in writers:
            writer.check([server, *others])
    assert [server.get_array(f"kept{i}") for i in kept] == kept
    wait_for(lambda: len(packs(tmp_path)) <= len(kept) + len(writers), "dead packs to go")


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path]
    mounted = subprocess.run(command, capture_output=True, text=True)
    if mounted.returncode != 0:
        pytest.skip(f"cannot mount a tmpfs: {mounted.stderr.strip()}")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_disk_with_no_block_left_loses_nothing_and_can_be_emptied(small_disk, start_server):
    first = start_server(data_dir=small_disk)
    first.put("/v1/tensors/net", bundle(2, MIB // 4, 1)).ok()
    put(first, "layer", LAYER)
    calibrate(first, "layer", np.full((1, 16), 2)).ok()
    first.put("/v1/tensors/net", bundle(2, MIB, 2)).error(507, "disk is full")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2 * MIB))

    first.put("/v1/tensors/net/0", [3]).error(507, "disk is full")
    first.put("/v1/models/layer", LAYER).error(507, "disk is full")
    calibrate(first, "layer", np.full((1, 16), 5)).error(507, "disk is full")
    stored = {"inputs": [[4]], "outputs": [{"name": "Y", "store": "net/0", "persist": True}]}
    first.post("/v1/ops/relu", stored).error(507, "disk is full")
    assert not drafts(small_disk)
    first.kill()

    server = start_server(data_dir=small_disk)
    assert (server.get_array("net/0") == 1).all()
    assert_scale(server, "layer", 2)
    server.delete("/v1/tensors/net/0").ok()
    server.put("/v1/tensors/small", [5]).ok()
    assert server.tensor_names() == ["net/1", "small"]


def test_small_tensors_that_share_blocks_give_them_back(small_disk, start_server):
    server = start_server(data_dir=small_disk)
    server.put("/v1/tensors/net", bundle(200, 3000, 1)).ok()
    [first] = packs(small_disk)
    server.put("/v1/tensors/net", bundle(199, 3000, 2)).ok()
    # The header, the last tensor and the index are left: 15 kB of 615.
    wait_for(lambda: first.stat().st_blocks * 512 <= 6 * 4096, "the blocks to be freed")
    assert (value_of(server, "net/199"), value_of(server, "net/198")) == (1, 2)


def test_a_damaged_model_is_named_and_its_predecessor_stays_gone(start_server):
    first = start_server()
    peer = start_server(data_dir=first.data_dir)
    with stalled(peer):  # it keeps the replaced files on the disk
        files = {}
        for name in ("header", "data"):
            put_scaling(first, name, 1).ok()
            put_scaling(first, name, 2).ok()
            files[name] = packs(first.data_dir)[-1]
        put(first, "calibrated", LAYER)
        calibrate(first, "calibrated", np.ones((1, 16))).ok()
        files["calibrated"] = packs(first.data_dir)[-1]
        first.kill()
        peer.kill()
    flip(files["header"], 20)
    flip(files["data"], 70)
    flip(files["calibrated"], 0)
    (first.data_dir / "tensors/changes").write_bytes(b"junk")

    server = start_server(data_dir=first.data_dir)
    server.get("/v1/models/header").error(404, "damaged file")
    server.get("/v1/models/data").error(503, files["data"].name, "PUT it again")
    server.get("/v1/models/calibrated").error(503, "calibration is lost", files["calibrated"].stem)
    assert "changes is damaged" in server.log()
    for name, file in files.items():
        assert f"{file} is damaged" in server.log() and file.with_suffix(".damaged").exists()
        put_scaling(server, name, 3).ok()
        assert factor_of(server, name) == 3
