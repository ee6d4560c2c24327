/* Datatypes and shapes, and how a tensor is described on the wire. */
#include "client/src/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "client/src/verbatim.h"

typedef struct Datatype {
    const char *name;
    size_t size;
} Datatype;

#define ROW(name, size) [TP_##name] = {#name, size}
static const Datatype datatypes[] = {
    ROW(BOOL, 1),  ROW(INT8, 1),      ROW(INT16, 2),       ROW(INT32, 4),  ROW(INT64, 8),
    ROW(UINT8, 1), ROW(UINT16, 2),    ROW(UINT32, 4),      ROW(UINT64, 8), ROW(FP8E4M3, 1),
    ROW(FP16, 2),  ROW(FP8E5M2, 1),   ROW(BF16, 2),        ROW(FP32, 4),   ROW(FP64, 8),
    ROW(BYTES, 0), ROW(COMPLEX64, 8), ROW(COMPLEX128, 16),
};
enum { DATATYPE_END = sizeof datatypes / sizeof datatypes[0] };

const char *tp_datatype_name(tp_datatype datatype) {
    return (unsigned)datatype < DATATYPE_END ? datatypes[datatype].name : NULL;
}

size_t tp_datatype_size(tp_datatype datatype) {
    return (unsigned)datatype < DATATYPE_END ? datatypes[datatype].size : 0;
}

tp_datatype tp_datatype_named(const char *name) {
    for (int i = 0; name && i < DATATYPE_END; i++)
        if (datatypes[i].name && strcmp(datatypes[i].name, name) == 0)
            return (tp_datatype)i;
    return TP_NO_DATATYPE;
}

bool tensor_measure(tp_datatype datatype, size_t rank, const int64_t *shape, size_t *count,
                    size_t *bytes) {
    *count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        if (shape[axis] < 0 || __builtin_mul_overflow(*count, shape[axis], count))
            return false;
    return !__builtin_mul_overflow(*count, tp_datatype_size(datatype), bytes);
}

tp_status tensor_check(const tp_tensor *tensor, Failure *failure) {
    const char *name = tensor->name;
    const char *datatype = tp_datatype_name(tensor->datatype);
    if (!datatype)
        return failure_set(failure, TP_ERROR_ARGUMENT, "tensor '%s': %d is not a tp_datatype", name,
                           (int)tensor->datatype);
    if (tensor->rank > 0 && !tensor->shape)
        return failure_set(failure, TP_ERROR_ARGUMENT,
                           "tensor '%s': the rank is %zu, but the shape is NULL", name,
                           tensor->rank);
    size_t count, bytes;
    if (!tensor_measure(tensor->datatype, tensor->rank, tensor->shape, &count, &bytes))
        return failure_set(failure, TP_ERROR_ARGUMENT,
                           "tensor '%s': its shape has a negative axis, or is too large", name);
    if (tensor->datatype != TP_BYTES && tensor->bytes != bytes)
        return failure_set(failure, TP_ERROR_ARGUMENT,
                           "tensor '%s': %zu elements of %s take %zu bytes, not %zu", name, count,
                           datatype, bytes, tensor->bytes);
    if (tensor->bytes > 0 && !tensor->data)
        return failure_set(failure, TP_ERROR_ARGUMENT, "tensor '%s': its data is NULL", name);
    return TP_OK;
}

json_t *tensor_integers(size_t count, const int64_t *values) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(list, json_integer(values[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

json_t *tensor_describe(const tp_tensor *tensor) {
    return json_pack("{ss so}", "datatype", tp_datatype_name(tensor->datatype), "shape",
                     tensor_integers(tensor->rank, tensor->shape));
}

char *tensor_head(const json_t *description, size_t *bytes) {
    size_t capacity = json_dumpb(description, NULL, 0, JSON_COMPACT);
    char *head = capacity > 0 ? malloc(capacity + TP_ALIGNMENT) : NULL;
    if (!head || json_dumpb(description, head, capacity, JSON_COMPACT) != capacity) {
        free(head);
        return NULL;
    }
    size_t used = verbatim_restore(head, capacity);
    /* Trailing spaces leave the raw bytes aligned in the server's buffer. */
    *bytes = (used + TP_ALIGNMENT - 1) / TP_ALIGNMENT * TP_ALIGNMENT;
    memset(head + used, ' ', *bytes - used);
    return head;
}
