/* What table.c needs of each kind of device. */
#pragma once

#include "kernels/ops/learn/table.h"

typedef struct TableDevice {
    Status (*convert)(Procedure *procedure, const Table *table, DType dtype, void *target);
    /* The index of the first such element, or -1. */
    Status (*find_not_finite)(Procedure *procedure, const Table *table, bool allow_nan,
                              int64_t *index);
} TableDevice;

extern const TableDevice table_cuda;
