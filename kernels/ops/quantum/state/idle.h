/* A circuit transpiled for a large machine declares all its qubits, and uses few. */
#pragma once

#include "kernels/ops/quantum/circuit.h"

/* Renumbers the qubits without those that nothing touches, if no state could hold them all and the
 * circuit has classical bits. Its samples stay right; its state and expectations do not. */
Status circuit_drop_idle_qubits(Circuit *circuit, Error *error);
