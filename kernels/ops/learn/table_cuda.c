#include "kernels/ops/learn/table_cuda.h"

#include "kernels/ops/learn/table_device.h"
#include "kernels/ops/learn/table_kernels.h"

static Status convert(Procedure *procedure, const Table *table, DType dtype, void *target) {
    TRY_LAUNCH(procedure, table_launch_convert(table, dtype, target, table_stream(procedure)));
    return STATUS_OK;
}

static Status find_not_finite(Procedure *procedure, const Table *table, bool allow_nan,
                              int64_t *index) {
    int64_t *found;
    TRY(PROCEDURE_NEW(procedure, 1, &found));
    TRY_LAUNCH(procedure, table_launch_find(table, allow_nan, found, table_stream(procedure)));
    TRY(procedure_copy(procedure, index, found, sizeof *index));
    return procedure_free(procedure, found);
}

const TableDevice table_cuda = {convert, find_not_finite};
