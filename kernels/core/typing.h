/* Datatypes across a graph, as its ops' ports declare them. */
#pragma once

#include "kernels/core/graph.h"

/* Flags of a port, beside PortFlag's, for ops that take numbers of any type and compute in floats.
 */
enum TypingFlag {
    /* An output has the first input's result type, and an untyped input prefers it. If such an
     * input is FP64, an untyped first input follows it instead. */
    PORT_RESULT_OF_FIRST = 1 << 16,
    PORT_RESULT_OF_ALL = 1 << 17, /* an output has the widest result type among the inputs' */
    PORT_TYPED_BY_DATA = 1 << 18, /* an output's type is known only once its procedure has run */
};

/* FP32 for floats no wider than that, else FP64. */
DType typing_result_type(DType dtype);

/* Gives each input whose dtype is DTYPE_NONE the type that the graph requires of it, else FP32.
 * Conflicts are left for typing_check_node to word. Needs no shapes. */
Status typing_settle_inputs(Graph *graph, Error *error);

/* The same in a loop, where input i has the type of the value feeds[i], unless that is NULL. */
Status typing_settle_fed_inputs(Graph *graph, const Value *const *feeds, Error *error);

/* Checks that a node has its required inputs and attributes, and inputs of types that it takes.
 * Sets outputs[].dtype. */
Status typing_check_node(const Node *node, ValueType *outputs, Error *error);
