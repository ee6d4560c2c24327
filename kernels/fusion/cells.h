/* Cells: how the host holds one element of any type in TYPES_REAL, exactly. */
#pragma once

#include "kernels/core/dtype.h"

typedef union Cell {
    double real;
    int64_t integer;
    uint64_t natural; /* the unsigned types and BOOL */
} Cell;

typedef enum CellKind { CELL_REAL, CELL_SIGNED, CELL_UNSIGNED, CELL_KINDS } CellKind;

CellKind cell_kind(DType dtype);

/* These reach elements first, first + stride, ... of an aligned array. Stored cells must already
 * hold values of the type. */
void cells_load(Cell *cells, int count, DType dtype, const void *array, int64_t first,
                int64_t stride);
void cells_store(const Cell *cells, int count, DType dtype, void *array, int64_t first,
                 int64_t stride);

/* Makes cells of kind `from` values of type `to`, as Cast does. Only FP8 reads `saturate`. */
void cells_convert(Cell *cells, int count, CellKind from, DType to, bool saturate);
