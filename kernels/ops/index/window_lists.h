/* Strides, dilations and pads of ops that slide a block over any number of axes, and that have
 * neither `auto_pad` nor layouts. */
#pragma once

#include "kernels/core/graph.h"

// clang-format off
#define WINDOW_LIST_ATTRIBUTES                 \
    {"dilations", "dilation", ATTRIBUTE_INTS}, \
    {"pads", "padding", ATTRIBUTE_INTS},       \
    {"strides", "stride", ATTRIBUTE_INTS}
// clang-format on

typedef struct WindowLists {
    int64_t strides[SHAPE_MAX_RANK], dilations[SHAPE_MAX_RANK];
    int64_t pads[2 * SHAPE_MAX_RANK]; /* all the beginnings, then all the ends */
} WindowLists;

/* Reads `count` numbers, or one for all. `lowest` is also the default. Any size times one of them
 * fits in 63 bits. */
Status window_list(const Node *node, const char *name, int count, int64_t lowest, int64_t *list,
                   Error *error);

Status window_lists_read(const Node *node, int rank, WindowLists *lists, Error *error);

/* How many places `block` takes along each axis of `image`; at least one. */
Status window_lists_count(const WindowLists *lists, const Shape *image, const Shape *block,
                          Shape *places, Error *error);
