"""Fixtures for the tests over HTTP.

TENSORPOSTD names the program (build/bin/tensorpostd), and TEST_DEVICES its devices (cpu).
TEST_KERNEL_CACHE names a folder in which shared servers keep compiled kernels between runs.
"""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from faulty import FaultyServer
from service import DEVICES, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The server that tests share, on TEST_DEVICES. Give stored tensors names of your own."""
    directory = tmp_path_factory.mktemp("shared")
    if cache := os.environ.get("TEST_KERNEL_CACHE"):
        kernels = Path(cache).resolve() / "kernels"
        kernels.mkdir(parents=True, exist_ok=True)
        (directory / "data/cache").mkdir(parents=True)
        (directory / "data/cache/kernels").symlink_to(kernels)
    shared = Server(directory, devices=DEVICES)
    yield shared
    shared.stop()


def start(stack, tmp_path_factory, kind, *flags, **settings):
    private = kind(tmp_path_factory.mktemp("private"), *flags, **settings)
    stack.callback(private.stop)
    return private


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts private servers: start_server(*flags, devices="cpu", data_dir=None, env=None).

    A GPU is slow to open, so pass devices=DEVICES only where the test is about the device.
    """
    with ExitStack() as stack:
        yield partial(start, stack, tmp_path_factory, Server)


@pytest.fixture
def start_faulty_server(tmp_path_factory):
    """The same as start_server, for the build in which tests make things go wrong."""
    with ExitStack() as stack:
        yield partial(start, stack, tmp_path_factory, FaultyServer)
