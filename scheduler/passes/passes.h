/* The passes that take a request's graph towards a Plan, in the order in which they run. Each
 * leaves its input alone and makes a new graph, which the caller owns. The thread's watch
 * (kernels/core/watch.h) can end any of them between two nodes. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/device.h"

typedef struct Target {
    Device *device;
    PlanOptions options;
    Stream *tuning_stream; /* set to have kernels measured; else only past tunings are used */
    pthread_mutex_t *scratch_lock;     /* with tuning_stream: held while a step is measured */
    const atomic_bool *abandon_tuning; /* may be NULL */
} Target;

/* Marks, by value id, the values whose data decides a shape. The inputs among them join the plan's
 * key. `deciding` has graph->value_count entries, all false. */
void pass_mark_deciding(const Graph *graph, bool *deciding);

/* Checks every node, gives every value its type and shape, and computes the values that decide
 * shapes. data[i] is the host data of input i, and is read only if that is one of them. */
Status pass_infer(const Graph *graph, const void *const *data, const Target *target, Graph **result,
                  Error *error);

/* Whether the graph asks for gradients (kernels/ops/gradient/markers.h). */
bool pass_has_gradients(const Graph *graph);

/* For such a graph: replaces its Seed and Grad nodes by the backward work. */
Status pass_gradient(const Graph *graph, const Target *target, Graph **result, Error *error);

/* Merges equal nodes of one origin, so that forward work that a gradient repeats is done once. */
Status pass_share(const Graph *graph, const Target *target, Graph **result, Error *error);

/* The same across origins, for a graph with no gradients. The first of the equals is reported. */
Status pass_merge_equals(const Graph *graph, const Target *target, Graph **result, Error *error);

/* Applies the ops' `expand` rules until none is left to apply. A graph that asks for gradients also
 * goes through the two passes above. */
Status pass_expand(const Graph *graph, const Target *target, Graph **result, Error *error);

/* Moves the bias, residual and activation that follow an OP_EPILOGUE node into it. Without
 * options.fusion, only those of the node's own origin. */
Status pass_epilogue(const Graph *graph, const Target *target, Graph **result, Error *error);

/* Gives every VALUE_REQUEST input, and all that depends on one, a leading axis of `count` requests.
 * STATUS_UNSUPPORTED when an op cannot carry it. */
Status pass_batch(const Graph *graph, int count, const Target *target, Graph **result,
                  Error *error);

/* Replaces every elementwise op and reduction by a node that runs a generated kernel, one for as
 * many neighbours as fit. Without options.fusion, only nodes of the same origin share one. */
Status pass_fuse(const Graph *graph, const Target *target, Graph **result, Error *error);

/* Adds copies so that every output has memory of its own, which a step writes. */
Status pass_separate_outputs(const Graph *graph, const Target *target, Graph **result,
                             Error *error);
