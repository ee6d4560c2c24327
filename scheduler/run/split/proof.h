/* The proof that a graph can be split: the rows are followed from its inputs through every node,
 * with the shapes of the whole request. So a mean divides by all the rows, on whichever device. */
#pragma once

#include "scheduler/passes/passes.h"
#include "scheduler/run/split/rules.h"

typedef struct ProofStep {
    const Node *node;
    const RowMap *map; /* NULL if no rows reach the node */
} ProofStep;

typedef struct Fact {
    Rows rows;
    bool is_summed;     /* the devices' terms are added up to make it */
    bool follows_a_sum; /* it depends on the rows of other devices */
    const Value *replacement;
} Fact;

typedef struct Proof {
    /* Has gradients as ordinary nodes. Its own list of nodes is not in order, and holds those that
     * were replaced by their expansions too. */
    Graph *graph;
    int step_count;
    ProofStep *steps; /* the nodes to run, in order */
    int fact_count;
    Fact *facts; /* by value id */
} Proof;

/* `rows` and `data` are by input, the latter as for pass_infer. STATUS_UNSUPPORTED names the node
 * at which the `total` rows meet. The caller destroys the proof, even on failure. */
Status proof_find(const Graph *graph, const Rows *rows, const void *const *data, int64_t total,
                  const Target *target, Proof *proof, Error *error);

void proof_destroy(Proof *proof);

/* Words a refusal. `why` follows "the request cannot be split over devices, because". */
Status proof_refuse(Error *error, const char *why);
