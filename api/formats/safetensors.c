/* Reads .safetensors files. As the format requires, the tensors must cover the data exactly, so a
 * small file cannot describe a large amount of it. */
#include "api/formats/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/json_tree.h"

enum { MOST_HEADER_VALUES = 1000000 };

static const char *const type_names[DTYPE_END] = {
    [DTYPE_BOOL] = "BOOL",       [DTYPE_INT8] = "I8",         [DTYPE_INT16] = "I16",
    [DTYPE_INT32] = "I32",       [DTYPE_INT64] = "I64",       [DTYPE_UINT8] = "U8",
    [DTYPE_UINT16] = "U16",      [DTYPE_UINT32] = "U32",      [DTYPE_UINT64] = "U64",
    [DTYPE_FP8E4M3] = "F8_E4M3", [DTYPE_FP8E5M2] = "F8_E5M2", [DTYPE_FP16] = "F16",
    [DTYPE_BF16] = "BF16",       [DTYPE_FP32] = "F32",        [DTYPE_FP64] = "F64",
    [DTYPE_COMPLEX64] = "C64",
};

/* The part of the file after the header. */
typedef struct Payload {
    const char *data;
    size_t bytes;
} Payload;

static Status read_dtype(const char *name, DType *dtype, Error *error) {
    if (!name)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "it needs a \"dtype\", like \"F32\"");
    for (int i = 0; i < DTYPE_END; i++) {
        if (type_names[i] && strcmp(name, type_names[i]) == 0) {
            *dtype = (DType)i;
            return STATUS_OK;
        }
    }
    return FAIL(error, STATUS_UNSUPPORTED,
                "the dtype \"%.32s\" is not supported; convert it to BOOL, I8 to I64, U8 to U64, "
                "F8_E4M3, F8_E5M2, F16, BF16, F32, F64 or C64",
                name);
}

static Status read_shape(const json_t *list, Shape *shape, Error *error) {
    if (!json_is_array(list) || json_array_size(list) > SHAPE_MAX_RANK)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "\"shape\" must be a list of at most %d sizes, like [2, 3]", SHAPE_MAX_RANK);
    *shape = (Shape){.rank = (int)json_array_size(list)};
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(list, (size_t)axis);
        if (!json_is_integer(size))
            return FAIL(error, STATUS_INVALID_ARGUMENT, "size %d of \"shape\" must be an integer",
                        axis);
        shape->dims[axis] = json_integer_value(size);
    }
    return shape_check(shape, error);
}

/* -1 for what is not an integer. */
static json_int_t offset_at(const json_t *offsets, size_t index) {
    const json_t *offset = json_array_get(offsets, index);
    return json_is_integer(offset) ? json_integer_value(offset) : -1;
}

static Status read_tensor(json_t *entry, Payload payload, Tensor *tensor, Error *error) {
    TRY(read_dtype(json_string_value(json_object_get(entry, "dtype")), &tensor->dtype, error));
    TRY(read_shape(json_object_get(entry, "shape"), &tensor->shape, error));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    json_int_t begin = offset_at(offsets, 0);
    json_int_t end = offset_at(offsets, 1);
    if (json_array_size(offsets) != 2 || begin < 0 || end < begin)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "\"data_offsets\" must be [begin, end], with 0 <= begin <= end");
    if ((uint64_t)end > payload.bytes)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "its data ends at byte %lld of %zu, so the file is cut short; download or "
                    "send it again",
                    (long long)end, payload.bytes);
    tensor->data = (char *)payload.data + begin;
    tensor->bytes = (size_t)(end - begin);
    return tensor_check(tensor, error);
}

static int compare_places(const void *a, const void *b) {
    const Tensor *first = &((const NamedTensor *)a)->tensor;
    const Tensor *second = &((const NamedTensor *)b)->tensor;
    if (first->data != second->data)
        return first->data < second->data ? -1 : 1;
    return (first->bytes > second->bytes) - (first->bytes < second->bytes);
}

static Status check_coverage(NamedTensor *tensors, int count, Payload payload, Error *error) {
    qsort(tensors, (size_t)count, sizeof *tensors, compare_places);
    size_t covered = 0;
    for (int i = 0; i < count; i++) {
        if (tensors[i].tensor.data != payload.data + covered)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "in the .safetensors file, the data_offsets of \"%.200s\" overlap another "
                        "tensor's or leave a gap; they should begin at %zu",
                        tensors[i].name, covered);
        covered += tensors[i].tensor.bytes;
    }
    if (covered != payload.bytes)
        return FAIL(
            error, STATUS_INVALID_ARGUMENT,
            "the .safetensors file has %zu bytes after its last tensor; it should end there",
            payload.bytes - covered);
    return STATUS_OK;
}

static Status read_tensors(json_t *header, Payload payload, Region *region, NamedTensor **tensors,
                           int *count, Error *error) {
    if (!json_is_object(header))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the .safetensors file's header must be a JSON object");
    json_object_del(header, "__metadata__");
    *count = (int)json_object_size(header);
    NamedTensor *next = *tensors = REGION_NEW(region, NamedTensor, (size_t)*count);
    if (!next)
        return FAIL_NO_MEMORY(error);
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        next->name = region_string(region, name);
        if (!next->name)
            return FAIL_NO_MEMORY(error);
        if (read_tensor(entry, payload, &next++->tensor, error) != STATUS_OK) {
            error_prefix(error, "tensor \"%.200s\" of the .safetensors file: ", name);
            return error->status;
        }
    }
    return check_coverage(*tensors, *count, payload, error);
}

/* At least as many as the text has, without building a tree of them. */
static size_t count_values(const char *at, const char *end) {
    size_t count = 1;
    while (at && at < end && count <= MOST_HEADER_VALUES) {
        count += *at == ',' || *at == '[' || *at == '{';
        at = *at == '"' ? json_skip_string(at, end) : at + 1;
    }
    return count;
}

Status safetensors_read(const char *data, size_t bytes, Region *region, NamedTensor **tensors,
                        int *count, Error *error) {
    uint64_t length = UINT64_MAX;
    if (bytes >= sizeof length)
        memcpy(&length, data, sizeof length);
    if (bytes < sizeof length || length > bytes - sizeof length)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the .safetensors file is cut short within its header; download or send it "
                    "again");
    if (length > SAFETENSORS_MAX_HEADER_BYTES)
        return FAIL(error, STATUS_TOO_LARGE,
                    "the .safetensors file's header takes %" PRIu64
                    " bytes, and at most %d are read; split the file",
                    length, SAFETENSORS_MAX_HEADER_BYTES);
    if (count_values(data + sizeof length, data + sizeof length + length) > MOST_HEADER_VALUES)
        return FAIL(error, STATUS_TOO_LARGE,
                    "the .safetensors file's header has more than %d values, as some 100000 "
                    "tensors would; split the file",
                    MOST_HEADER_VALUES);
    json_error_t problem;
    json_t *header =
        json_tree_parse(data + sizeof length, length, JSON_REJECT_DUPLICATES, &problem);
    if (!header && json_tree_lacked_memory())
        return FAIL_NO_MEMORY(error);
    if (!header)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the .safetensors file's header is not valid JSON: %s", problem.text);
    Payload payload = {data + sizeof length + length, bytes - sizeof length - length};
    Status status = read_tensors(header, payload, region, tensors, count, error);
    json_decref(header);
    return status;
}
