"""Turns a QuantumCircuit into a Program."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import (
    CASE_DEFAULT,
    Barrier,
    Clbit,
    ControlFlowOp,
    ControlledGate,
    Delay,
    Parameter,
    ParameterExpression,
)
from qiskit.circuit.classical import expr
from qiskit.circuit.library import GlobalPhaseGate, PermutationGate, get_standard_gate_name_mapping
from qiskit.transpiler import TranspilerError

from .._errors import Unsupported
from .._qasm import Program, bits_equal

# The server gives these the matrices that Qiskit does. Not `u`: `cu` has it as its base gate, but
# adds a phase.
_CONTROLLABLE = ["x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "rx", "ry", "rz", "p"]
_CONTROLLABLE += ["u1", "swap"]
_NATIVE = [*_CONTROLLABLE, "id", "u", "u2", "u3", "cu", "rxx", "rzz", "rccx"]
_CLASSES = {name: gate.base_class for name, gate in get_standard_gate_name_mapping().items()}
_OPERATORS = {
    **{"BIT_AND": "&", "BIT_OR": "|", "BIT_XOR": "^", "LOGIC_AND": "&&", "LOGIC_OR": "||"},
    **{"EQUAL": "==", "NOT_EQUAL": "!=", "LESS": "<", "LESS_EQUAL": "<=", "GREATER": ">"},
    **{"GREATER_EQUAL": ">=", "SHIFT_RIGHT": ">>"},
}
_EXACT_BITS = 53  # the server computes conditions in FP64

Places = Mapping[Any, int]  # each of a circuit's qubits and bits, as the program numbers it


def _is_among(operation: Any, names: Sequence[str]) -> bool:
    """A gate of the user's may have a standard gate's name."""
    return (
        operation.name in names and getattr(operation, "base_class", 0) is _CLASSES[operation.name]
    )


def _angle(value: Any) -> Any:
    return value if isinstance(value, ParameterExpression) and value.parameters else float(value)


def _number(node: Any, places: Places) -> str:
    """A classical expression."""
    if isinstance(node, expr.Value):
        return str(int(node.value))
    if isinstance(node, expr.Var) and not node.standalone:
        bits = [node.var] if isinstance(node.var, Clbit) else list(node.var)
        if len(bits) > _EXACT_BITS:
            raise Unsupported(f"an expression reads a register of over {_EXACT_BITS} bits")
        return f"({' + '.join(f'{1 << at} * c[{places[bit]}]' for at, bit in enumerate(bits))})"
    if isinstance(node, expr.Index):
        return f"(({_number(node.target, places)} >> {_number(node.index, places)}) & 1)"
    mask = (1 << getattr(getattr(node, "type", None), "width", 1)) - 1
    kind = getattr(getattr(node, "op", None), "name", None)
    if isinstance(node, expr.Cast):
        operand = _number(node.operand, places)
        return f"({operand} & {mask})" if hasattr(node.type, "width") else f"({operand} != 0)"
    if kind in ("BIT_NOT", "LOGIC_NOT"):
        return f"({mask} - {_number(node.operand, places)})"
    if kind == "SHIFT_LEFT":  # the server's own << would not know the width
        return f"(({_number(node.left, places)} * 2 ** {_number(node.right, places)}) & {mask})"
    if kind in _OPERATORS:
        return f"({_number(node.left, places)} {_OPERATORS[kind]} {_number(node.right, places)})"
    raise Unsupported(f"a condition can use only bits, logic, shifts and comparisons, not {node}")


def _equals(target: Any, value: int, places: Places) -> str:
    if isinstance(target, expr.Expr):
        return f"({_number(target, places)} == {int(value)})"
    bits = [places[bit] for bit in ([target] if isinstance(target, Clbit) else target)]
    if value >> len(bits):
        return "(false)"
    return bits_equal(bits, (value >> at & 1 for at in range(len(bits))))


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program = program

    def circuit(self, circuit: Any, qubits: Sequence[int], bits: Sequence[int]) -> None:
        """Global phases are left out, as neither samples nor expectations show them."""
        places = dict(zip([*circuit.qubits, *circuit.clbits], [*qubits, *bits], strict=True))
        for step in circuit.data:
            own_qubits = [places[qubit] for qubit in step.qubits]
            own_bits = [places[bit] for bit in step.clbits]
            if isinstance(step.operation, ControlFlowOp):
                self._control_flow(step.operation, own_qubits, own_bits, places)
            else:
                self._operation(step.operation, own_qubits, own_bits)

    def _operation(self, operation: Any, qubits: list[int], bits: list[int]) -> None:
        if isinstance(operation, Barrier | Delay | GlobalPhaseGate):
            return
        if _is_among(operation, ["measure"]):
            self.program.measure(qubits[0], bits[0])
        elif _is_among(operation, ["reset"]):
            self.program.reset(qubits[0])
        elif _is_among(operation, _NATIVE):
            self.program.gate(operation.name, list(map(_angle, operation.params)), qubits)
        elif _is_plainly_controlled(operation):
            count = operation.num_ctrl_qubits
            controls = [(qubits[at], operation.ctrl_state >> at & 1) for at in range(count)]
            angles = list(map(_angle, operation.params))
            self.program.gate(operation.base_gate.name, angles, qubits[count:], controls)
        else:
            self.circuit(_definition(operation), qubits, bits)

    def _control_flow(self, flow: Any, qubits: list[int], bits: list[int], places: Places) -> None:
        if flow.name == "box":
            self.circuit(flow.blocks[0], qubits, bits)
        elif flow.name == "for_loop":
            indices, counter, body = flow.params
            for index in indices:
                is_read = isinstance(counter, Parameter) and counter in body.parameters
                turn = body.assign_parameters({counter: index}) if is_read else body
                self.circuit(turn, qubits, bits)
        elif flow.name == "if_else":
            condition = flow.condition
            if isinstance(condition, expr.Expr):
                test = f"({_number(condition, places)})"
            else:
                test = _equals(condition[0], int(condition[1]), places)
            self._branches(list(zip([test, None], flow.blocks, strict=False)), qubits, bits)
        elif flow.name == "switch_case":
            cases = []
            for values, body in flow.cases_specifier():
                tests = (_equals(flow.target, value, places) for value in values)
                cases.append((None if CASE_DEFAULT in values else f"({' || '.join(tests)})", body))
            self._branches(cases, qubits, bits)
        else:
            raise Unsupported(f"the server cannot run a {flow.name}")

    def _branches(
        self, cases: list[tuple[str | None, Any]], qubits: list[int], bits: list[int]
    ) -> None:
        """Runs the first case whose test holds; None always does."""
        for place, (test, body) in enumerate(cases):
            opening = ["else"] * (place > 0) + ([f"if {test or '(true)'}"])
            with self.program.block(" ".join(opening)):
                self.circuit(body, qubits, bits)


def _is_plainly_controlled(operation: Any) -> bool:
    """With no ancillas, and one base gate."""
    if not isinstance(operation, ControlledGate) or operation.base_gate is None:
        return False
    base = operation.base_gate
    is_whole = operation.num_qubits == operation.num_ctrl_qubits + base.num_qubits
    return is_whole and _is_among(base, _CONTROLLABLE)


def _definition(operation: Any) -> Any:
    if getattr(operation, "definition", None) is not None:
        return operation.definition
    refusal = Unsupported(f"the server cannot run {operation.name}, which has no definition")
    # The transpiler knows Cliffords, permutations and the like. It goes by a gate's name.
    if hasattr(operation, "definition") and not isinstance(operation, PermutationGate):
        raise refusal
    alone = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    alone.append(operation, alone.qubits, alone.clbits)
    try:
        return transpile(
            alone, basis_gates=["u", "cx"], optimization_level=0, qubits_initially_zero=False
        )
    except TranspilerError as error:
        raise refusal from error


def write(circuit: Any) -> Program:
    program = Program(circuit.num_qubits, circuit.num_clbits)
    _Writer(program).circuit(circuit, range(circuit.num_qubits), range(circuit.num_clbits))
    return program


def angles_of(program: Program, parameters: Sequence[Any], values: Any) -> NDArray[np.float64]:
    """`values` is [sets, parameters]. Returns [sets, symbols]."""
    columns = {parameter: values[:, place] for place, parameter in enumerate(parameters)}
    angles = np.empty((len(values), len(program.symbols)))
    symbol: Any
    for symbol, place in program.symbols.items():
        if isinstance(symbol, Parameter):
            angles[:, place] = columns[symbol]
            continue
        own = list(symbol.parameters)
        rows = zip(*(columns[parameter].tolist() for parameter in own), strict=True)
        angles[:, place] = [float(symbol.bind(dict(zip(own, row, strict=True)))) for row in rows]
    return angles
