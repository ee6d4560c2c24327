"""Circuit's gradients, against differences of a plain NumPy simulator, and loops over them."""

import json
import re
import shutil
import subprocess
from functools import reduce

import numpy as np
import pytest
from service import PATIENCE_S, ROOT, environment
from state_reference import (
    ON_GPU,
    PAULIS,
    TOLERANCES,
    assert_near,
    expectation,
    post_circuit,
    program,
    random_gates,
    random_state,
    random_strings,
    run_circuit,
    simulate,
    spreading,
    zero_state,
)

INPUTS = 3


def differences(function, point):
    def slope(step):
        return (function(point + step) - function(point - step)) / 2e-5

    return [slope(step) for step in 1e-5 * np.eye(len(point))]


def energy(initial, gates, strings, weights):
    def at(angles):
        state = simulate(initial, gates, angles)
        return np.dot([expectation(state, string) for string in strings], weights)

    return at


@pytest.mark.parametrize("datatype", TOLERANCES)
@pytest.mark.parametrize("qubits", [1, 2, 4, 9, 13] + [11, 12, 16] * ON_GPU)
def test_random_circuits(server, qubits, datatype):
    rng = np.random.default_rng([qubits, len(datatype)])
    gates = spreading(qubits) + random_gates(rng, qubits, 100, INPUTS)
    strings = random_strings(rng, qubits, 2) + random_strings(rng, qubits, 4, "IIIIIIXYZ")
    angles, weights = rng.normal(size=(2, INPUTS)), rng.normal(size=(2, len(strings)))
    inputs = {"angles": angles, "expectations.grad": weights.tolist()}
    qasm = program(qubits, gates, INPUTS)
    got = run_circuit(server, qasm, inputs, observables=strings, datatype=datatype)
    want = [
        differences(energy(zero_state(qubits), gates, strings, own), point)
        for point, own in zip(angles, weights, strict=True)
    ]
    assert np.abs(want).max() > 1e-2
    assert_near(got["angles.grad"], want, max(1e-7, 10 * TOLERANCES[datatype]))


@pytest.mark.parametrize("limit", [{}, {"workspace_limit": 30_000}])
def test_shared_angles_sum_over_initial_states(server, limit):
    rng = np.random.default_rng(0)
    gates, initial = random_gates(rng, 6, 50, INPUTS), random_state(rng, 9, 64)
    angles, weights = rng.normal(size=INPUTS).astype(np.float32), rng.normal(size=(9, 64))
    inputs = {
        "angles": angles,
        "initial_state": initial,
        "probabilities.grad": weights,
        "expectations.grad": 1,
    }
    qasm = program(6, gates, INPUTS)
    got = run_circuit(server, qasm, inputs, ["angles.grad"], limit, observables=["IXYZIZ"])

    def loss(point):
        states = np.array([simulate(state, gates, point) for state in initial])
        return np.sum(weights * abs(states) ** 2) + sum(expectation(s, "IXYZIZ") for s in states)

    assert got["angles.grad"].dtype == np.float32
    assert_near(got["angles.grad"], differences(loss, angles.astype(float)), 1e-6)


def test_unused_inputs_skipped_gates_and_counts(server):
    body = ["ry(a0) q[0];", "if (c[0]) { ry(a1) q[0]; }", "c = measure q;"]
    inputs = {"angles": [0.4, 0.5, 0.6], "expectations.grad": 1}
    names = ["angles.grad", "counts"]
    got = run_circuit(server, program(1, body, 3, 1), inputs, names, observables=["Z"], shots=6)
    assert_near(got["angles.grad"], [-np.sin(0.4), 0, 0], 1e-15)
    assert got["counts"].sum() == 6


@pytest.mark.parametrize("qubits", [15] + [25] * ON_GPU)
def test_a_chain_has_the_same_gradient_bit_for_bit(server, qubits):
    """After the chain, Z on the last qubit is the product of all cosines."""
    body = [f"ry(a{i}) q[{i}];" for i in range(qubits)]
    body += [f"cx q[{i}], q[{i + 1}];" for i in range(qubits - 1)]
    angles = np.linspace(0.1, 0.4, qubits)
    inputs = {"angles": angles, "expectations.grad": 1}
    qasm, strings = program(qubits, body, qubits), ["Z" + "I" * (qubits - 1)]
    forced = {"algorithm": "state_vector"}
    runs = [run_circuit(server, qasm, inputs, None, forced, observables=strings) for _ in range(3)]
    assert_near(runs[0]["angles.grad"], -np.tan(angles) * np.cos(angles).prod(), 1e-13)
    assert len({run["angles.grad"].tobytes() for run in runs}) == 1


def test_what_has_no_gradient(server):
    inputs = {"angles": [1], "initial_state": [1, 0], "expectations.grad": 1}
    turn, reset = (program(1, ["ry(a0) q[0];", last], 1) for last in ["", "reset q;"])
    post_circuit(server, reset, inputs, ["angles.grad"], observables=["Z"]).error(
        400, "mid-circuit"
    )
    post_circuit(server, turn, inputs, ["initial_state.grad"], observables=["Z"]).error(
        400, "initial_state has no gradient"
    )


def test_a_loop_evolves_a_state_and_draws_anew_at_each_step(server):
    attributes = {"qasm": program(13, ["ry(0.3) q;"]), "shots": 4, "seed": 1}
    attributes |= {"observables": ["Z" + "I" * 12]}
    start = zero_state(13).view(float).tolist()
    request = {
        "inputs": {"initial_state": {"datatype": "COMPLEX128", "shape": [8192], "data": start}},
        "attributes": attributes,
        "repeat": {"count": 6, "feed": {"initial_state": "state"}},
        "outputs": ["expectations", "samples"],
    }
    node = {
        "op": "Circuit",
        "inputs": ["", "initial_state"],
        "attributes": request.pop("attributes"),
    }
    request["nodes"] = [node | {"outputs": ["state", "", "expectations", "samples"]}]
    expectations, samples = server.post("/v1/run", request).ok()["outputs"]
    assert_near(expectations["data"], np.cos(0.3 * np.arange(1, 7)), 1e-13)
    assert len({row.tobytes() for row in np.reshape(samples["data"], (6, -1))}) == 6


@pytest.mark.skipif(not shutil.which("curl"), reason="the example needs curl")
def test_the_hydrogen_example_finds_the_ground_energy(server):
    script = ROOT / "client/examples/hydrogen.sh"
    request = json.loads(re.search(r"<<'END'\n(.*)\nEND", script.read_text(), re.DOTALL)[1])
    strings = request["nodes"][0]["attributes"]["observables"]
    terms = [reduce(np.kron, [PAULIS[letter] for letter in string]) for string in strings]
    exact = np.linalg.eigvalsh(np.tensordot(request["inputs"]["coefficients"], terms, 1))[0]
    variables = environment(TENSORPOST_URL=server.url, no_proxy="127.0.0.1")
    reply = json.loads(subprocess.check_output([script], env=variables, timeout=PATIENCE_S))
    assert_near(reply["outputs"][0]["data"], [exact], 1e-6)
    assert_near(exact, -1.13731, 1e-5)
