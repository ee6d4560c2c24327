/* What the pools' declarations offer each other and their candidates. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/pool/pooling.h"

extern const Op max_pool_op;
extern const Op average_pool_op;
extern const Op adaptive_max_pool_op;
extern const Op adaptive_average_pool_op;
/* Takes dY and, for a maximum, its row-major Indices, and gives dX. The payload is a Pooling. */
extern const Op pool_backward_op;

bool pool_is_max(const Node *node);
Status adaptive_pool_window(const Node *node, Window *window, Error *error);

/* The problem of a node of any of the ops above. */
Status pool_read(const Node *node, Pooling *pooling, Error *error);

/* Op.batch of the two maxima, and Op.gradient of all four pools. */
bool pool_batch_max(Builder *builder, const Node *node, const Batching *batching,
                    const Value **results);
void pool_gradient(Builder *builder, const Node *node, const Backward *backward);

/* The gradient of means over whole axes: an equal share of dy for each element of that shape. */
const Value *pool_spread_evenly(Builder *builder, const Value *dy, Shape shape);

/* The gradient of maxima over the one spatial axis of x. */
const Value *pool_route_to_maxima(Builder *builder, const Value *x, const Value *dy,
                                  bool channels_last);

/* A Candidate's `prepare`, for any op and back end. The state is a Pooling. */
Status pool_prepare(const Problem *problem, Kernel *kernel, Error *error);

/* Where a launch wants a maximum's Indices; NULL when it does not. */
int64_t *pool_indices(const Kernel *kernel, const Launch *launch);

#define POOL_CANDIDATE(name, pool_op, kind, prepare_pool, launch_pool) \
    static const Candidate name = {                                    \
        .op = &(pool_op),                                              \
        .device = (kind),                                              \
        .algorithm = "direct",                                         \
        .provider = "tensorpost",                                      \
        .prepare = (prepare_pool),                                     \
        .launch = (launch_pool),                                       \
    };                                                                 \
    CANDIDATE_REGISTER(name)
