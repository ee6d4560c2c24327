/* Where a request's rows lie in a tensor, and which of them each device has. */
#pragma once

#include "kernels/core/tensor.h"

enum { ROWS_NONE = -1 };

/* The axis, read in order, is `groups` times all the rows, each of which may take several entries.
 * So a batch of N that was reshaped from [T, N, H] to [T N H] has T groups. */
typedef struct Rows {
    int axis; /* ROWS_NONE for a value that every device has whole */
    int64_t groups;
} Rows;

#define ROWS_FIRST ((Rows){0, 1})
#define ROWS_WHOLE ((Rows){ROWS_NONE, 1})

/* One device's run of the rows. */
typedef struct Share {
    int64_t first, count, total;
} Share;

static inline bool rows_equal(Rows a, Rows b) {
    return a.axis == b.axis && a.groups == b.groups;
}

/* Shares differ by one row at most, and the larger come first. */
Share share_of(int64_t total, int devices, int rank);

/* A share of an axis that has `size` entries for all the rows, in entries. */
Share share_scaled(Share share, int64_t size);

Shape rows_part_shape(Shape whole, Rows rows, Share share);

/* Where the rows lie after a reshape. False if no one axis holds them. */
bool rows_reshape(const Shape *from, Rows rows, int64_t total, const Shape *to, Rows *result);

/* Whether a share is one run of the tensor's bytes. */
bool rows_are_outermost(const Shape *shape, Rows rows);

/* Such a share of a host tensor, with no copy. Not for BYTES. */
Tensor rows_view(const Tensor *whole, Rows rows, Share share);

/* Puts the devices' parts together, in a tensor of the shape `whole`. */
Status rows_join(const Tensor *parts, int count, const Shape *whole, Rows rows, Tensor *joined,
                 Error *error);
