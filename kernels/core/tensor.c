#include "kernels/core/tensor.h"

#include <inttypes.h>
#include <string.h>

Status tensor_create(DType dtype, const Shape *shape, Tensor *tensor, Error *error) {
    TRY(shape_check(shape, error));
    Buffer *buffer;
    size_t bytes = shape_bytes(shape, dtype);
    TRY(buffer_create(bytes, &buffer, error));
    *tensor = (Tensor){dtype, *shape, buffer_data(buffer), bytes, buffer};
    return STATUS_OK;
}

Status tensor_copy(const Tensor *tensor, Tensor *copy, Error *error) {
    Buffer *buffer;
    TRY(buffer_create(tensor->bytes, &buffer, error));
    *copy = (Tensor){tensor->dtype, tensor->shape, buffer_data(buffer), tensor->bytes, buffer};
    if (tensor->bytes > 0)
        memcpy(copy->data, tensor->data, tensor->bytes);
    return STATUS_OK;
}

Tensor tensor_retain(const Tensor *tensor) {
    buffer_retain(tensor->buffer);
    return *tensor;
}

void tensor_release(Tensor *tensor) {
    buffer_release(tensor->buffer);
    *tensor = (Tensor){0};
}

static Status check_labels(const Tensor *tensor, Error *error) {
    int64_t count = shape_count(&tensor->shape);
    size_t offset = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t length = 0;
        size_t left = tensor->bytes - offset;
        if (left >= sizeof length)
            memcpy(&length, (const char *)tensor->data + offset, sizeof length);
        if (left < sizeof length + length)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the data ends within BYTES element %" PRId64 " of %" PRId64
                        "; each is a 4-byte little-endian length and then that many bytes",
                        i, count);
        offset += sizeof length + length;
    }
    if (offset != tensor->bytes)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "%zu bytes follow the %" PRId64 " BYTES elements of the shape %s",
                    tensor->bytes - offset, count, shape_text(&tensor->shape).text);
    return STATUS_OK;
}

static Status check_booleans(const Tensor *tensor, Error *error) {
    const uint8_t *bytes = tensor->data;
    for (size_t i = 0; i < tensor->bytes; i++)
        if (bytes[i] > 1)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "BOOL element %zu is the byte %d; each must be 0 or 1", i, bytes[i]);
    return STATUS_OK;
}

Status tensor_check(const Tensor *tensor, Error *error) {
    TRY(shape_check(&tensor->shape, error));
    if (tensor->dtype == DTYPE_BYTES)
        return check_labels(tensor, error);
    size_t wanted = shape_bytes(&tensor->shape, tensor->dtype);
    if (tensor->bytes != wanted)
        return FAIL(
            error, STATUS_INVALID_ARGUMENT, "%s data of the shape %s takes %zu bytes, but %zu came",
            dtype_name(tensor->dtype), shape_text(&tensor->shape).text, wanted, tensor->bytes);
    return tensor->dtype == DTYPE_BOOL ? check_booleans(tensor, error) : STATUS_OK;
}
