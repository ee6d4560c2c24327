/* Statistics: an internal op that reads a tensor once and gives each group's mean, drift and
 * variance (moments.h). CUDA C++ also includes this. */
#pragma once

#include "kernels/core/shape.h"

/* The axes of its input. A group has one image's rows and depth. */
enum { STATISTICS_IMAGES, STATISTICS_ROWS, STATISTICS_GROUPS, STATISTICS_DEPTH };

enum {
    STATISTICS_OUTPUTS = 3,
    STATISTICS_BLOCK = 256, /* the most threads */
};

/* How a GPU shares out the work. Each row is cut into strips, which are a whole group's depth if
 * that is long, and else one vector. A team of threads goes down a strip, and leaves a summary, or
 * one for each lane if a vector spans groups. Either way, a group's summaries are neighbours in the
 * workspace. */
typedef struct StatisticsPlan {
    DType dtype;
    int lanes;
    int parts; /* the summaries of a strip: 1, or `lanes` */
    int64_t rows;
    int64_t row_vectors;
    int64_t strip_vectors; /* in one row */
    int64_t strips;        /* of all images */
    int team;              /* threads of one block on a strip; a power of two */
    int teams;             /* in a block */
    int splits;            /* blocks on a strip */
    int64_t groups;        /* of all images */
    int64_t summaries;     /* of a group */
    size_t workspace_bytes;
} StatisticsPlan;

extern const struct Op op_statistics;

/* The shape is not empty. The plan does not depend on the GPU. */
StatisticsPlan statistics_plan(const Shape *shape, DType dtype);
