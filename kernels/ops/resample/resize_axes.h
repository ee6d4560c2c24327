/* What a Resize does to each axis, read from its inputs and attributes. */
#pragma once

#include "kernels/core/graph.h"

enum { RESIZE_X, RESIZE_ROI, RESIZE_SCALES, RESIZE_SIZES };

typedef struct ResizeAxis {
    int64_t from, to;
    /* The scale, as a fraction, so that positions that should be whole or half come out exactly. */
    double above, below;
    double start, end; /* of the region of interest, in [0, 1] for the whole axis */
} ResizeAxis;

Status resize_read_axes(const Node *node, ResizeAxis axes[SHAPE_MAX_RANK], Error *error);

/* The position in the input that result `index` stands for. */
double resize_position(const Node *node, const ResizeAxis *axis, int64_t index);
