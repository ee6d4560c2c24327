/* If, Loop and Scan. They have subgraphs, so only a model file can hold them, and the scheduler's
 * driver runs them. A node's last inputs are the values that its subgraphs capture. */
#pragma once

#include "kernels/core/graph.h"

extern const Op op_if, op_loop, op_scan;

/* Checks that the node and its subgraphs agree on how many values pass between them. */
Status control_check(const Node *node, Error *error);

/* How a Loop or Scan and its body divide their ports. The body's inputs line up with the node's. */
typedef struct ControlLayout {
    const Graph *body;
    int first_input;  /* where the carried values start, among the inputs */
    int first_result; /* and among the body's outputs */
    int carried;
    int scan_inputs; /* these and the scan outputs follow the carried values */
    int scan_outputs;
} ControlLayout;

/* For a node that passed the check. */
ControlLayout control_layout(const Node *node);

/* An entry of one of Scan's lists of axes or directions; 0 where there is none, and for a Loop. */
int64_t control_setting(const Node *node, const char *list, int index);
