"""Circuit's samples and counts, and what it does with measurements in mid-circuit."""

from collections import Counter

import numpy as np
import pytest
from state_reference import (
    ON_GPU,
    PAULIS,
    TOLERANCES,
    apply,
    arrays_of,
    assert_near,
    post_circuit,
    program,
    random_gates,
    run_circuit,
    simulate,
    spreading,
    zero_state,
)

COIN = program(8, ["h q;", "c = measure q;"], bits=8)


def as_numbers(rows):
    return rows.astype(np.int64) @ (1 << np.arange(rows.shape[-1]))


def assert_fits(numbers, probabilities):
    """Pearson's test, at six standard deviations, with the rare outcomes pooled."""
    seen = np.bincount(numbers, minlength=len(probabilities))
    assert not seen[probabilities < 1e-12].any()
    expected = probabilities * len(numbers)
    rare = expected < 10
    deviations = [*(seen - expected)[~rare], (seen - expected)[rare].sum()]
    statistic = np.sum(np.square(deviations) / [*expected[~rare], max(expected[rare].sum(), 10)])
    assert statistic < len(deviations) + 6 * np.sqrt(2 * len(deviations)) + 6


@pytest.mark.parametrize("datatype", TOLERANCES)
@pytest.mark.parametrize("qubits", [1, 4, 7, 13] + [19] * ON_GPU)
def test_samples_fit_the_distribution(server, qubits, datatype):
    gates = spreading(qubits) + random_gates(np.random.default_rng(qubits), qubits, 12)
    qasm = program(qubits, gates)
    got = run_circuit(server, qasm, None, ["samples"], shots=20_000, seed=1, datatype=datatype)
    assert_fits(as_numbers(got["samples"]), abs(simulate(zero_state(qubits), gates)) ** 2)


@pytest.mark.parametrize("order", ["little", "big"])
def test_columns_are_classical_bits(server, order):
    body = ["x q[0];", "c[3] = measure q[0];", "c[1] = measure q[0];", "c[1] = measure q[2];"]
    qasm = program(3, body, bits=5)
    got = run_circuit(server, qasm, None, ["samples"], shots=2, qubit_order=order)
    assert got["samples"].tolist() == [[0, 0, 0, 1, 0]] * 2


@pytest.mark.parametrize("bits", [3, 63, 64, 130])
def test_counts_tally_the_samples_of_each_set(server, bits):
    places = [0, bits // 2, bits - 1]
    body = ["ry(a0) q;", *(f"c[{place}] = measure q[{i}];" for i, place in enumerate(places))]
    inputs, names = (
        {"angles": [[0], [1.5], [0.4], [1.5], [np.pi]]},
        ["samples", "outcomes", "counts"],
    )
    got = run_circuit(server, program(3, body, 1, bits), inputs, names, shots=300, seed=0)
    assert got["outcomes"].shape == (5, 8, bits)
    assert not np.array_equal(got["samples"][1], got["samples"][3])
    for samples, outcomes, counts in zip(*got.values(), strict=True):
        rows, times = np.unique(samples, axis=0, return_counts=True)
        assert outcomes.tolist() == rows.tolist() + [[0] * bits] * (8 - len(rows))
        assert counts.tolist() == times.tolist() + [0] * (8 - len(rows))


def test_a_seed_repeats_and_none_is_fresh(server):
    def draw(**seed):
        return run_circuit(server, COIN, None, ["samples"], shots=20, **seed)["samples"].tobytes()

    assert len({draw(seed=5) for _ in range(4)}) == 1
    assert len({draw(seed=0), draw(seed=5), draw(), draw(), draw(), draw()}) == 6


def test_counts_reuse_the_plan(server):
    replies = [post_circuit(server, COIN, shots=31).ok() for _ in range(2)]
    assert [reply["report"]["plan"] for reply in replies] == ["built", "cached"]


def test_counts_feed_later_nodes_of_a_stored_graph(server):
    circuit = {"op": "Circuit", "inputs": [], "outputs": ["", "", "", "", "", "counts"]}
    nodes = [
        circuit | {"attributes": {"qasm": COIN, "shots": 77}},
        {"op": "ReduceSum", "inputs": ["counts"], "outputs": ["total"]},
    ]
    server.put("/v1/models/coins", {"inputs": {}, "nodes": nodes}).ok()
    outputs = server.post("/v1/models/coins/run", {"inputs": {}}).ok()["outputs"]
    server.delete("/v1/models/coins").ok()
    assert [(output["name"], output["data"]) for output in outputs] == [("total", [77])]


def random_steps(rng, qubits, bits):
    """Each is (the bit that must be set or None, then a gate, or a qubit and its bit or None)."""
    steps = [(None, gate) for gate in spreading(qubits)]
    for gate in random_gates(rng, qubits, 24):
        condition = int(rng.integers(bits)) if rng.random() < 0.4 else None
        bit = int(rng.integers(bits)) if rng.random() < 0.8 else None
        steps.append((condition, (gate.target, bit) if rng.random() < 0.3 else gate))
    return steps + [(None, (qubit, qubit)) for qubit in range(2)]


def step_text(condition, action):
    if isinstance(action, tuple):
        qubit, bit = action
        text = f"reset q[{qubit}];" if bit is None else f"c[{bit}] = measure q[{qubit}];"
    else:
        text = action.qasm()
    return text if condition is None else f"if (c[{condition}]) {{ {text} }}"


def branches_after(record, state, action):
    if not isinstance(action, tuple):
        return [(record, simulate(state, [action]))]
    qubit, bit = action
    zero, one = (apply(state, np.diag(kept), qubit) for kept in ([1, 0], [0, 1]))
    if bit is None:
        return [(record, zero), (record, apply(one, PAULIS["X"], qubit))]
    return [(record & ~(1 << bit), zero), (record | 1 << bit, one)]


def exact_distribution(qubits, bits, steps):
    """Follows every branch, with its probability as the square of its norm."""
    branches = [(0, zero_state(qubits))]
    for condition, action in steps:
        grown = []
        for record, state in branches:
            runs = condition is None or record >> condition & 1
            grown += branches_after(record, state, action) if runs else [(record, state)]
        branches = [(record, state) for record, state in grown if np.linalg.norm(state) > 1e-9]
    totals = Counter()
    for record, state in branches:
        totals[record] += np.vdot(state, state).real
    return np.array([totals[record] for record in range(1 << bits)])


@pytest.mark.parametrize("seed", range(12))
def test_measurements_resets_and_conditions(server, seed):
    steps = random_steps(np.random.default_rng(seed), 3, 4)
    qasm = program(3, [step_text(*step) for step in steps], bits=4)
    attributes = {"datatype": [*TOLERANCES][seed % 2], "qubit_order": ["little", "big"][seed // 6]}
    got = run_circuit(server, qasm, None, ["samples"], shots=1500, seed=seed, **attributes)
    assert_fits(as_numbers(got["samples"]), exact_distribution(3, 4, steps))


def teleportation(qubits):
    far = qubits - 1
    body = ["ry(a0) q[0];", "h q[1];", f"cx q[1], q[{far}];", "cx q[0], q[1];", "h q[0];"]
    body += ["c[0] = measure q[0];", "c[1] = measure q[1];", "reset q[0];", "reset q[1];"]
    body += [f"if (c[1]) x q[{far}];", f"if (c[0]) z q[{far}];"]
    return program(qubits, body, inputs=1, bits=2)


@pytest.mark.parametrize("qubits", [3, 14])
@pytest.mark.parametrize("shots", [0, 7])
def test_teleportation(server, qubits, shots):
    angles = np.array([[0.3], [2.0]])
    names, strings = ["state", "probabilities", "expectations"], ["X" + "I" * (qubits - 1)]
    got = run_circuit(
        server, teleportation(qubits), {"angles": angles}, names, observables=strings, shots=shots
    )
    want = np.zeros((2, 1 << qubits))
    want[:, [0, 1 << qubits - 1]] = np.hstack([np.cos(angles / 2), np.sin(angles / 2)])
    assert_near(got["state"], want, 1e-14)
    assert_near(got["probabilities"], want**2, 1e-14)
    assert_near(got["expectations"], np.sin(angles), 1e-14)


def test_chunks_change_no_draw_and_means_are_over_the_shots(server):
    qasm = program(2, ["h q[0];", "c[0] = measure q[0];", "cx q[0], q[1];"], bits=1)
    inputs = {"initial_state": np.eye(3, 4, dtype=complex)[[0, 1, 0]]}
    names = ["state", "probabilities", "expectations", "samples"]
    whole, cut = (
        run_circuit(server, qasm, inputs, names, limit, observables=["ZI"], shots=50, seed=3)
        for limit in [{}, {"workspace_limit": 4000}]
    )
    for name in names:
        assert_near(cut[name], whole[name], 1e-14)
    bits = whole["samples"][..., 0].astype(int)
    assert_near(whole["expectations"][:, 0], 1 - 2 * bits.mean(axis=1), 1e-14)
    assert_near(whole["probabilities"][:, 3], bits.mean(axis=1), 1e-14)
    assert_near(abs(whole["state"][:, 3]), bits[:, 0], 1e-14)


@pytest.mark.parametrize("limit", [{}, {"workspace_limit": 6000}])
def test_branches_give_the_samples_of_single_runs(server, limit):
    """Asking for the probabilities too makes each shot run alone. Some branches cannot happen."""
    body = [*spreading(4), "ry(a0) q[0];", "c[0] = measure q[0];", "cx q[0], q[4];"]
    body += ["if (c[0]) { c[1] = measure q[1]; h q[1]; }", "c[2] = measure q[4];", "reset q[2];"]
    body += ["if (c[2]) { h q[2]; }", *(f"c[{3 + i}] = measure q[{i}];" for i in range(4))]
    qasm, inputs = program(5, body, inputs=1, bits=7), {"angles": [[0.2], [1.0], [-0.9]]}
    branched, single = (
        run_circuit(server, qasm, inputs, names, limit, shots=200, seed=2)["samples"]
        for names in [["samples"], ["samples", "probabilities"]]
    )
    assert len(set(as_numbers(branched[1]))) > 10
    assert np.array_equal(branched, single)


def test_few_measurements_cost_few_runs(server):
    qasm = program(16, ["h q[0];", "c[0] = measure q[0];", "if (c[0]) { x q; }"], bits=1)
    response = post_circuit(server, qasm, None, ["samples"], shots=100_000, seed=0)
    assert response.ok()["report"]["memory_bytes"] < 3 * 16 * 2**16
    assert_fits(as_numbers(arrays_of(response)["samples"]), np.array([0.5, 0.5]))


def test_a_flag_that_is_used_again_keeps_each_result(server):
    body = ["x q[0];", "c[0] = measure q[0];", "if (c[0]) { x q[1]; } else { x q[2]; }"]
    body += ["if (c[1]) { x q[3]; } else { if (c[0]) { x q[4]; } }", "c = measure q;"]
    got = run_circuit(server, program(5, body, bits=5), shots=9)
    assert got["outcomes"].tolist() == [[1, 1, 0, 0, 1]]


def test_the_state_precedes_the_final_measurements(server):
    qasm = program(2, ["reset q;", "h q[0];", "c[0] = measure q[0];", "x q[1];"], bits=1)
    assert_near(run_circuit(server, qasm)["state"], np.array([0, 0, 1, 1]) / np.sqrt(2), 1e-15)


def test_too_many_runs_of_a_large_state_are_refused(server):
    qasm = program(25, ["h q;", "c[0] = measure q[0];", "h q;"] * 20, bits=1)
    post_circuit(server, qasm, shots=100_000).error(413, "each shot")


@pytest.mark.parametrize("order", ["little", "big"])
def test_idle_qubits_of_a_large_machine_are_left_out(server, order):
    qasm = """bit[4] c; h $126; pow(3) @ cx $126, $70; swap $70, $3; cz $3, $9; c[3] = measure $3;
        if (c[3]) x $40; c[0] = measure $126; c[1] = measure $70; c[2] = measure $40;"""
    got = run_circuit(server, qasm, shots=100, seed=1, qubit_order=order)
    assert got["outcomes"].tolist() == [[0, 0, 0, 0], [1, 0, 1, 1]]
    assert run_circuit(server, "qubit[99] q; bit c;", shots=3)["counts"].tolist() == [3]
    for outputs in (["state"], ["probabilities", "counts"], ["expectations"]):
        observables = ["Z" * 127] * ("expectations" in outputs)
        response = post_circuit(server, qasm, None, outputs, shots=1, observables=observables)
        response.error(507, "127 qubits")
    post_circuit(server, "qubit[99] q; bit c; h q[0:39];", shots=1).error(507, "40 qubits")
