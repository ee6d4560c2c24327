/* RotaryEmbedding, and the internal op that turns the other way, which is its gradient. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/attention/rotary_layout.h"

extern const Op rotary_op, rotary_inverse_op;

enum { ROTARY_X, ROTARY_COS, ROTARY_SIN, ROTARY_POSITIONS, ROTARY_INPUTS };

/* These take a node of either op. */
Rotary rotary_layout(const Node *node);
int64_t rotary_head_count(const Node *node);
Status rotary_prepare(const Problem *problem, Kernel *kernel, Error *error);

void rotary_differentiate(Builder *builder, const Node *node, const Backward *backward);

#define ROTARY_CANDIDATE(turning_op, kind, run)       \
    static const Candidate turning_op##_candidate = { \
        .op = &(turning_op),                          \
        .device = (kind),                             \
        .algorithm = "direct",                        \
        .provider = "tensorpost",                     \
        .prepare = rotary_prepare,                    \
        .launch = (run),                              \
    };                                                \
    CANDIDATE_REGISTER(turning_op##_candidate)

/* Registers a back end's `launch` for both ops. */
#define ROTARY_REGISTER(kind, launch)          \
    ROTARY_CANDIDATE(rotary_op, kind, launch); \
    ROTARY_CANDIDATE(rotary_inverse_op, kind, launch)
