"""Random circuits as Qiskit and Cirq export them, against those libraries' own simulators.

tests/cases/exported.json holds them with a few numbers each. Where the libraries are installed,
whole states are compared too.
"""

import json
import runpy

import numpy as np
import pytest
from service import ROOT
from state_reference import ON_GPU, assert_near, run_circuit

CASES = json.loads((ROOT / "tests/cases/exported.json").read_text(encoding="utf-8"))
GROUPS = ["Qiskit 2", "Qiskit 3", "Cirq", "ctrl"]
SHOTS = 2000
# Cirq writes angles with twelve digits, and Qiskit rounds them to fractions of pi.
TOLERANCE = 1e-8


def run(client, case, outputs, **attributes):
    inputs = {"angles": np.array(case["angles"])} if case.get("angles") else None
    attributes["qubit_order"] = case["order"]
    return run_circuit(client, case["qasm"], inputs, outputs, **attributes)


def overlaps_of(state):
    places = np.arange(len(state))
    return np.exp(1j * np.outer(np.sqrt([2, 3, 4]), places**2 + places)) @ state


def assert_same_state(got, want, case):
    """The exporters drop global phases."""
    turn = 1 if case["keeps_phase"] else np.exp(1j * np.angle(np.vdot(got, want)))
    assert np.abs(got * turn - want).max() < TOLERANCE, case["name"]


def assert_counts_fit(got, chances, case):
    """A chi-squared test that pools the rare outcomes. It would fail once in millions of seeds."""
    counts = np.zeros(len(chances))
    bits = got["outcomes"].astype(int)
    if "overlaps" in case and case["order"] == "big":
        bits = bits[:, ::-1]
    counts[bits @ (1 << np.arange(bits.shape[1]))] = got["counts"]
    assert counts.sum() == SHOTS and not counts[chances < 1e-12].any(), case["name"]

    order = np.argsort(chances)
    bins = np.minimum(np.cumsum(chances[order]) * 16, 15).astype(int)
    seen, due = (np.bincount(bins, each[order]) for each in (counts, SHOTS * chances))
    assert ((seen - due) ** 2 / np.maximum(due, 10)).sum() < 65, case["name"]


@pytest.mark.parametrize("group", GROUPS)
def test_states_and_counts(server, group):
    cases = [case for case in CASES if case["name"].startswith(group)]
    assert len(cases) >= (50 if group == "ctrl" else 200)
    for seed, case in enumerate(cases):
        outputs = ["outcomes", "counts"] + ["state"] * ("overlaps" in case)
        got = run(server, case, outputs, shots=SHOTS, seed=seed)
        if "overlaps" in case:
            want = np.array(case["overlaps"]).view(complex)
            assert_same_state(overlaps_of(got["state"]), want, case)
        chances = np.abs(got["state"]) ** 2 if "overlaps" in case else np.array(case["chances"])
        assert_counts_fit(got, chances, case)


def test_whole_states_match_the_libraries(server):
    pytest.importorskip("qiskit")
    pytest.importorskip("cirq")
    exports = runpy.run_path(ROOT / "tests/cases/generate/exported.py")["exports"]
    for export in exports():
        if export.state is not None:
            case = vars(export)
            assert_same_state(run(server, case, ["state"])["state"], export.state, case)


@pytest.mark.skipif(not ON_GPU, reason="compares a GPU with the CPU")
@pytest.mark.parametrize(("datatype", "tolerance"), [("COMPLEX64", 2e-6), ("COMPLEX128", 1e-13)])
def test_the_gpu_agrees_with_the_cpu(server, start_server, datatype, tolerance):
    cpu = start_server()
    for case in CASES:
        attributes = {"shots": 50, "seed": 1, "datatype": datatype}
        ours, its = (
            run(each, case, ["probabilities", "state", "samples"], **attributes)
            for each in (server, cpu)
        )
        if datatype == "COMPLEX128":  # in FP32, a draw may fall on the other side of a boundary
            np.testing.assert_array_equal(ours["samples"], its["samples"], case["name"])
        if datatype == "COMPLEX128" or "overlaps" in case:
            assert_near(ours["state"], its["state"], tolerance)
            assert_near(ours["probabilities"], its["probabilities"], tolerance)
