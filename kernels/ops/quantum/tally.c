#include "kernels/ops/quantum/tally.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

const Op op_tally = {
    .name = "Tally",
    .flags = OP_INTERNAL | OP_PROCEDURE,
    .inputs = PORTS({"samples", .types = TYPE(UINT8)}),
    .outputs = PORTS({"outcomes", .types = TYPE(UINT8), .flags = PORT_OPTIONAL},
                     {"counts", .types = TYPE(INT64), .flags = PORT_OPTIONAL}),
};
OP_REGISTER(op_tally);

Tally tally_describe(const Procedure *procedure) {
    const Shape *shape = &procedure->node->inputs[0]->shape;
    const int64_t *last = shape->dims + shape->rank - 1;
    return (Tally){shape_span(shape, 0, shape->rank - 2), last[-1], last[0],
                   .samples = procedure->inputs[0]};
}

Status tally_add_outputs(Procedure *procedure, Tally *tally) {
    Shape shape = procedure->node->inputs[0]->shape;
    shape.dims[shape.rank - 2] = tally->most;
    TRY(procedure_output(procedure, TALLY_OUTCOMES, DTYPE_UINT8, &shape,
                         (void **)&tally->outcomes));
    shape.rank--;
    return procedure_output(procedure, TALLY_COUNTS, DTYPE_INT64, &shape, (void **)&tally->counts);
}

static int compare_shots(const void *a, const void *b, void *context) {
    const Tally *tally = context;
    return memcmp(tally->samples + *(const int32_t *)a * tally->columns,
                  tally->samples + *(const int32_t *)b * tally->columns, (size_t)tally->columns);
}

/* Counts the outcomes of a sorted set, and writes them if the outputs are there. */
static int64_t visit_outcomes(Tally *tally, const int32_t *order, int64_t set) {
    int64_t found = 0;
    order += set * tally->shots;
    for (int64_t first = 0, end = 0; first < tally->shots; first = end, found++) {
        while (end < tally->shots && compare_shots(&order[first], &order[end], tally) == 0)
            end++;
        if (!tally->counts)
            continue;
        int64_t place = set * tally->most + found;
        tally->counts[place] = end - first;
        memcpy(tally->outcomes + place * tally->columns,
               tally->samples + order[first] * tally->columns, (size_t)tally->columns);
    }
    return found;
}

static Status run_on_cpu(Procedure *procedure) {
    Tally tally = tally_describe(procedure);
    int32_t *order;
    TRY(PROCEDURE_NEW(procedure, tally.sets * tally.shots, &order));
    for (int32_t i = 0; i < tally.sets * tally.shots; i++)
        order[i] = i;
    for (int64_t set = 0; set < tally.sets; set++) {
        TRY(procedure_checkpoint(procedure, (double)set / (double)tally.sets));
        qsort_r(order + set * tally.shots, (size_t)tally.shots, sizeof *order, compare_shots,
                &tally);
        tally.most = max_i64(tally.most, visit_outcomes(&tally, order, set));
    }
    TRY(tally_add_outputs(procedure, &tally));
    memset(tally.outcomes, 0, (size_t)(tally.sets * tally.most * tally.columns));
    memset(tally.counts, 0, (size_t)(tally.sets * tally.most) * sizeof *tally.counts);
    for (int64_t set = 0; set < tally.sets; set++)
        visit_outcomes(&tally, order, set);
    return STATUS_OK;
}

static const Conductor tally_on_cpu = {&op_tally, DEVICE_CPU, "sort", "tensorpost", run_on_cpu};
CONDUCTOR_REGISTER(tally_on_cpu);
