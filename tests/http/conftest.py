"""Fixtures for the tests over HTTP.

TENSORPOSTD names the program (build/bin/tensorpostd), and TEST_DEVICES its devices (cpu).
"""

from contextlib import ExitStack

import pytest
from service import DEVICES, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The server that tests share, on TEST_DEVICES. Give stored tensors names of your own."""
    shared = Server(tmp_path_factory.mktemp("shared"), devices=DEVICES)
    yield shared
    shared.stop()


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts private servers: start_server(*flags, devices="cpu", data_dir=None, env=None).

    A GPU is slow to open, so pass devices=DEVICES only where the test is about the device.
    """
    with ExitStack() as stack:

        def start(*flags, **settings):
            private = Server(tmp_path_factory.mktemp("private"), *flags, **settings)
            stack.callback(private.stop)
            return private

        yield start
