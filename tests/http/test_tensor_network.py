"""Circuit's algorithm `tensor_network`, against the NumPy simulator."""

import numpy as np
import pytest
from state_reference import (
    TOLERANCES,
    Gate,
    arrays_of,
    assert_near,
    expectation,
    post_circuit,
    program,
    random_gates,
    random_strings,
    run_circuit,
    simulate,
    spreading,
    zero_state,
)

FORCED = {"algorithm": "tensor_network"}


def expectations(qubits, gates, strings, angles=()):
    state = simulate(zero_state(qubits), gates, angles)
    return np.array([expectation(state, string) for string in strings])


def algorithms_of(response):
    return {step["algorithm"] for step in response.ok()["report"]["algorithms"]}


def string_with(qubits, letters):
    return "".join(letters.get(qubit, "I") for qubit in reversed(range(qubits)))


@pytest.mark.parametrize("datatype", TOLERANCES)
@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_over_a_sweep(server, seed, datatype):
    rng = np.random.default_rng(seed)
    qubits = 5 + seed
    gates = spreading(qubits) + random_gates(rng, qubits, 30, inputs=3)
    strings = random_strings(rng, qubits, 3) + random_strings(rng, qubits, 6, "IIIIIIXYZZ")
    strings.append("I" * qubits)
    angles = rng.normal(size=(3, 3))
    qasm = program(qubits, gates, inputs=3)
    response = post_circuit(
        server, qasm, {"angles": angles}, None, FORCED, observables=strings, datatype=datatype
    )
    want = [expectations(qubits, gates, strings, row) for row in angles]
    assert_near(arrays_of(response)["expectations"], want, 3 * TOLERANCES[datatype])
    assert algorithms_of(response) == {"tensor_network"}


def test_swaps_final_measurements_and_cirqs_order(server):
    body = ["reset q;", "ry(0.3) q[0];", "h q[1];", "swap q[0], q[2];", "c = measure q;"]
    strings = ["IIZ", "IXI", "ZII", "IXX"]
    qasm = program(3, body, bits=3)
    got = run_circuit(server, qasm, None, None, FORCED, observables=strings, qubit_order="big")
    assert_near(got["expectations"], [np.cos(0.3), 1, 1, np.sin(0.3)], 1e-15)


@pytest.mark.parametrize("limit", [2**30, 300_000])
def test_gradients_match_finite_differences(server, limit):
    rng = np.random.default_rng(9)
    gates = spreading(6) + random_gates(rng, 6, 24, inputs=4)
    strings = random_strings(rng, 6, 4, "IIXYZ")
    angles, weights = rng.normal(size=(32, 4)), rng.normal(size=(32, 4))
    inputs = {"angles": angles, "expectations.grad": weights}
    parameters = FORCED | {"workspace_limit": limit}
    got = run_circuit(
        server, program(6, gates, 4), inputs, ["angles.grad"], parameters, observables=strings
    )
    for row in (0, 31):
        turned = [angles[row] + step for step in np.vstack([np.eye(4), -np.eye(4)]) * 1e-5]
        values = np.array([expectations(6, gates, strings, each) @ weights[row] for each in turned])
        assert_near(got["angles.grad"][row], (values[:4] - values[4:]) / 2e-5, 1e-7)


def chain(rng, qubits, depth):
    """Layers of rotations, each followed by CXs on alternate neighbours."""
    gates = []
    for layer in range(depth):
        for qubit in range(qubits):
            gates.append(Gate("ry", qubit, {}, f"a{layer}+{rng.uniform(-3, 3):.6f}"))
            gates.append(Gate("rz", qubit, {}, f"{rng.uniform(-3, 3):.6f}"))
        gates += [Gate("x", qubit + 1, {qubit: 1}) for qubit in range(layer % 2, qubits - 1, 2)]
    return gates


def local_expectation(gates, letters, angles, reach):
    """Simulates only the qubits within `reach` of the observable's, which no other can affect."""
    first, last = min(letters) - reach, max(letters) + reach
    near = [
        Gate(
            gate.name,
            gate.target - first,
            {q - first: v for q, v in gate.controls.items()},
            gate.angle,
        )
        for gate in gates
        if all(first <= qubit <= last for qubit in [gate.target, *gate.controls])
    ]
    string = string_with(last - first + 1, {q - first: letter for q, letter in letters.items()})
    return expectations(len(string), near, [string], angles)[0]


def test_a_chain_of_100_qubits_and_depth_4_is_contracted_unasked(server):
    rng = np.random.default_rng(10)
    gates = chain(rng, 100, 4)
    terms = [{qubit: "XYZ"[qubit % 3]} for qubit in range(100)]
    terms += [{qubit: "Z", qubit + 1: "XZ"[qubit % 2]} for qubit in range(0, 99, 7)]
    strings = [string_with(100, letters) for letters in terms]
    for plan, checked in [("built", slice(None)), ("cached", slice(0, None, 10))]:
        angles = rng.normal(size=4)
        response = post_circuit(
            server, program(100, gates, 4), {"angles": angles}, observables=strings
        )
        want = [local_expectation(gates, letters, angles, 4) for letters in terms[checked]]
        assert_near(arrays_of(response)["expectations"][checked], want, 1e-13)
        assert np.abs(want).max() > 0.3
        assert algorithms_of(response) == {"tensor_network"}
        assert response.ok()["report"]["plan"] == plan


def test_cones_that_span_a_wide_circuit(server):
    """A GHZ state, and an X on 59 controls that are all set."""
    ghz = program(200, ["h q[0];", "for int i in [0:198] cx q[i], q[i + 1];"])
    strings = ["X" * 200, "YY" + "X" * 198, "Z" + "I" * 198 + "Z", "Z" + "I" * 199]
    assert_near(run_circuit(server, ghz, observables=strings)["expectations"], [1, -1, 1, 0], 1e-13)
    gates = ["x q[1:59];", "ry(0.4) q[1];", Gate("x", 0, dict.fromkeys(range(1, 60), 1))]
    got = run_circuit(server, program(60, gates), observables=["I" * 59 + "Z"])
    assert_near(got["expectations"], [-np.cos(0.4)], 1e-14)


def test_commuting_gates_stay_out_of_the_cone(server):
    """With a ZZ turn on every pair of 60 qubits, <X> is the product of one qubit's cosines."""
    body = ["h q;", "for int i in [1:59] for int j in [0:i - 1] rzz(a0) q[i], q[j];"]
    angles = {"angles": np.array([0.1])}
    got = run_circuit(
        server, program(60, body, 1), angles, observables=[string_with(60, {31: "X"})]
    )
    assert_near(got["expectations"], [np.cos(0.1) ** 59], 1e-13)


def test_cones_that_were_counted_first_are_right(server):
    """With so many gates and observables, the cones could have passed their limit."""
    qasm = "qubit[1200] q; for int i in [0:1199] { ry(0.001 * i) q[i]; }"
    strings = [string_with(1200, {qubit: "Z"}) for qubit in range(300)]
    got = arrays_of(post_circuit(server, qasm, None, None, FORCED, observables=strings))
    assert_near(got["expectations"], np.cos(0.001 * np.arange(300)), 1e-5)


def test_a_wide_and_deep_circuit_is_refused_for_its_state(server):
    rng = np.random.default_rng(11)
    body = []
    for _ in range(20):
        order = rng.permutation(60)
        body += ["rx(0.3) q;", *(f"cx q[{a}], q[{b}];" for a, b in order.reshape(-1, 2))]
    qasm, strings = program(60, body), ["Z" * 60]
    post_circuit(server, qasm, observables=strings).error(507, "60 qubits", "bytes")
    post_circuit(server, qasm, None, None, FORCED, observables=strings).error(507, "order")


@pytest.mark.parametrize(
    ("body", "inputs", "outputs", "words"),
    [
        ([], {}, ["state"], ["only expectations", "state_vector"]),
        ([], {"initial_state": np.ones(2)}, None, ["initial_state"]),
        (["c = measure q;", "h q;"], {}, None, ["mid-circuit", "line 7"]),
        (["h q;", "reset q;"], {}, None, ["resets", "line 7"]),
        (["rx(1 / a0) q;"], {}, None, ["line 6", "infinite"]),
    ],
)
def test_what_it_cannot_do_is_refused(server, body, inputs, outputs, words):
    inputs = inputs | {"angles": np.zeros(1)}
    response = post_circuit(
        server, program(1, body, 1, 1), inputs, outputs, FORCED, observables=["Z"]
    )
    response.error(400, *words)
