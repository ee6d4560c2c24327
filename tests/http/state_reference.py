"""Random circuits, a plain NumPy simulator for them, and a short way to call Circuit."""

import json
from dataclasses import dataclass

import numpy as np
from service import DEVICES, HEADER_LENGTH

ON_GPU = DEVICES.startswith("cuda")
TYPES = {
    "COMPLEX64": np.complex64,
    "COMPLEX128": np.complex128,
    "FP32": np.float32,
    "FP64": np.float64,
    "UINT8": np.uint8,
    "INT64": np.int64,
}
TOLERANCES = {"COMPLEX64": 3e-6, "COMPLEX128": 1e-13}
PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
FIXED = {
    "h": (PAULIS["X"] + PAULIS["Z"]) / np.sqrt(2),
    "x": PAULIS["X"],
    "y": PAULIS["Y"],
    "z": PAULIS["Z"],
    "t": np.diag([1, np.exp(0.25j * np.pi)]),
}
TURNING = ["rx", "ry", "rz", "p", "gphase"]


@dataclass
class Gate:
    name: str
    target: int
    controls: dict  # by qubit: the value at which it acts
    angle: str = ""  # in OpenQASM, which here is also Python

    def matrix(self, inputs):
        if self.name in FIXED:
            return FIXED[self.name]
        angle = eval(self.angle, {"sin": np.sin}, {f"a{i}": a for i, a in enumerate(inputs)})
        if self.name in ("p", "gphase"):
            return np.diag(np.exp(1j * angle * np.array([self.name == "gphase", 1])))
        pauli = PAULIS[self.name[1].upper()]
        return np.cos(angle / 2) * np.eye(2) - 1j * np.sin(angle / 2) * pauli

    def qasm(self, modifier=""):
        modifier += "".join(("negctrl @ ", "ctrl @ ")[value] for value in self.controls.values())
        qubits = [*self.controls, *([] if self.name == "gphase" else [self.target])]
        call = f"{self.name}({self.angle})" if self.angle else self.name
        return f"{modifier}{call} {', '.join(f'q[{qubit}]' for qubit in qubits)};"


def pick(rng, items):
    return items[int(rng.random() * len(items))]


def random_angle(rng, inputs):
    if inputs == 0 or rng.random() < 0.3:
        return f"{rng.uniform(-3, 3):.6f}"
    a, b = (f"a{i}" for i in rng.integers(inputs, size=2))
    return pick(rng, [a, f"-2*{a}+0.5", f"{a}*{b}", f"sin({a})-{b}"])


def random_gates(rng, qubits, count, inputs=0):
    """Gates often follow on the same few qubits, where they can fuse."""
    gates, order = [], rng.permutation(qubits)
    for _ in range(count):
        shuffled = pick(rng, [2, 3, qubits])
        order[:shuffled] = rng.permutation(order[:shuffled])
        target, *others = order[: 1 + pick(rng, [0, 0, 0, 1, 1, 1, 2, 4])].tolist()
        name = pick(rng, [*FIXED, *TURNING])
        controls = {qubit: int(rng.random() < 0.7) for qubit in others}
        angle = random_angle(rng, inputs) if name in TURNING else ""
        gates.append(Gate(name, target, controls, angle))
    return gates


def spreading(qubits):
    return [Gate("ry", qubit, {}, f"{0.9 + 0.1 * qubit:.1f}") for qubit in range(qubits)]


def program(qubits, body, inputs=0, bits=0):
    """`body` holds gates and lines of text."""
    lines = ["OPENQASM 3;", 'include "stdgates.inc";', f"qubit[{qubits}] q;"]
    lines += [f"input float[64] a{i};" for i in range(inputs)] + [f"bit[{bits}] c;"] * (bits > 0)
    return "\n".join(lines + [line if isinstance(line, str) else line.qasm() for line in body])


def zero_state(qubits):
    return np.eye(1, 1 << qubits, dtype=complex)[0]


def random_state(rng, *shape):
    state = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return state / np.linalg.norm(state, axis=-1, keepdims=True)


def apply(state, matrix, target, controls=None):
    """Qubit k is bit k of the index."""
    pairs = state.reshape(-1, 2, 1 << target)
    low, high = pairs[:, 0], pairs[:, 1]
    turned = np.stack([row[0] * low + row[1] * high for row in matrix], axis=1).ravel()
    for qubit, value in (controls or {}).items():
        idle = (slice(None), 1 - value)
        turned.reshape(-1, 2, 1 << qubit)[idle] = state.reshape(-1, 2, 1 << qubit)[idle]
    return turned


def simulate(state, gates, inputs=()):
    for gate in gates:
        state = apply(state, gate.matrix(inputs), gate.target, gate.controls)
    return state


def expectation(state, string):
    image = state
    for qubit, letter in enumerate(reversed(string)):
        image = image if letter == "I" else apply(image, PAULIS[letter], qubit)
    return np.vdot(state, image).real


def random_strings(rng, qubits, count, letters="IXYZ"):
    return ["".join(rng.choice(list(letters), qubits)) for _ in range(count)]


def post_circuit(client, qasm, inputs=None, outputs=None, parameters=None, **attributes):
    """An input is an array or a short form."""
    inputs, data = dict(inputs or {}), []
    for name, array in inputs.items():
        if isinstance(array, np.ndarray):
            datatype = next(key for key, dtype in TYPES.items() if dtype == array.dtype)
            size = {"binary_data_size": array.nbytes}
            inputs[name] = {"datatype": datatype, "shape": array.shape, "parameters": size}
            data.append(array.tobytes())
    document = {
        "inputs": inputs,
        "attributes": {"qasm": qasm} | attributes,
        "outputs": outputs or [],
        "parameters": {"binary_data_output": True} | (parameters or {}),
    }
    head = json.dumps(document).encode()
    return client.post("/v1/ops/Circuit", b"".join([head, *data]), {HEADER_LENGTH: str(len(head))})


def arrays_of(response):
    arrays, offset = {}, 0
    for output in response.ok()["outputs"]:
        count, dtype = int(np.prod(output["shape"])), TYPES[output["datatype"]]
        array = np.frombuffer(response.binary, dtype, count, offset)
        arrays[output["name"]] = array.reshape(output["shape"])
        offset += array.nbytes
    return arrays


def run_circuit(*arguments, **attributes):
    """The outputs by name."""
    return arrays_of(post_circuit(*arguments, **attributes))


def assert_near(got, want, tolerance):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, equal_nan=False)
