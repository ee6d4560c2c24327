/* Ops that only move elements. Each describes a node as strided copies from its inputs to its
 * outputs, and the same candidates run them all. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/shape/strided.h"

typedef struct Move {
    int input, output;
    StridedCopy copy;
} Move;

/* A Kernel's state. There is room for a move for each input or each output. */
typedef struct Moves {
    int count;
    Move list[];
} Moves;

/* Leaves out a copy that is empty. */
void moves_add(Moves *moves, int input, int output, const StridedCopy *copy);

/* The `traits` of such an op. */
typedef struct MoveTraits {
    void (*describe)(const Node *node, Moves *moves);
} MoveTraits;

extern const Op transpose_op, expand_op, slice_op, unslice_op, split_op, concat_op;

Status moves_prepare(const Problem *problem, Kernel *kernel, Error *error);

#define MOVES_CANDIDATE(moving_op, kind, run)        \
    static const Candidate moving_op##_candidate = { \
        .op = &(moving_op),                          \
        .device = (kind),                            \
        .algorithm = "copy",                         \
        .provider = "tensorpost",                    \
        .prepare = moves_prepare,                    \
        .launch = (run),                             \
    };                                               \
    CANDIDATE_REGISTER(moving_op##_candidate)

/* Registers a back end's `launch` for every such op. */
#define MOVES_REGISTER(kind, launch)             \
    MOVES_CANDIDATE(transpose_op, kind, launch); \
    MOVES_CANDIDATE(expand_op, kind, launch);    \
    MOVES_CANDIDATE(slice_op, kind, launch);     \
    MOVES_CANDIDATE(unslice_op, kind, launch);   \
    MOVES_CANDIDATE(split_op, kind, launch);     \
    MOVES_CANDIDATE(concat_op, kind, launch)
