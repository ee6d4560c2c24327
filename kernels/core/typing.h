/* Datatypes across a graph, as its ops' ports declare them. */
#pragma once

#include "kernels/core/graph.h"

/* Gives each input whose dtype is DTYPE_NONE the type that the graph requires of it, else FP32.
 * Conflicts are left for typing_check_node to word. Needs no shapes. */
Status typing_settle_inputs(Graph *graph, Error *error);

/* The same in a loop, where input i has the type of the value feeds[i], unless that is NULL. */
Status typing_settle_fed_inputs(Graph *graph, const Value *const *feeds, Error *error);

/* Checks that a node has its required inputs and attributes, and inputs of types that it takes.
 * Sets outputs[].dtype. */
Status typing_check_node(const Node *node, ValueType *outputs, Error *error);
