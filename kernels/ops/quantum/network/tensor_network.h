/* Circuit's algorithm `tensor_network`: expectations by contraction, with no state in memory. */
#pragma once

#include "kernels/ops/quantum/circuit_op.h"

/* Expands a Circuit, if the request forces this algorithm, or leaves the choice and the circuit is
 * wide and shallow enough. Else it builds nothing, and returns false. */
bool tensor_network_build(Builder *builder, const Node *circuit, const Value **results);
