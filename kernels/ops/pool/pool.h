/* What the pools' declarations offer their candidates. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/pool/pooling.h"

extern const Op max_pool_op;
extern const Op average_pool_op;

/* A Candidate's `prepare`, for either op and back end. The state is a Pooling. */
Status pool_prepare(const Problem *problem, Kernel *kernel, Error *error);

/* Where a launch wants MaxPool's Indices; NULL when it does not. */
int64_t *pool_indices(const Kernel *kernel, const Launch *launch);
