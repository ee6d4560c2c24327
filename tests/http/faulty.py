"""The test build of the server, and the controls that make things go wrong in it."""

import ctypes
import mmap
from contextlib import contextmanager

from service import PROGRAM, Server


class Controls(ctypes.Structure):
    """As in tests/faults/controls.h."""

    _fields_ = [
        (name, ctypes.c_longlong)
        for name in [
            "countdown",
            "wants_novel",
            "keeps_failing",
            "failures",
            "plan_salt",
            "litter",
            "breaks_device",
            "breaks_idle_device",
        ]
    ]


class FaultyServer(Server):
    program = PROGRAM + "_faulty"

    def __init__(self, directory, *flags, **settings):
        path = directory / "controls"
        path.write_bytes(bytes(ctypes.sizeof(Controls)))
        with path.open("r+b") as file:
            self.controls = Controls.from_buffer(mmap.mmap(file.fileno(), 0))
        super().__init__(directory, *flags, env={"TEST_CONTROLS": str(path)}, **settings)

    @contextmanager
    def armed(self, **settings):
        """Sets controls for the block, in which every plan is built anew."""
        self.controls.failures = 0
        self.controls.plan_salt += 1
        for name, value in settings.items():
            setattr(self.controls, name, value)
        try:
            yield
        finally:
            for name in settings:
                setattr(self.controls, name, 0)
