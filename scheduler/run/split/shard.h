/* A shard: the graph that one device runs for its share of the rows. */
#pragma once

#include "scheduler/run/split/proof.h"

/* Marks where the devices add up their terms. Every shard has the same ones, in the same order. */
extern const Op sum_across_op;

/* Where one of a shard's inputs comes from: an input of the whole graph, or some rows of that. */
typedef struct ShardInput {
    int source;
    Rows rows;
} ShardInput;

typedef struct Shard {
    Graph *graph;       /* with the outputs of the whole, or its rows of them */
    ShardInput *inputs; /* in the graph's region */
} Shard;

/* `given` says, by input, which arrive as the device's rows already. */
Status shard_build(const Proof *proof, const Rows *given, Share share, const Target *target,
                   Shard *shard, Error *error);
