/* A fit from its inputs to its outputs, on either device: ranks the targets and the features, has
 * the trees grown, and writes the forest. */
#include <inttypes.h>

#include "kernels/ops/learn/forest/fit_ops.h"
#include "kernels/ops/learn/forest/shared.h"
#include "kernels/ops/learn/forest/storage.h"
#include "kernels/ops/learn/forest/text_labels.h"

/* Leaves room to subtract two targets, and to add up the predictions of all trees. */
#define LARGEST_TARGET 1e300

typedef struct Fit {
    Procedure *procedure;
    const ForestDevice *device;
    Region region;
    Training training;
    ForestHeader header;
    const void *labels; /* on the host */
    Tensor text_labels;
    Harvest harvest;
} Fit;

/* Numbers the rows in the order of their targets. `distinct` is on the device. */
static Status sort_targets(Fit *fit, const Table *y, void **distinct, uint32_t *count) {
    Procedure *procedure = fit->procedure;
    Ranking ranking = {0};
    TRY(table_check_finite(procedure, y, false));
    TRY(PROCEDURE_NEW(procedure, y->rows, &ranking.ranks));
    TRY(PROCEDURE_NEW(procedure, y->rows, &ranking.sorted_rows));
    TRY(procedure_allocate(procedure, (size_t)y->rows, dtype_size(y->dtype), &ranking.distinct));
    TRY(fit->device->rank(procedure, y, &ranking));
    TRY(procedure_copy(procedure, count, ranking.ranks + y->rows - 1, sizeof *count));
    ++*count;
    *distinct = ranking.distinct;
    fit->training.order = ranking.sorted_rows;
    fit->training.codes = ranking.ranks;
    return STATUS_OK;
}

static Status take_numbers(Fit *fit) {
    Procedure *procedure = fit->procedure;
    Table y = table_of(procedure, FIT_Y);
    fit->header.dtype = typing_result_type(y.dtype);
    double *targets, lowest, highest;
    uint32_t count;
    TRY(table_convert(procedure, &y, DTYPE_FP64));
    TRY(sort_targets(fit, &y, (void **)&targets, &count));
    TRY(procedure_copy(procedure, &lowest, targets, sizeof lowest));
    TRY(procedure_copy(procedure, &highest, targets + count - 1, sizeof highest));
    if (lowest < -LARGEST_TARGET || highest > LARGEST_TARGET)
        return INVALID(procedure->error, "inputs.y",
                       "y runs from %g to %g, but must stay within %g of zero; scale it down",
                       lowest, highest, LARGEST_TARGET);
    fit->training.targets = targets;
    return STATUS_OK;
}

static Status keep_labels(Fit *fit, DType dtype, const void *distinct) {
    Error *error = fit->procedure->error;
    fit->header.label_bytes = fit->header.classes * dtype_size(dtype);
    char *labels = REGION_NEW(&fit->region, char, fit->header.label_bytes);
    if (!labels)
        return FAIL_NO_MEMORY(error);
    TRY(procedure_copy(fit->procedure, labels, distinct, fit->header.label_bytes));
    fit->labels = labels;
    for (uint32_t i = 0; i < fit->header.classes; i++) {
        double label = dtype_load(dtype, labels, i);
        if (label != floor(label))
            return INVALID(error, "inputs.y",
                           "y holds %.9g, but a class is a whole number or text; for a continuous "
                           "target the task is \"regression\"",
                           label);
    }
    return STATUS_OK;
}

static Status take_classes(Fit *fit) {
    Table y = table_of(fit->procedure, FIT_Y);
    fit->header.dtype = y.dtype;
    if (y.dtype == DTYPE_BYTES)
        TRY(text_labels_encode(fit->procedure, FIT_Y, &fit->text_labels, &y));
    void *distinct;
    TRY(sort_targets(fit, &y, &distinct, &fit->header.classes));
    fit->training.classes = fit->header.classes;
    if (fit->header.classes > FOREST_MOST_CLASSES)
        return INVALID(fit->procedure->error, "inputs.y",
                       "y holds %" PRIu32 " distinct labels, but the most is %d; for a continuous "
                       "target the task is \"regression\"",
                       fit->header.classes, FOREST_MOST_CLASSES);
    if (fit->header.dtype != DTYPE_BYTES)
        return keep_labels(fit, y.dtype, distinct);
    fit->labels = fit->text_labels.data;
    fit->header.label_bytes = fit->text_labels.bytes;
    return STATUS_OK;
}

static Status grow(Fit *fit) {
    Procedure *procedure = fit->procedure;
    Training *training = &fit->training;
    Harvest *harvest = &fit->harvest;
    harvest->groves = REGION_NEW(&fit->region, Grove, training->trees);
    harvest->sizes = REGION_NEW(&fit->region, TreeStart, training->trees);
    harvest->importances = REGION_NEW(&fit->region, uint64_t, training->features);
    if (!harvest->groves || !harvest->sizes || !harvest->importances)
        return FAIL_NO_MEMORY(procedure->error);
    if (procedure->member)
        TRY(shared_take_trees(procedure, training));
    if (training->trees == 0)
        return STATUS_OK;
    Ranking ranking = {training->order};
    TRY(PROCEDURE_NEW(procedure, training->x.rows * training->x.columns, &ranking.ranks));
    TRY(fit->device->rank(procedure, &training->x, &ranking));
    training->ranks = ranking.ranks;
    TRY(fit->device->grow(procedure, training, harvest));
    return procedure_free(procedure, ranking.ranks);
}

/* The mean over the trees that have a split, which adds up to 1; zeros if none has. */
static Status write_importances(Fit *fit) {
    Procedure *procedure = fit->procedure;
    const Value *value = procedure->node->outputs[FIT_IMPORTANCES];
    const uint64_t *sums = fit->harvest.importances;
    char *importances = REGION_NEW(&fit->region, char, value_bytes(value));
    if (!importances)
        return FAIL_NO_MEMORY(procedure->error);
    uint64_t total = 0;
    for (uint32_t i = 0; i < fit->training.features; i++)
        total += sums[i];
    for (uint32_t i = 0; total > 0 && i < fit->training.features; i++)
        dtype_store(value->dtype, importances, i, (double)sums[i] / (double)total);
    void *output;
    TRY(procedure_output(procedure, FIT_IMPORTANCES, value->dtype, &value->shape, &output));
    return procedure_copy(procedure, output, importances, value_bytes(value));
}

static Status run_fit(Fit *fit) {
    Procedure *procedure = fit->procedure;
    const Node *node = procedure->node;
    fit->header = (ForestHeader){.features = fit->training.features, .trees = fit->training.trees};
    TRY(forest_table(procedure, &fit->training.x));
    TRY(node_chose(node, "task", "regression") ? take_numbers(fit) : take_classes(fit));
    TRY(grow(fit));
    if (procedure->member)
        TRY(shared_gather(procedure, &fit->training, fit->header.trees, &fit->harvest,
                          &fit->region));
    if (node->outputs[FIT_FOREST])
        TRY(forest_write(procedure, fit->device, FIT_FOREST, fit->header, &fit->harvest,
                         fit->labels));
    return node->outputs[FIT_IMPORTANCES] ? write_importances(fit) : STATUS_OK;
}

Status forest_fit(Procedure *procedure, const ForestDevice *device) {
    Fit fit = {procedure, device, .training = training_of(procedure->node)};
    procedure->compute = procedure->accumulate = PRECISION_FP64;
    Status status = run_fit(&fit);
    tensor_release(&fit.text_labels);
    region_destroy(&fit.region);
    return status;
}
