/* The ports and attributes of Circuit, for the algorithms that it expands into. */
#pragma once

#include "kernels/core/builder.h"

enum { CIRCUIT_ANGLES, CIRCUIT_INITIAL_STATE };

enum {
    CIRCUIT_STATE,
    CIRCUIT_PROBABILITIES,
    CIRCUIT_EXPECTATIONS,
    CIRCUIT_SAMPLES,
    CIRCUIT_OUTCOMES,
    CIRCUIT_COUNTS,
};

extern const AttributeSpec CIRCUIT_ATTRIBUTES[];

/* Whether the angles or the initial state have a leading axis, which the outputs then get. */
bool circuit_is_swept(const Node *node);

/* The length of that axis; 1 where there is none. */
int64_t circuit_sets(const Node *node);

/* Of a checked node's program: see circuit.h. 0 for a node of another op. */
int circuit_extra_steps(const Node *node);

/* The type of its probabilities and expectations. */
static inline DType circuit_real_type(const Node *node) {
    return node_int(node, "datatype") == DTYPE_COMPLEX64 ? DTYPE_FP32 : DTYPE_FP64;
}
