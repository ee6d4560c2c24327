/* The part of a graph that gradients cross: between the values whose gradients are asked for and
 * the seeds. Only floating values carry a gradient. */
#pragma once

#include "scheduler/passes/passes.h"

enum PathMark {
    PATH_ASKED = 1 << 0,   /* a Grad node reads the value */
    PATH_VARIES = 1 << 1,  /* it is asked for, or depends on one that is */
    PATH_REACHES = 1 << 2, /* it is seeded, or a seeded value depends on it */
};

/* The marks of each value, by id, for the caller to free. NULL when memory is short. */
unsigned char *path_mark(const Graph *graph);

/* Whether the gradient of that input of the node is needed, if the node has one. */
bool path_wants(const unsigned char *marks, const Node *node, int input);

/* Expands the nodes on the path until each has a gradient rule or is a view. */
Status path_expand(const Graph *graph, const Target *target, Graph **result, Error *error);
