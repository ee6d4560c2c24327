"""The generated docs are current."""

import subprocess
import sys

import pytest
from service import PROGRAM, ROOT, environment

GENERATOR = ROOT / "scripts/ops_table.py"


@pytest.mark.skipif(not GENERATOR.exists(), reason="a bundle has no docs")
def test_the_table_of_ops_is_current():
    command = [sys.executable, GENERATOR, PROGRAM]
    page = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment()).stdout
    assert page.decode() == (ROOT / "docs/ops.md").read_text("utf-8"), "run `make docs`"
