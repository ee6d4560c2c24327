/* Weights that a product wants in another type or layout are converted once, not on every run,
 * and so is all that follows from a model's own weights alone. This pass cuts that work out of a
 * graph, and makes each result one more stored input. */
#pragma once

#include "scheduler/passes/passes.h"

enum { DERIVATION_MAX_SOURCES = 16 };

/* The inputs that a result is made from. There are several only if all are a model's own. */
typedef struct Sources {
    int count;
    int inputs[DERIVATION_MAX_SOURCES];
} Sources;

typedef enum Lifetime {
    LIFETIME_BRIEF,
    LIFETIME_LASTING, /* stored, and seldom replaced */
    LIFETIME_MODEL,   /* a model's own weight, which never changes */
} Lifetime;

typedef struct Derivation {
    Sources sources;
    Graph *graph; /* from those alone, in that order, to the one result */
} Derivation;

/* `lifetimes` has an entry for each input. The result's inputs are the graph's
 * and then one for each derivation. The caller destroys the derivations' graphs, also on failure,
 * and frees the list. */
Status pass_derive(const Graph *graph, const Lifetime *lifetimes, const Target *target,
                   Graph **result, Derivation **derivations, int *count, Error *error);
