"""The store's files, read as docs/storage.md describes them, and things to store."""

import fcntl
import os
import signal
import struct
from contextlib import contextmanager

import numpy as np
import pytest
from service import wait_for
from test_models import run, scaling

COMMIT, DELETE = 1, 2


def packs(data_dir):
    return sorted(data_dir.glob("tensors/*.pack"))


def drafts(data_dir):
    return sorted(data_dir.glob("tensors/*.draft"))


def unfinished_change(data_dir):
    """The kind of the change that a writer has begun and not ended, or None."""
    slots = struct.iter_unpack("<QQIHHQ", (data_dir / "tensors/changes").read_bytes()[32:])
    _, _, _, kind, is_done, _ = max(slots)
    return None if is_done else kind


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def turn_is_free(data_dir):
    with (data_dir / "tensors/locks").open("r+b") as locks:
        try:
            fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 3)
        except BlockingIOError:
            return False
    return True


@contextmanager
def taking_the_turn(data_dir):
    """As a backup does."""
    with (data_dir / "tensors/locks").open("r+b") as locks:
        fcntl.lockf(locks, fcntl.LOCK_EX, 1)
        yield


@contextmanager
def stalled(server):
    """Frozen, at a moment when it does not have the turn to write."""
    while True:
        with frozen(server):
            if turn_is_free(server.data_dir):
                yield
                return


@contextmanager
def unreadable(pack):
    """Whoever opens the file waits, as for a slow disk. Yields a function that waits for that."""
    with pack.open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, unlike SIGIO

        def take_lease():
            try:
                return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK) == 0
            except BlockingIOError:
                return False
            except OSError as error:
                pytest.skip(f"cannot take a lease on a file: {error}")

        wait_for(take_lease, "the file to be closed")
        yield lambda: wait_for(
            lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the file to be opened"
        )


def put_scaling(client, name, factor):
    return client.put(f"/v1/models/{name}", scaling(factor))


def factor_of(client, name):
    """What the model multiplies by, or None when there is no such model."""
    response = run(client, name)
    return None if response.status == 404 else response.ok()["outputs"][0]["data"][0]


def value_of(client, *names):
    """The one value that fills these tensors, read in one run; None when one is missing."""
    body = {"inputs": [f"@{name}" for name in names], "attributes": {"axis": 0}}
    response = client.post("/v1/ops/concat", body)
    if response.status == 404:
        return None
    [value] = np.unique(response.ok()["outputs"][0]["data"])
    return value
