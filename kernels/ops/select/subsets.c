/* Compress and Unique, on the host: each keeps some of the slices along an axis, and how many
 * depends on the data. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/select/select.h"

/* A tensor as [outer, count, inner]. With no axis, it is flattened. */
typedef struct Slices {
    const Tensor *tensor;
    Shape shape;
    int axis;
    int64_t outer, count, inner;
} Slices;

static Status slices_of(const Node *node, const Tensor *tensor, Slices *slices, Error *error) {
    const Attribute *axis = node_attribute(node, "axis");
    *slices = (Slices){tensor, axis->given ? tensor->shape : SHAPE(shape_count(&tensor->shape))};
    const Shape *shape = &slices->shape;
    TRY(shape_axis(axis->integer, shape->rank, "attributes.axis", &slices->axis, error));
    slices->count = shape->dims[slices->axis];
    slices->inner = shape_span(shape, slices->axis + 1, shape->rank);
    slices->outer = slices->inner > 0 ? shape_span(shape, 0, slices->axis) : 0;
    return STATUS_OK;
}

static Status take_slices(const Slices *slices, const int64_t *picked, int64_t count,
                          Tensor *output, Error *error) {
    Shape shape = slices->shape;
    shape.dims[slices->axis] = count;
    TRY(tensor_create(slices->tensor->dtype, &shape, output, error));
    size_t run = (size_t)slices->inner * dtype_size(output->dtype);
    for (int64_t at = 0; at < slices->outer * count; at++) {
        size_t source = (size_t)(at / count * slices->count + picked[at % count]);
        memcpy((char *)output->data + (size_t)at * run,
               (const char *)slices->tensor->data + source * run, run);
    }
    return STATUS_OK;
}

static Status evaluate_compress(const Node *node, const Tensor *inputs, Tensor *outputs,
                                Error *error) {
    Slices slices;
    TRY(slices_of(node, &inputs[0], &slices, error));
    const Tensor *condition = &inputs[1];
    const uint8_t *flags = condition->data;
    if (condition->shape.rank != 1)
        return INVALID(error, "inputs.condition", "condition is %s; it must be a flat list",
                       shape_text(&condition->shape).text);
    int64_t length = condition->shape.dims[0], count = 0;
    for (int64_t i = slices.count; i < length; i++)
        if (flags[i])
            return INVALID(error, "inputs.condition",
                           "entry %" PRId64 " of condition is true, but there are only %" PRId64
                           " to choose from",
                           i, slices.count);
    int64_t *picked = calloc((size_t)length + 1, sizeof *picked);
    if (!picked)
        return FAIL_NO_MEMORY(error);
    for (int64_t i = 0; i < length; i++)
        if (flags[i])
            picked[count++] = i;
    Status status = take_slices(&slices, picked, count, &outputs[0], error);
    free(picked);
    return status;
}

static const Op compress_op = {
    .name = "Compress",
    .summary = "Keeps the slices along an axis, or else the elements, where a condition holds.",
    .example = "{\"inputs\": {\"input\": [[1, 2], [3, 4], [5, 6]], "
               "\"condition\": [false, true, true]}, \"attributes\": {\"axis\": 0}}",
    .inputs = PORTS({"input", NULL, TYPES_ALL & ~TYPE(BYTES), 1}, {"condition", NULL, TYPE(BOOL)}),
    .outputs = PORTS({"output", NULL, TYPES_ALL & ~TYPE(BYTES), 1}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT}),
    .evaluate = evaluate_compress,
};
OP_REGISTER(compress_op);

/* Unique's lists, each with room for every slice, in the order of the outputs that they become. */
enum { SORTED, FIRSTS, GROUPS, COUNTS, LISTS };

typedef struct Grouping {
    Slices slices;
    OrderLayout order;
    int64_t *lists[LISTS];
    int64_t count; /* of groups */
} Grouping;

static int compare_contents(const Grouping *grouping, int64_t a, int64_t b) {
    const Slices *slices = &grouping->slices;
    for (int64_t i = 0; i < slices->outer * slices->inner; i++) {
        int64_t at = i / slices->inner * slices->count * slices->inner + i % slices->inner;
        uint64_t first = order_key(&grouping->order, slices->tensor->data, at + a * slices->inner);
        uint64_t second = order_key(&grouping->order, slices->tensor->data, at + b * slices->inner);
        if (first != second)
            return first < second ? -1 : 1;
    }
    return 0;
}

static int compare_slices(const void *first, const void *second, void *grouping) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    int order = compare_contents(grouping, a, b);
    return order != 0 ? order : (a > b) - (a < b);
}

static void group_slices(Grouping *grouping, bool by_value) {
    int64_t count = grouping->slices.count;
    int64_t *sorted = grouping->lists[SORTED], *groups = grouping->lists[GROUPS];
    for (int64_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, (size_t)count, sizeof *sorted, compare_slices, grouping);
    /* At first, a slice's entry is the earliest slice like it. Either order meets that one first.
     */
    for (int64_t i = 0; i < count; i++) {
        bool repeats = i > 0 && compare_contents(grouping, sorted[i - 1], sorted[i]) == 0;
        groups[sorted[i]] = repeats ? groups[sorted[i - 1]] : sorted[i];
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t slice = by_value ? sorted[i] : i;
        if (groups[slice] == slice) {
            grouping->lists[FIRSTS][grouping->count] = slice;
            groups[slice] = grouping->count++;
        } else {
            groups[slice] = groups[groups[slice]];
        }
        grouping->lists[COUNTS][groups[slice]]++;
    }
}

static Status write_groups(const Node *node, const Grouping *grouping, Tensor *outputs,
                           Error *error) {
    for (int i = FIRSTS; i < LISTS; i++) {
        if (!node->outputs[i])
            continue;
        Shape shape = SHAPE(i == GROUPS ? grouping->slices.count : grouping->count);
        TRY(tensor_create(DTYPE_INT64, &shape, &outputs[i], error));
        if (outputs[i].bytes > 0)
            memcpy(outputs[i].data, grouping->lists[i], outputs[i].bytes);
    }
    if (!node->outputs[0])
        return STATUS_OK;
    return take_slices(&grouping->slices, grouping->lists[FIRSTS], grouping->count, outputs, error);
}

static Status evaluate_unique(const Node *node, const Tensor *inputs, Tensor *outputs,
                              Error *error) {
    Grouping grouping = {.order = order_of_type(inputs[0].dtype)};
    TRY(slices_of(node, &inputs[0], &grouping.slices, error));
    if (inputs[0].bytes == 0 && grouping.slices.count > 0)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.X",
                       "the slices of %s are empty; they must hold elements to compare",
                       shape_text(&inputs[0].shape).text);
    int64_t *room = calloc((size_t)grouping.slices.count + 1, LISTS * sizeof *room);
    if (!room)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < LISTS; i++)
        grouping.lists[i] = room + i * grouping.slices.count;
    group_slices(&grouping, node_int(node, "sorted"));
    Status status = write_groups(node, &grouping, outputs, error);
    free(room);
    return status;
}

static const Op unique_op = {
    .name = "Unique",
    .summary = "The distinct elements, or slices along an axis, and where and how often they come.",
    .example = "{\"inputs\": {\"X\": [2, 1, 1, 3, 4, 3]}, \"outputs\": [\"Y\", \"counts\"]}",
    .inputs = PORTS({"X", NULL, TYPES_NUMBER | TYPE(BOOL), 1}),
    .outputs = PORTS({"Y", NULL, TYPES_NUMBER | TYPE(BOOL), 1},
                     {"indices", NULL, TYPE(INT64), .flags = PORT_OPTIONAL},
                     {"inverse_indices", NULL, TYPE(INT64), .flags = PORT_OPTIONAL},
                     {"counts", NULL, TYPE(INT64), .flags = PORT_OPTIONAL}),
    .attributes =
        ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT}, {"sorted", NULL, ATTRIBUTE_FLAG, .integer = 1}),
    .evaluate = evaluate_unique,
};
OP_REGISTER(unique_op);
