/* A table, as host and device code both see it. */
#pragma once

#include "kernels/core/dtype.h"

typedef struct Table {
    const void *data; /* on the device, row-major */
    DType dtype;
    int64_t rows, columns;
    const char *name; /* of its port */
} Table;
