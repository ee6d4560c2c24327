#include "scheduler/run/split/rows.h"

#include <string.h>

#include "kernels/core/util.h"

Share share_of(int64_t total, int devices, int rank) {
    int64_t least = total / devices, extra = total % devices;
    return (Share){rank * least + min_i64(rank, extra), least + (rank < extra), total};
}

Share share_scaled(Share share, int64_t size) {
    int64_t each = size / share.total;
    return (Share){share.first * each, share.count * each, size};
}

Shape rows_part_shape(Shape whole, Rows rows, Share share) {
    if (rows.axis != ROWS_NONE)
        whole.dims[rows.axis] = share_scaled(share, whole.dims[rows.axis]).count;
    return whole;
}

/* An empty axis counts as 1, so that an empty tensor keeps its rows too. */
static int64_t span_before(const Shape *shape, int axis) {
    int64_t span = 1;
    for (int i = 0; i < axis; i++)
        span *= max_i64(shape->dims[i], 1);
    return span;
}

bool rows_reshape(const Shape *from, Rows rows, int64_t total, const Shape *to, Rows *result) {
    int64_t outer = span_before(from, rows.axis) * rows.groups;
    for (int axis = 0; axis < to->rank; axis++) {
        int64_t before = span_before(to, axis), groups = outer / before;
        if (outer % before == 0 && to->dims[axis] > 0 && to->dims[axis] % (groups * total) == 0) {
            *result = (Rows){axis, groups};
            return true;
        }
    }
    return false;
}

bool rows_are_outermost(const Shape *shape, Rows rows) {
    return rows.groups == 1 && shape_span(shape, 0, rows.axis) == 1;
}

Tensor rows_view(const Tensor *whole, Rows rows, Share share) {
    size_t row_bytes = whole->bytes / (size_t)share.total;
    Tensor view = tensor_retain(whole);
    view.shape = rows_part_shape(whole->shape, rows, share);
    view.bytes = (size_t)share.count * row_bytes;
    if (row_bytes > 0)
        view.data = (char *)view.data + (size_t)share.first * row_bytes;
    return view;
}

Status rows_join(const Tensor *parts, int count, const Shape *whole, Rows rows, Tensor *joined,
                 Error *error) {
    if (parts[0].dtype == DTYPE_BYTES && !rows_are_outermost(whole, rows))
        return FAIL_AT(error, STATUS_UNSUPPORTED, "parameters.devices",
                       "text can be joined from several devices only along its first axis; list "
                       "one device");
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += parts[i].bytes;
    Buffer *buffer;
    TRY(buffer_create(bytes, &buffer, error));
    *joined = (Tensor){parts[0].dtype, *whole, buffer_data(buffer), bytes, buffer};

    size_t runs = bytes == 0 ? 0 : (size_t)(shape_span(whole, 0, rows.axis) * rows.groups);
    char *at = joined->data;
    for (size_t run = 0; run < runs; run++) {
        for (int i = 0; i < count; i++) {
            size_t length = parts[i].bytes / runs;
            memcpy(at, (const char *)parts[i].data + run * length, length);
            at += length;
        }
    }
    return STATUS_OK;
}
