"""Circuit's states, probabilities and expectations, against a plain NumPy simulator."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from state_reference import (
    ON_GPU,
    TOLERANCES,
    TYPES,
    Gate,
    arrays_of,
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

DATATYPES = pytest.mark.parametrize("datatype", TOLERANCES)
ALL = ["state", "probabilities", "expectations"]
SIZES = [1, 2, 3, 5, 8, 11, 12, 14] + [10, 13, 15, 17] * ON_GPU
BELL = program(2, ["h q[0];", "cx q[0], q[1];"])
TURN = program(1, ["ry(a0) q[0];"], inputs=1)


@DATATYPES
@pytest.mark.parametrize("qubits", SIZES)
def test_random_circuits(server, qubits, datatype):
    rng = np.random.default_rng([qubits, len(datatype)])
    for count, initial in [(6, None), (150, None), (150, random_state(rng, 1 << qubits))]:
        gates = random_gates(rng, qubits, count, inputs=3)
        strings = random_strings(rng, qubits, 3) + random_strings(rng, qubits, 10, "IZ")
        inputs = {"angles": rng.normal(size=3)}
        if initial is not None:
            inputs["initial_state"] = initial.astype(TYPES[datatype])
        qasm = program(qubits, gates, inputs=3)
        got = run_circuit(server, qasm, inputs, ALL, observables=strings, datatype=datatype)
        want = simulate(zero_state(qubits) if initial is None else initial, gates, inputs["angles"])
        assert got["state"].dtype == TYPES[datatype]
        assert np.linalg.norm(got["state"] - want) < TOLERANCES[datatype]
        assert_near(got["probabilities"], abs(want) ** 2, TOLERANCES[datatype])
        expected = [expectation(want, string) for string in strings]
        assert_near(got["expectations"], expected, TOLERANCES[datatype])


def test_a_circuit_longer_than_the_planner_looks_ahead(server):
    gates = random_gates(np.random.default_rng(0), 6, 5000) + [Gate("h", 2, {})] * 101
    got = run_circuit(server, program(6, gates))
    assert_near(got["state"], simulate(zero_state(6), gates), 1e-12)


@DATATYPES
@pytest.mark.parametrize("phases_first", [False, True])
def test_a_fourier_transform(server, phases_first, datatype):
    """In either order of its gates, many phases fall on one target."""
    qubits, body = 14, []
    for qubit in reversed(range(qubits)):
        others = range(qubit + 1, qubits) if phases_first else range(qubit)
        phases = [f"cp(pi / {2 ** abs(qubit - j)}) q[{qubit}], q[{j}];" for j in others]
        body += [*phases, f"h q[{qubit}];"] if phases_first else [f"h q[{qubit}];", *phases]
    body += [f"swap q[{i}], q[{qubits - 1 - i}];" for i in range(qubits // 2)]
    initial = random_state(np.random.default_rng(0), 1 << qubits)
    got = run_circuit(server, program(qubits, body), {"initial_state": initial}, datatype=datatype)
    assert np.linalg.norm(got["state"] - np.fft.ifft(initial, norm="ortho")) < TOLERANCES[datatype]


def test_swaps(server):
    initial = random_state(np.random.default_rng(0), 1 << 13)
    swaps = [f"swap q[{i}], q[{12 - i}];" for i in range(6)]
    got = run_circuit(server, program(13, swaps), {"initial_state": initial})
    assert_near(got["state"], initial.reshape([2] * 13).T.ravel(), 0)


def test_the_big_order_reverses_indices_and_strings(server):
    rng = np.random.default_rng(1)
    gates, initial = random_gates(rng, 6, 60), random_state(rng, 64)
    strings = random_strings(rng, 6, 8)
    inputs = {"initial_state": initial.reshape([2] * 6).T.ravel()}
    got = run_circuit(
        server, program(6, gates), inputs, ALL, observables=strings, qubit_order="big"
    )
    want = simulate(initial, gates)
    assert_near(got["state"], want.reshape([2] * 6).T.ravel(), 1e-13)
    assert_near(got["expectations"], [expectation(want, s[::-1]) for s in strings], 1e-13)


@pytest.mark.parametrize("limit", [{}, {"workspace_limit": 12_000}])
@pytest.mark.parametrize("swept", ["angles", "initial_state", "both"])
def test_a_sweep(server, swept, limit):
    """The limit cuts it into chunks."""
    rng = np.random.default_rng(2)
    gates, strings = random_gates(rng, 5, 30, inputs=2), random_strings(rng, 5, 3)
    angles = rng.normal(size=2 if swept == "initial_state" else (11, 2))
    initial = random_state(rng, *((32,) if swept == "angles" else (11, 32)))
    inputs = {"angles": angles, "initial_state": initial}
    got = run_circuit(server, program(5, gates, inputs=2), inputs, ALL, limit, observables=strings)
    rows = zip(np.broadcast_to(initial, (11, 32)), np.broadcast_to(angles, (11, 2)), strict=True)
    want = np.array([simulate(state, gates, own) for state, own in rows])
    assert_near(got["state"], want, 1e-13)
    assert_near(got["probabilities"], abs(want) ** 2, 1e-13)
    assert_near(got["expectations"], [[expectation(w, s) for s in strings] for w in want], 1e-13)


def test_an_empty_sweep(server):
    inputs = {"angles": np.zeros((0, 1))}
    got = run_circuit(server, TURN, inputs, observables=["Z"], shots=5)
    assert [array.shape for array in got.values()] == [(0, 1), (0, 0, 1), (0, 0)]


@DATATYPES
@pytest.mark.parametrize("given", ["COMPLEX64", "COMPLEX128", "FP32", "FP64"])
def test_an_initial_state_of_any_type(server, given, datatype):
    initial = np.array([0.5, -0.5, 0.5, 0.5]) * (1j if "COMPLEX" in given else 1)
    inputs = {"initial_state": initial.astype(TYPES[given])}
    got = run_circuit(server, BELL, inputs, datatype=datatype)
    assert_near(got["state"], simulate(initial, [Gate("h", 0, {}), Gate("x", 1, {0: 1})]), 1e-7)


def test_new_angles_reuse_the_plan_and_keep_their_digits(server):
    for turn, angle in enumerate([0.1, 0.2, 0.3, 0.4]):
        response = post_circuit(server, TURN, {"angles": [angle]}, observables=["X"])
        assert_near(arrays_of(response)["expectations"], [np.sin(angle)], 1e-15)
        report = response.json()["report"]
        assert turn == 0 or report["plan"] == "cached"
        assert [step["algorithm"] for step in report["algorithms"]] == ["state_vector"]


def test_requests_that_batch_keep_their_own_angles(server):
    qasm = program(12, [*spreading(12)[1:], "ry(a0) q[0];"], inputs=1)

    def ask(angle):
        return run_circuit(server, qasm, {"angles": [angle]}, observables=["I" * 11 + "X"])

    angles = np.linspace(0, 1, 96)
    with ThreadPoolExecutor(16) as pool:
        got = [outputs["expectations"][0] for outputs in pool.map(ask, angles)]
    assert_near(got, np.sin(angles), 1e-13)


@pytest.mark.parametrize(
    ("attributes", "names"),
    [
        ({}, ["state"]),
        ({"observables": "ZZ"}, ["expectations"]),
        ({"shots": 3}, ["outcomes", "counts"]),
        ({"shots": 3, "observables": ["ZZ"]}, ["expectations", "outcomes", "counts"]),
    ],
)
def test_default_outputs(server, attributes, names):
    reply = server.post("/v1/ops/Circuit", {"attributes": {"qasm": BELL} | attributes}).ok()
    assert [output["name"] for output in reply["outputs"]] == names


def test_observables_travel_as_text_in_the_protocol(server):
    request = {"inputs": [], "parameters": {"qasm": BELL, "observables": "ZZ,YY"}}
    outputs = server.post("/v2/models/Circuit/infer", request).ok()["outputs"]
    assert_near(outputs[0]["data"], [1, -1], 1e-15)


@pytest.mark.parametrize(
    ("qasm", "request_", "mentions"),
    [
        (TURN, {}, ["inputs.angles", "1 input"]),
        (TURN, {"inputs": {"angles": [1, 2]}}, ["inputs.angles", "[2]"]),
        (TURN, {"inputs": {"angles": ["NaN"]}}, ["NaN", "line 5"]),
        (BELL, {"inputs": {"initial_state": [1, 0]}}, ["inputs.initial_state", "2^2"]),
        (TURN, {"inputs": {"angles": [[1]] * 3, "initial_state": [[1, 0]] * 2}}, ["2 rows"]),
        (BELL, {"inputs": {"initial_state": [0, 0, 0, 0]}, "shots": 1}, ["norm is zero"]),
        (BELL, {"observables": ["ZZ", "Z"]}, ["observables[1]", "2 qubit"]),
        (BELL, {"observables": ["-Z"]}, ["observables[0]", "coefficient"]),
        (BELL, {"observables": ["ZZ XX"]}, ["observables", "space"]),
        (BELL, {"observables": [1]}, ["observables", "strings"]),
        (BELL, {"outputs": ["expectations"]}, ["need `observables`"]),
        (BELL, {"outputs": ["counts"]}, ["need `shots`"]),
        (BELL, {"shots": -1}, ["attributes.shots"]),
        (BELL, {"shots": 1 << 40}, ["attributes.shots"]),
        (BELL, {"datatype": "FP32"}, ["datatype", "COMPLEX64"]),
        ("OPENQASM 3;", {}, ["no qubits"]),
    ],
)
def test_mistakes(server, qasm, request_, mentions):
    post_circuit(server, qasm, **request_).error(400, *mentions)


def test_a_state_that_cannot_fit(start_server):
    small = start_server("--memory-limit", "64MiB")
    for qubits, needed in [(23, 1 << 27), (50, 1 << 54), (1000, "2^1004")]:
        for attributes in [{}, {"shots": 1}]:
            qasm = program(qubits, ["h q[0];"])
            post_circuit(small, qasm, **attributes).error(507, f"{needed} bytes")
    assert_near(run_circuit(small, BELL, observables=["XX"])["expectations"], [1], 1e-15)


def test_the_state_is_simulated_in_place(server):
    response = post_circuit(server, program(18, spreading(18)), shots=10, observables=["Z" * 18])
    assert response.ok()["report"]["memory_bytes"] < 1.1 * 16 * 2**18


@pytest.mark.parametrize("qubits", [24] + [27, 32] * ON_GPU)
def test_a_circuit_and_its_inverse_return_to_zero(server, qubits):
    """Large states are planned differently. On the CPU the highest qubits come only at the end."""
    rng = np.random.default_rng(qubits)
    busy = qubits if ON_GPU else 14
    gates = spreading(busy) + random_gates(rng, busy, 300)
    last = qubits - 1
    body = [*gates, *(gate.qasm("inv @ ") for gate in reversed(gates)), f"x q[{last}];"]
    strings = ["I" * qubits] + ["I" * i + "Z" + "I" * (last - i) for i in range(qubits)] * ON_GPU
    response = post_circuit(
        server, program(qubits, body), shots=1000, observables=strings, datatype="COMPLEX64"
    )
    if response.status == 507 and qubits == 32:
        pytest.skip("the GPU has too little memory")
    got = arrays_of(response)
    assert_near(got["expectations"], [1, -1, *[1] * last][: len(strings)], 2e-5)
    assert got["outcomes"].tolist() == [[0] * last + [1]]
    assert got["counts"].tolist() == [1000]
