#include "kernels/ops/learn/forest/forest.h"

#include "kernels/core/util.h"

/* A tree's importances add up to this, and those of FOREST_MOST_TREES still fit 64 bits. */
#define TREE_IMPORTANCE 0x1p46

Status forest_table(Procedure *procedure, Table *x) {
    *x = table_of(procedure, 0);
    TRY(table_check_finite(procedure, x, true));
    return table_convert(procedure, x, typing_result_type(x->dtype));
}

Status grove_allocate(Procedure *procedure, Grove *grove) {
    TRY(PROCEDURE_NEW(procedure, grove->node_count, &grove->nodes));
    return PROCEDURE_NEW(procedure, grove->vote_count, &grove->votes);
}

void harvest_add_gains(Harvest *harvest, const uint64_t *gains, uint32_t features) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < features; i++)
        total += gains[i];
    for (uint32_t i = 0; total > 0 && i < features; i++)
        harvest->importances[i] +=
            (uint64_t)rint((double)gains[i] / (double)total * TREE_IMPORTANCE);
}

size_t training_most_leaves(const Training *training) {
    size_t by_rows = max_size(training->rows / training->min_samples_leaf, 1);
    return min_size(by_rows, (size_t)1 << min_size(training->max_depth, 32));
}

void *carve(Carver *carver, size_t bytes) {
    void *array = carver->memory ? (char *)carver->memory + carver->bytes : NULL;
    carver->bytes += align_up(bytes, DEVICE_ALIGNMENT);
    return array;
}

Status carver_allocate(Carver *carver, Procedure *procedure, size_t copies) {
    size_t bytes = carver->bytes;
    carver->bytes = 0;
    return procedure_allocate(procedure, copies, bytes, &carver->memory);
}
