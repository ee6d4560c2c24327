/* Bounds on what planning may spend. A few bytes can name an op that expands into many nodes or
 * takes a second to understand, and a graph can name it thousands of times. */
#pragma once

#include "kernels/core/builder.h"

enum { EFFORT_MOST_NODES = 250000, EFFORT_MOST_PORTS = 65536, EFFORT_MOST_SECONDS = 30 };

/* When a pass began, and what it has spent. */
typedef struct Effort {
    int64_t clock_ns;
    int64_t
        thread_ns; /* of processor time, so that a busy machine refuses no more than an idle one */
    int64_t circuit_steps; /* so far */
} Effort;

Effort effort_begin(void);

/* These fail the builder, and return false, once a bound is passed. */
bool effort_check_time(Builder *builder, const Effort *effort);
bool effort_check_nodes(Builder *builder);
bool effort_check_ports(Builder *builder, const Node *node);
bool effort_check_circuit(Builder *builder, Effort *effort, const Node *checked);

/* A bound on the steps of arithmetic in a typed node that reads each element many times, like a
 * product or a pool. 0 for any other, whose sizes bound its work. */
double effort_of_node(const Node *node);
