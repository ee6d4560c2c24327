/* Gather, and the internal op that it becomes when a batch's requests each bring indices. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/shape/gather_layout.h"

extern const Op gather_op, gather_per_request_op;
extern const Op gather_labels_op; /* of the losses; it uses Gather's kernels */

GatherLayout gather_layout(const Node *node);

/* Words an index that does not fit an axis of `size`. */
Status gather_explain_index(int64_t size, int64_t index, Error *error);

#define GATHER_CANDIDATE(gathering_op, kind, run)       \
    static const Candidate gathering_op##_candidate = { \
        .op = &(gathering_op),                          \
        .device = (kind),                               \
        .algorithm = "gather",                          \
        .provider = "tensorpost",                       \
        .launch = (run),                                \
    };                                                  \
    CANDIDATE_REGISTER(gathering_op##_candidate)

/* Registers a back end's `launch` for all three. */
#define GATHER_REGISTER(kind, launch)                 \
    GATHER_CANDIDATE(gather_op, kind, launch);        \
    GATHER_CANDIDATE(gather_labels_op, kind, launch); \
    GATHER_CANDIDATE(gather_per_request_op, kind, launch)
