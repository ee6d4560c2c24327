/* Forests on the GPU: the conductors, ranking and prediction. */
#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/cuda/grow_cuda.h"
#include "kernels/ops/learn/forest/cuda/launchers.h"
#include "kernels/ops/learn/table_cuda.h"
#include "kernels/ops/select/launchers.h"
#include "kernels/ops/select/select.h"

enum { RANKED_AT_ONCE = 1 << 22 }; /* elements, unless one column has more */

static void lay_out(ColumnGroup *group, Carver *carver) {
    size_t count = (size_t)(group->layout.rows * group->layout.length);
    group->elements = carve(carver, count * dtype_size(group->table.dtype));
    CARVE(carver, count, &group->positions);
    CARVE(carver, count, &group->steps);
    group->workspace.memory = carve(carver, group->workspace.bytes);
}

static Status rank_table(Procedure *procedure, const Table *table, const Ranking *ranking) {
    ColumnGroup group = {*table, *ranking, order_of_type(table->dtype)};
    group.layout.rows = min_i64(table->columns, divide_up(RANKED_AT_ONCE, table->rows));
    group.layout.length = group.layout.k = table->rows;
    /* The scan needs far less than the sort. */
    TRY_LAUNCH(procedure, order_measure(&group.layout, &group.workspace.bytes));
    Carver carver = {0};
    lay_out(&group, &carver);
    TRY(carver_allocate(&carver, procedure, 1));
    lay_out(&group, &carver);
    for (; group.first_column < table->columns; group.first_column += group.layout.rows) {
        group.layout.rows = min_i64(group.layout.rows, table->columns - group.first_column);
        TRY(stream_finish(procedure->stream, procedure->error));
        TRY(procedure_checkpoint(procedure, 0));
        TRY_LAUNCH(procedure, forest_launch_rank(&group, table_stream(procedure)));
    }
    return procedure_free(procedure, carver.memory);
}

static Status inspect(Procedure *procedure, const Forest *forest, Inspection *inspection) {
    Inspection *found;
    *inspection = (Inspection){0, FOREST_SOUND};
    TRY(PROCEDURE_NEW(procedure, 1, &found));
    TRY(procedure_copy(procedure, found, inspection, sizeof *found));
    TRY_LAUNCH(procedure, forest_launch_inspect(forest, found, table_stream(procedure)));
    return procedure_copy(procedure, inspection, found, sizeof *found);
}

static Status vote(Procedure *procedure, const Ballot *ballot) {
    TRY_LAUNCH(procedure, forest_launch_vote(ballot, table_stream(procedure)));
    return stream_finish(procedure->stream, procedure->error);
}

static const ForestDevice cuda = {rank_table, forest_cuda_grow, inspect, vote};

FOREST_CONDUCTORS(DEVICE_CUDA, cuda);
