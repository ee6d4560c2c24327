/* Weights that a product wants in another type or layout are converted once, not on every run.
 * This pass cuts that work out of a graph, and makes each result one more stored input. */
#pragma once

#include "scheduler/passes/passes.h"

typedef struct Derivation {
    int source;   /* the input that it is made from */
    Graph *graph; /* from that input alone to the one result */
} Derivation;

/* lasting[i] says that input i is stored and seldom changes. The result's inputs are the graph's
 * and then one for each derivation. The caller destroys the derivations' graphs, also on failure,
 * and frees the list. */
Status pass_derive(const Graph *graph, const bool *lasting, const Target *target, Graph **result,
                   Derivation **derivations, int *count, Error *error);
