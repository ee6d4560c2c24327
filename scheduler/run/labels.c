#include "scheduler/run/labels.h"

#include <stdlib.h>
#include <string.h>

static size_t element_bytes(const char *element) {
    uint32_t length;
    memcpy(&length, element, sizeof length);
    return sizeof length + length;
}

Status labels_to_handles(Labels *labels, const Tensor *text, Tensor *handles, Error *error) {
    size_t count = (size_t)shape_count(&text->shape);
    const char **grown = reallocarray(labels->elements, labels->count + count + 1, sizeof *grown);
    if (!grown)
        return FAIL_NO_MEMORY(error);
    labels->elements = grown;
    TRY(tensor_create(DTYPE_UINT64, &text->shape, handles, error));
    const char *element = text->data;
    for (size_t i = 0; i < count; i++, element += element_bytes(element)) {
        ((uint64_t *)handles->data)[i] = labels->count;
        labels->elements[labels->count++] = element;
    }
    return STATUS_OK;
}

Status labels_from_handles(const Labels *labels, Tensor *tensor, Error *error) {
    const uint64_t *handles = tensor->data;
    int64_t count = shape_count(&tensor->shape);
    size_t bytes = 0;
    for (int64_t i = 0; i < count; i++) {
        if (handles[i] >= labels->count)
            return FAIL(error, STATUS_INTERNAL, "a step made up a BYTES element");
        if (__builtin_add_overflow(bytes, element_bytes(labels->elements[handles[i]]), &bytes))
            return FAIL_NO_MEMORY(error);
    }
    Buffer *buffer;
    TRY(buffer_create(bytes, &buffer, error));
    char *end = buffer_data(buffer);
    for (int64_t i = 0; i < count; i++) {
        const char *element = labels->elements[handles[i]];
        end = mempcpy(end, element, element_bytes(element));
    }
    buffer_release(tensor->buffer);
    *tensor = (Tensor){DTYPE_BYTES, tensor->shape, buffer_data(buffer), bytes, buffer};
    return STATUS_OK;
}

void labels_destroy(Labels *labels) {
    free(labels->elements);
    *labels = (Labels){0};
}
