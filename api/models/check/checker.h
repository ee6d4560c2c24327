/* What the check's files share.
 *
 *   model.c    a model's declared inputs and outputs
 *   graph.c    the walk over a graph
 *   node.c     one node's types, shapes and small results
 *   control.c  If, Loop and Scan
 */
#pragma once

#include "scheduler/passes/effort.h"

/* What holds for a value in every run. All zeros say that nothing is known. */
typedef struct Known {
    Value value; /* its dtype may be DTYPE_NONE; it is a VALUE_CONSTANT if its data is known */
    bool has_shape;
} Known;

typedef struct Checker {
    const Graph *main; /* any other is a subgraph */
    Region region;
    Effort effort;
    size_t computed_bytes;
    Error *error;
} Checker;

/* A node, with what is known at each of its ports. A port that is left out has zeros. */
typedef struct Visit {
    const Node *node;
    Known *inputs;
    Known *outputs;  /* start unknown */
    bool wants_data; /* a result decides a shape, a branch or a loop's length */
} Visit;

/* The data of a value that is one known integer or BOOL; else `otherwise`. */
static inline int64_t known_number(const Known *known, int64_t otherwise) {
    const Value *value = &known->value;
    bool is_number = value->kind == VALUE_CONSTANT && shape_count(&value->shape) == 1 &&
                     dtype_in(value->dtype, TYPE(INT64) | TYPE(BOOL));
    return is_number ? dtype_load_integer(value->dtype, value->constant, 0) : otherwise;
}

/* Whether a failure is the graph's own, and not a limit of the server's means. */
static inline bool check_is_proof(Status status) {
    return status == STATUS_INVALID_ARGUMENT || status == STATUS_UNSUPPORTED;
}

/* Each fills its outputs, or fails if every run that gets there would. */
Status check_graph(Checker *checker, const Graph *graph, const Known *inputs, Known *outputs);
Status check_node(Checker *checker, const Visit *visit, Region *scratch);
Status check_control(Checker *checker, const Visit *visit, Region *scratch);
