/* The elements of an .npy file: byte order, axis order, and strings of a fixed width. */
#include "api/formats/npy.h"

#include <string.h>

#include "api/formats/npy_header.h"
#include "kernels/core/utf8.h"
#include "kernels/core/util.h"

/* One long string among many short ones makes a padded array vastly larger than the tensor. */
#define PADDED_STRINGS_MAX_BYTES GIB

/* Gives the tensor fresh memory. The caller releases `old`, its former self, after reading it. */
static Status replace_data(Tensor *tensor, size_t bytes, Tensor *old, Error *error) {
    Buffer *buffer;
    TRY(buffer_create(bytes, &buffer, error));
    *old = *tensor;
    *tensor = (Tensor){old->dtype, old->shape, buffer_data(buffer), bytes, buffer};
    return STATUS_OK;
}

/* The size of the units whose bytes are to be reversed; 1 for none. */
static size_t swap_width(const NpyHeader *header) {
    if (!header->big_endian)
        return 1;
    if (header->dtype == DTYPE_BYTES)
        return header->unicode ? 4 : 1;
    return header->item_bytes / (dtype_in(header->dtype, TYPES_COMPLEX) ? 2 : 1);
}

static void copy_item(char *target, const char *source, size_t bytes, size_t width) {
    if (width == 1) {
        memcpy(target, source, bytes);
        return;
    }
    for (size_t i = 0; i < bytes; i++)
        target[i] = source[i ^ (width - 1)];
}

/* Makes the elements row-major and little-endian. */
static Status rearrange(const NpyHeader *header, Tensor *tensor, Error *error) {
    const Shape *shape = &header->shape;
    size_t width = swap_width(header);
    if (width == 1 && (!header->fortran_order || shape->rank < 2))
        return STATUS_OK;
    int64_t strides[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        strides[axis] = header->fortran_order ? shape_span(shape, 0, axis)
                                              : shape_span(shape, axis + 1, shape->rank);
    Tensor old;
    TRY(replace_data(tensor, tensor->bytes, &old, error));
    int64_t index[SHAPE_MAX_RANK] = {0};
    int64_t from = 0;
    for (size_t to = 0; to < tensor->bytes; to += header->item_bytes) {
        copy_item((char *)tensor->data + to, (char *)old.data + (size_t)from * header->item_bytes,
                  header->item_bytes, width);
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            from += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            from -= strides[axis] * shape->dims[axis];
            index[axis] = 0;
        }
    }
    tensor_release(&old);
    return STATUS_OK;
}

/* Writes one string without its padding, and never more bytes than the item has. */
static Status unpad_string(const NpyHeader *header, const char *item, char *target,
                           uint32_t *length, Error *error) {
    size_t used = header->item_bytes;
    while (used > 0 && item[used - 1] == '\0')
        used--;
    if (!header->unicode) {
        memcpy(target, item, used);
        *length = (uint32_t)used;
        return STATUS_OK;
    }
    *length = 0;
    for (size_t at = 0; at < used; at += sizeof(uint32_t)) {
        uint32_t code;
        memcpy(&code, item + at, sizeof code);
        if (!utf8_is_character(code))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "a string in the .npy file holds U+%04X, which is not a character", code);
        *length += (uint32_t)utf8_encode(code, target + *length);
    }
    return STATUS_OK;
}

static Status unpad_strings(const NpyHeader *header, Tensor *tensor, Error *error) {
    size_t count = (size_t)shape_count(&tensor->shape);
    Tensor old;
    TRY(replace_data(tensor, tensor->bytes + count * sizeof(uint32_t), &old, error));
    Status status = STATUS_OK;
    tensor->bytes = 0;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        char *element = (char *)tensor->data + tensor->bytes;
        uint32_t length;
        status = unpad_string(header, (char *)old.data + i * header->item_bytes,
                              element + sizeof length, &length, error);
        memcpy(element, &length, sizeof length);
        tensor->bytes += sizeof length + length;
    }
    tensor_release(&old);
    return status;
}

Status npy_read(const char *data, size_t bytes, Tensor *tensor, Error *error) {
    NpyHeader header;
    size_t offset;
    TRY(npy_header_read(data, bytes, &header, &offset, error));
    size_t wanted;
    if (__builtin_mul_overflow((size_t)shape_count(&header.shape), header.item_bytes, &wanted))
        wanted = SIZE_MAX;
    if (bytes - offset != wanted)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the .npy file %s: its shape %s takes %zu bytes, and %zu follow the header",
                    bytes - offset < wanted ? "is cut short" : "holds more than one array's data",
                    shape_text(&header.shape).text, wanted, bytes - offset);
    *tensor = (Tensor){header.dtype, header.shape, (char *)data + offset, wanted, NULL};
    Status status = rearrange(&header, tensor, error);
    if (status == STATUS_OK && header.dtype == DTYPE_BYTES)
        status = unpad_strings(&header, tensor, error);
    if (status == STATUS_OK)
        status = tensor_check(tensor, error);
    if (status != STATUS_OK)
        tensor_release(tensor);
    return status;
}

/* Returns the BYTES element at `offset`, and moves that to the next. */
static const char *next_string(const Tensor *tensor, size_t *offset, uint32_t *length) {
    const char *element = (const char *)tensor->data + *offset;
    memcpy(length, element, sizeof *length);
    *offset += sizeof *length + *length;
    return element + sizeof *length;
}

/* Writes UTF-32, unless `target` is NULL. Returns the count of characters, or -1 if not UTF-8. */
static int64_t widen_string(const char *string, size_t length, char *target) {
    int64_t count = 0;
    for (size_t at = 0; at < length; count++) {
        uint32_t code;
        int size = utf8_decode(string + at, length - at, &code);
        if (size == 0)
            return -1;
        if (target)
            memcpy(target + (size_t)count * sizeof code, &code, sizeof code);
        at += (size_t)size;
    }
    return count;
}

/* Text becomes a unicode array, and anything else an array of bytes. */
static Status measure_strings(const Tensor *tensor, NpyHeader *header, Error *error) {
    size_t most_bytes = 1;
    int64_t most_characters = 1;
    header->unicode = true;
    for (size_t offset = 0; offset < tensor->bytes;) {
        uint32_t length;
        const char *string = next_string(tensor, &offset, &length);
        if (length > 0 && string[length - 1] == '\0')
            return FAIL(error, STATUS_UNSUPPORTED,
                        "a string ends in a NUL, which NumPy would take for padding");
        int64_t characters = widen_string(string, length, NULL);
        header->unicode &= characters >= 0;
        most_characters = max_i64(most_characters, characters);
        most_bytes = max_size(most_bytes, length);
    }
    header->item_bytes = header->unicode ? (size_t)most_characters * 4 : most_bytes;
    if ((size_t)shape_count(&tensor->shape) > PADDED_STRINGS_MAX_BYTES / header->item_bytes)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "padded to the longest, these strings would take more than %zu bytes",
                    PADDED_STRINGS_MAX_BYTES);
    return STATUS_OK;
}

static Status pad_strings(const Tensor *tensor, const NpyHeader *header, Tensor *payload,
                          Error *error) {
    Shape shape = SHAPE(shape_count(&tensor->shape) * (int64_t)header->item_bytes);
    TRY(tensor_create(DTYPE_UINT8, &shape, payload, error));
    char *item = memset(payload->data, 0, payload->bytes);
    for (size_t offset = 0; offset < tensor->bytes; item += header->item_bytes) {
        uint32_t length;
        const char *string = next_string(tensor, &offset, &length);
        if (header->unicode)
            widen_string(string, length, item);
        else
            memcpy(item, string, length);
    }
    return STATUS_OK;
}

Status npy_write(const Tensor *tensor, Text *text, Tensor *payload, Error *error) {
    NpyHeader header = {tensor->dtype, tensor->shape, dtype_size(tensor->dtype)};
    if (tensor->dtype == DTYPE_BYTES)
        TRY(measure_strings(tensor, &header, error));
    TRY(npy_header_write(&header, text, error));
    if (tensor->dtype == DTYPE_BYTES)
        return pad_strings(tensor, &header, payload, error);
    *payload = tensor_retain(tensor);
    return STATUS_OK;
}
