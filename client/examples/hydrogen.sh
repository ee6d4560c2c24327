#!/bin/sh
# Finds the ground energy of the hydrogen molecule, -1.13731 hartree, with a variational circuit.
# One request runs all steps of gradient descent on the device, and returns the last.
#
# The Hamiltonian is that of H2 at 0.735 angstrom in the STO-3G basis, under the Jordan-Wigner
# mapping. Its first coefficient includes the repulsion of the nuclei. The circuit puts one electron
# in qubit 0 or 1 and the other in qubit 2 or 3.
set -eu

curl --silent --show-error --fail-with-body "${TENSORPOST_URL:-http://127.0.0.1:8000}/v1/run" \
    --header "Authorization: Bearer ${TENSORPOST_API_KEY:-}" --data-binary @- <<'END'
{
  "inputs": {
    "angles": [0.1, 0.1, 0.1],
    "coefficients": [-0.09057899, 0.17218393, -0.22575349, 0.17218393, -0.22575349,
                     0.12091263, 0.16892754, 0.16614543, 0.16614543, 0.17464343, 0.12091263,
                     0.04523280, 0.04523280, 0.04523280, 0.04523280],
    "energy.grad": 1,
    "rate": 0.5
  },
  "nodes": [
    {"op": "Circuit", "inputs": ["angles"], "outputs": ["", "", "terms"],
     "attributes": {
       "qasm": "OPENQASM 3; input float a; input float b; input float c; qubit[4] q; ry(a) q[1]; ry(b) q[3]; cx q[1], q[3]; ry(c) q[1]; x q[0]; cx q[1], q[0]; x q[2]; cx q[3], q[2];",
       "observables": ["IIII", "IIIZ", "IIZI", "IZII", "ZIII",
                       "IIZZ", "IZIZ", "ZIIZ", "IZZI", "ZIZI", "ZZII",
                       "XXXX", "XXYY", "YYXX", "YYYY"]}},
    {"op": "MatMul", "inputs": ["terms", "coefficients"], "outputs": ["energy"]},
    {"op": "Mul", "inputs": ["angles.grad", "rate"], "outputs": ["step"]},
    {"op": "Sub", "inputs": ["angles", "step"], "outputs": ["better"]}
  ],
  "repeat": {"count": 100, "feed": {"angles": "better"}},
  "outputs": [{"name": "energy", "last": true}, {"name": "better", "last": true}]
}
END
echo
