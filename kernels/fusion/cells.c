/* Loading, storing and converting cells. FP32, the common case, has loops of its own. */
#include "kernels/fusion/cells.h"

#include "kernels/core/minifloat.h"

CellKind cell_kind(DType dtype) {
    if (dtype_in(dtype, TYPES_FLOAT | TYPES_FP8))
        return CELL_REAL;
    return dtype_in(dtype, TYPES_SIGNED) ? CELL_SIGNED : CELL_UNSIGNED;
}

void cells_load(Cell *cells, int count, DType dtype, const void *array, int64_t first,
                int64_t stride) {
    if (dtype == DTYPE_FP32) {
        for (int i = 0; i < count; i++)
            cells[i].real = ((const float *)array)[first + i * stride];
    } else if (cell_kind(dtype) == CELL_REAL) {
        for (int i = 0; i < count; i++)
            cells[i].real = dtype_load(dtype, array, first + i * stride);
    } else {
        for (int i = 0; i < count; i++)
            cells[i].integer = dtype_load_integer(dtype, array, first + i * stride);
    }
}

void cells_store(const Cell *cells, int count, DType dtype, void *array, int64_t first,
                 int64_t stride) {
    if (dtype == DTYPE_FP32) {
        for (int i = 0; i < count; i++)
            ((float *)array)[first + i * stride] = (float)cells[i].real;
    } else if (dtype_in(dtype, TYPES_FP8)) { /* dtype_store would saturate an infinity */
        for (int i = 0; i < count; i++)
            ((uint8_t *)array)[first + i * stride] =
                (uint8_t)minifloat_encode(dtype, cells[i].real, false);
    } else if (cell_kind(dtype) == CELL_REAL) {
        for (int i = 0; i < count; i++)
            dtype_store(dtype, array, first + i * stride, cells[i].real);
    } else {
        for (int i = 0; i < count; i++)
            dtype_store_integer(dtype, array, first + i * stride, cells[i].integer);
    }
}

/* An integer as a double that rounds to `to` as the integer itself would. Bits that a double has
 * no room for collapse into one, so that a narrower type still sees on which side of a tie it is.
 */
static double integer_to_real(Cell cell, CellKind from, DType to) {
    bool negative = from == CELL_SIGNED && cell.integer < 0;
    uint64_t magnitude = negative ? 0 - cell.natural : cell.natural;
    const uint64_t lost = 0x7ff;
    if (to != DTYPE_FP64 && magnitude >> 53 != 0 && (magnitude & lost) != 0)
        magnitude = (magnitude & ~lost) | (lost + 1);
    return negative ? -(double)magnitude : (double)magnitude;
}

static void round_reals(Cell *cells, int count, DType to, bool saturate) {
    if (to == DTYPE_FP32) {
        for (int i = 0; i < count; i++)
            cells[i].real = (float)cells[i].real;
    } else if (to != DTYPE_FP64) {
        saturate = saturate && dtype_in(to, TYPES_FP8);
        for (int i = 0; i < count; i++)
            cells[i].real = minifloat_decode(to, minifloat_encode(to, cells[i].real, saturate));
    }
}

static int64_t to_integer(Cell cell, CellKind from, DType to) {
    if (to == DTYPE_BOOL)
        return from == CELL_REAL ? cell.real != 0 : cell.integer != 0;
    int64_t element = 0;
    if (from == CELL_REAL)
        dtype_store(to, &element, 0, cell.real);
    else
        dtype_store_integer(to, &element, 0, cell.integer);
    return dtype_load_integer(to, &element, 0);
}

void cells_convert(Cell *cells, int count, CellKind from, DType to, bool saturate) {
    if (cell_kind(to) != CELL_REAL) {
        for (int i = 0; i < count; i++)
            cells[i].integer = to_integer(cells[i], from, to);
        return;
    }
    if (from != CELL_REAL)
        for (int i = 0; i < count; i++)
            cells[i].real = integer_to_real(cells[i], from, to);
    round_reals(cells, count, to, saturate);
}
