/* ForestPredict. It is a procedure because the forest's bytes decide its outputs' types. */
#include <inttypes.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/storage.h"
#include "kernels/ops/learn/forest/text_labels.h"

enum { INPUT_X, INPUT_FOREST };
enum { OUTPUT_Y, OUTPUT_PROBABILITIES, OUTPUT_CLASSES };

/* Bounds on one ballot, which keep its memory small, and its time short for any forest. */
enum {
    MOST_CELLS = 1 << 23, /* of `leaves`, and of `sums` */
    MOST_STEPS_OF_ROW = 1 << 16,
    MOST_STEPS_ON_GPU = 1 << 29,
    MOST_STEPS_ON_CPU = 1 << 23,
};

static Status check_request(const Procedure *procedure, const ForestHeader *header) {
    const Node *node = procedure->node;
    int64_t columns = node->inputs[INPUT_X]->shape.dims[1];
    if (columns != header->features)
        return INVALID(procedure->error, "inputs.X",
                       "X has %" PRId64 " columns, but the forest was fitted on %" PRIu32, columns,
                       header->features);
    for (int port = OUTPUT_PROBABILITIES; port <= OUTPUT_CLASSES; port++)
        if (node->outputs[port] && header->classes == 0)
            return INVALID(procedure->error, "outputs",
                           "the forest was fitted for regression, so it has no %s",
                           node->op->outputs[port].name);
    return STATUS_OK;
}

static Status make_outputs(Procedure *procedure, Ballot *ballot) {
    const ForestHeader *header = &ballot->forest.header;
    int64_t rows = ballot->x.rows;
    if (procedure->node->outputs[OUTPUT_PROBABILITIES])
        TRY(procedure_output(procedure, OUTPUT_PROBABILITIES, ballot->x.dtype,
                             &SHAPE(rows, header->classes), &ballot->probabilities));
    if (header->dtype == DTYPE_BYTES)
        return procedure_allocate(procedure, (size_t)rows, sizeof(uint32_t), &ballot->y);
    ballot->label_size = (int)dtype_size(header->dtype);
    return procedure_output(procedure, OUTPUT_Y, header->dtype, &SHAPE(rows), &ballot->y);
}

static Status hold_ballots(Procedure *procedure, const ForestDevice *device, Ballot *ballot) {
    const ForestHeader *header = &ballot->forest.header;
    int64_t width = max_i64(header->classes, 1), steps = header->depth + width;
    int64_t most = procedure->device->kind == DEVICE_CPU ? MOST_STEPS_ON_CPU : MOST_STEPS_ON_GPU;
    int64_t trees = min_i64(header->trees, divide_up(MOST_STEPS_OF_ROW, steps));
    int64_t rows = min_i64(divide_up(most, trees * steps), MOST_CELLS / max_i64(trees, width));
    rows = min_i64(rows, ballot->x.rows);
    TRY(PROCEDURE_NEW(procedure, trees * rows, &ballot->leaves));
    TRY(PROCEDURE_NEW(procedure, width * rows, &ballot->sums));
    for (ballot->first_row = 0; ballot->first_row < ballot->x.rows; ballot->first_row += rows) {
        ballot->rows = (uint32_t)min_i64(rows, ballot->x.rows - ballot->first_row);
        for (ballot->first_tree = 0; ballot->first_tree < header->trees;
             ballot->first_tree += trees) {
            ballot->trees = (uint32_t)min_i64(trees, header->trees - ballot->first_tree);
            TRY(procedure_checkpoint(procedure,
                                     (double)ballot->first_row / (double)ballot->x.rows));
            TRY(device->vote(procedure, ballot));
        }
    }
    return STATUS_OK;
}

static Status predict(Procedure *procedure, const ForestDevice *device, Ballot *ballot) {
    uint32_t too_deep = 0;
    TRY(PROCEDURE_NEW(procedure, 1, &ballot->too_deep));
    TRY(procedure_copy(procedure, ballot->too_deep, &too_deep, sizeof too_deep));
    TRY(hold_ballots(procedure, device, ballot));
    TRY(procedure_copy(procedure, &too_deep, ballot->too_deep, sizeof too_deep));
    if (too_deep)
        return FOREST_DAMAGED(procedure->error,
                              "a tree is deeper than the %" PRIu32 " in its header",
                              ballot->forest.header.depth);
    if (ballot->forest.header.dtype != DTYPE_BYTES)
        return STATUS_OK;
    return text_labels_decode(procedure, &ballot->forest, ballot->y, ballot->x.rows, OUTPUT_Y);
}

static Status write_classes(Procedure *procedure, const Forest *forest) {
    const ForestHeader *header = &forest->header;
    if (header->dtype == DTYPE_BYTES)
        return text_labels_decode(procedure, forest, NULL, header->classes, OUTPUT_CLASSES);
    void *classes;
    TRY(procedure_output(procedure, OUTPUT_CLASSES, header->dtype, &SHAPE(header->classes),
                         &classes));
    return procedure_copy(procedure, classes, forest->labels, header->label_bytes);
}

Status forest_predict(Procedure *procedure, const ForestDevice *device) {
    Ballot ballot = {0};
    procedure->compute = procedure->accumulate = PRECISION_FP64;
    TRY(forest_open(procedure, device, INPUT_FOREST, &ballot.forest));
    TRY(check_request(procedure, &ballot.forest.header));
    TRY(forest_table(procedure, &ballot.x));
    TRY(make_outputs(procedure, &ballot));
    TRY(predict(procedure, device, &ballot));
    if (!procedure->node->outputs[OUTPUT_CLASSES])
        return STATUS_OK;
    return write_classes(procedure, &ballot.forest);
}

static Status infer_predict(const Node *node, ValueType *outputs, Error *error) {
    (void)outputs;
    const Shape *forest = &node->inputs[INPUT_FOREST]->shape;
    if (forest->rank != 1)
        return INVALID(error, "inputs.forest", "forest has shape %s, but a fit makes one of rank 1",
                       shape_text(forest).text);
    return table_check(node, INPUT_X, 0, error);
}

/* One split, at 2.5, between the labels 7 and 9. */
#define EXAMPLE_FOREST                                                                             \
    "84,80,70,79,82,69,83,84,1,0,0,0,7,0,0,0,116,65,93,207,8,220,8,83,1,0,0,0,2,0,0,0,1,0,0,0,1,0" \
    ",0,0,3,0,0,0,2,0,0,0,16,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,4,64,0,0,0,0,2,0,0,0,0,0,0" \
    ",0,1,0,0,0,255,255,255,255,2,0,0,0,1,0,0,0,1,0,0,0,255,255,255,255,2,0,0,0,0,0,0,0,2,0,0,0,1" \
    ",0,0,0,2,0,0,0,0,0,0,0,0,0,0,0,3,0,0,0,2,0,0,0,7,0,0,0,0,0,0,0,9,0,0,0,0,0,0,0"

const Op forest_predict_op = {
    .name = "ForestPredict",
    .summary = "Predicts with a fitted decision tree or random forest.",
    .example = "{\"inputs\": {\"X\": [[1], [4]], \"forest\": [" EXAMPLE_FOREST "]}}",
    .flags = OP_PROCEDURE,
    .inputs = PORTS({"X", .types = TABLE_TYPES}, {"forest", .types = TYPE(UINT8)}),
    .outputs = PORTS(
        {"y", .types = FOREST_LABEL_TYPES, .flags = PORT_TYPED_BY_DATA},
        {"probabilities", .types = TABLE_RESULT_TYPES,
         .flags = PORT_OPTIONAL | PORT_RESULT_OF_FIRST},
        {"classes", .types = FOREST_LABEL_TYPES, .flags = PORT_OPTIONAL | PORT_TYPED_BY_DATA}),
    .infer = infer_predict,
};
OP_REGISTER(forest_predict_op);
