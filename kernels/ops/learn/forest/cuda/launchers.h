/* The GPU kernels of forests. Each function only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/learn/forest/cuda/batch.h"
#include "kernels/ops/learn/forest/ranking.h"

typedef struct Workspace {
    void *memory;
    size_t bytes;
} Workspace;

/* Replaces each number by the sum of those before it. Without memory, it only sets the bytes. */
cudaError_t forest_launch_scan(uint32_t *numbers, size_t count, Workspace *workspace,
                               cudaStream_t stream);

/* Some of a table's columns, being ranked. The arrays are [layout.rows, layout.length]. */
typedef struct ColumnGroup {
    Table table;
    Ranking ranking;
    OrderLayout layout;
    int64_t first_column;
    void *elements;
    int64_t *positions;
    uint32_t *steps;
    Workspace workspace; /* for the sort, and for the scan */
} ColumnGroup;

cudaError_t forest_launch_rank(const ColumnGroup *group, cudaStream_t stream);

/* Draws each tree's samples, and lists its root. */
cudaError_t forest_launch_plant(const Batch *batch, cudaStream_t stream);

/* Gives each task, which has one feature, a key that ascends with that feature. */
cudaError_t forest_launch_key_tasks(const Batch *batch, const Slice *slice, uint8_t *keys,
                                    cudaStream_t stream);

/* Finds each task's best cut. Outside TIER_SMALL, there is a share for each of max_features. */
cudaError_t forest_launch_search(const Batch *batch, const Slice *slice, cudaStream_t stream);

/* Splits each branch at its best cut, and lists the children that may split again. */
cudaError_t forest_launch_split(const Batch *batch, const Slice *slice, cudaStream_t stream);

/* Once the trees are grown, these set their sizes and then write their nodes and votes. */
cudaError_t forest_launch_measure(const Batch *batch, uint32_t records, Workspace *workspace,
                                  cudaStream_t stream);
cudaError_t forest_launch_pack(const Batch *batch, uint32_t records, ForestNode *nodes,
                               uint32_t vote_count, Vote *votes, cudaStream_t stream);

/* Adds to an Inspection on the device. */
cudaError_t forest_launch_inspect(const Forest *forest, Inspection *inspection,
                                  cudaStream_t stream);

cudaError_t forest_launch_vote(const Ballot *ballot, cudaStream_t stream);
