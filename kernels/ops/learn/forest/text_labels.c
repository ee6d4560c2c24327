#include "kernels/ops/learn/forest/text_labels.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/storage.h"

/* An element of a BYTES tensor: its length in 4 bytes, and then its text. */
typedef struct Label {
    const char *element;
    uint32_t length;
    uint32_t position;
} Label;

static size_t label_bytes(const Label *label) {
    return sizeof label->length + label->length;
}

static Label *list_labels(const char *elements, int64_t count, Region *region) {
    Label *labels = REGION_NEW(region, Label, count + 1);
    for (int64_t i = 0; labels && i < count; i++) {
        labels[i] = (Label){elements, .position = (uint32_t)i};
        memcpy(&labels[i].length, elements, sizeof labels[i].length);
        elements += label_bytes(&labels[i]);
    }
    return labels;
}

static int compare_labels(const void *first, const void *second) {
    const Label *a = first, *b = second;
    int order = memcmp(a->element + sizeof a->length, b->element + sizeof b->length,
                       min_size(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static Status join_labels(const Label *labels, const uint32_t *codes, int64_t count, Tensor *tensor,
                          Error *error) {
    size_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += label_bytes(&labels[codes ? codes[i] : i]);
    Buffer *buffer;
    TRY(buffer_create(bytes, &buffer, error));
    char *at = buffer_data(buffer);
    *tensor = (Tensor){DTYPE_BYTES, SHAPE(count), at, bytes, buffer};
    for (int64_t i = 0; i < count; i++) {
        const Label *label = &labels[codes ? codes[i] : i];
        at = mempcpy(at, label->element, label_bytes(label));
    }
    return STATUS_OK;
}

static Status encode(Procedure *procedure, int port, Region *region, Tensor *distinct,
                     Table *table) {
    *table = table_of(procedure, port);
    Label *labels = list_labels(procedure->node->inputs[port]->constant, table->rows, region);
    uint32_t *codes = REGION_NEW(region, uint32_t, table->rows);
    if (!labels || !codes)
        return FAIL_NO_MEMORY(procedure->error);
    qsort(labels, (size_t)table->rows, sizeof *labels, compare_labels);
    uint32_t classes = 0;
    for (int64_t i = 0; i < table->rows; i++) {
        if (classes == 0 || compare_labels(&labels[classes - 1], &labels[i]) != 0)
            labels[classes++] = labels[i];
        codes[labels[i].position] = classes - 1;
    }
    uint32_t *copy;
    TRY(PROCEDURE_NEW(procedure, table->rows, &copy));
    table->data = copy;
    table->dtype = DTYPE_UINT32;
    TRY(procedure_copy(procedure, copy, codes, (size_t)table->rows * sizeof *codes));
    return join_labels(labels, NULL, classes, distinct, procedure->error);
}

Status text_labels_encode(Procedure *procedure, int port, Tensor *distinct, Table *codes) {
    Region region = {0};
    Status status = encode(procedure, port, &region, distinct, codes);
    region_destroy(&region);
    return status;
}

static Status decode(Procedure *procedure, const Forest *forest, const uint32_t *codes,
                     int64_t count, Region *region, Tensor *output) {
    Error *error = procedure->error;
    size_t bytes = forest->header.label_bytes;
    Tensor all = {DTYPE_BYTES, SHAPE(forest->header.classes), REGION_NEW(region, char, bytes + 1),
                  bytes};
    uint32_t *copy = REGION_NEW(region, uint32_t, count + 1);
    if (!all.data || !copy)
        return FAIL_NO_MEMORY(error);
    TRY(procedure_copy(procedure, all.data, forest->labels, bytes));
    if (tensor_check(&all, error) != STATUS_OK)
        return FOREST_DAMAGED(error, "the lengths of its labels do not add up to %zu", bytes);
    if (codes)
        TRY(procedure_copy(procedure, copy, codes, (size_t)count * sizeof *codes));
    const Label *labels = list_labels(all.data, forest->header.classes, region);
    if (!labels)
        return FAIL_NO_MEMORY(error);
    return join_labels(labels, codes ? copy : NULL, count, output, error);
}

Status text_labels_decode(Procedure *procedure, const Forest *forest, const uint32_t *codes,
                          int64_t count, int port) {
    Region region = {0};
    Status status = decode(procedure, forest, codes, count, &region, &procedure->outputs[port]);
    region_destroy(&region);
    return status;
}
