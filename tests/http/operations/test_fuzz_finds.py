"""Replays what the fuzzers have found, and some of their seeds, through their targets."""

import subprocess
import sys
from pathlib import Path

import pytest
from service import PATIENCE_S, PROGRAM, ROOT

pytest.importorskip("onnx")

REPLAY = Path(PROGRAM).with_name("fuzz_replay")
FOLDER = ROOT / "tests/fuzz"
FUZZERS = ["request", "npy", "safetensors", "onnx", "csv", "qasm", "forest", "fusion"]
SEEDS_REPLAYED = 10


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    subprocess.run([sys.executable, FOLDER / "seeds.py", folder], check=True)
    return folder / "seeds"


@pytest.mark.parametrize("fuzzer", FUZZERS)
def test_finds_stay_mended(seeds, fuzzer):
    files = sorted((seeds / fuzzer).iterdir())[:SEEDS_REPLAYED]
    assert files
    files += sorted((FOLDER / "finds" / fuzzer).glob("*"))
    done = subprocess.run(
        [REPLAY, fuzzer, *files], capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, done.stdout[-300:] + done.stderr[-5000:]
    assert f"replayed {len(files)} files" in done.stdout
