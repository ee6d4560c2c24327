/* What one cell of a table says. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/core/dtype.h"

/* Without its quotes, and the spaces round it. */
typedef struct Cell {
    const char *start, *end;
    bool doubles_quotes;
} Cell;

/* What a cell can be read as. Text has none of these. */
typedef enum CellFlag {
    CELL_POINT = 1 << 0,    /* a number, if the decimal mark is a point */
    CELL_COMMA = 1 << 1,    /* a number, if it is a comma */
    CELL_TWO_WAYS = 1 << 2, /* both, with different values: 1,234 */
    CELL_INTEGER = 1 << 3,  /* a number of digits alone, and perhaps a sign */
    CELL_BOOLEAN = 1 << 4,
    CELL_BLANK = 1 << 5,
    CELL_NO_VALUE = 1 << 6,  /* a word for a missing value */
    CELL_HAS_COMMA = 1 << 7, /* it goes two ways, and its mark is a comma */
    CELL_BARE = 1 << 8,      /* a number has this or one of the units that follow */
    CELL_PERCENT = 1 << 9,
    CELL_CURRENCY = 1 << 10, /* the first of several bits, one for each sign */

    CELL_NUMBER = CELL_POINT | CELL_COMMA,
    CELL_MISSING = CELL_BLANK | CELL_NO_VALUE,
    CELL_CURRENCIES = 0xFF * CELL_CURRENCY,
} CellFlag;

/* `missing` lists further words for a missing value, with commas between; it may be NULL. */
unsigned cell_classify(Cell cell, const char *missing);

typedef enum CellResult {
    CELL_STORED,
    CELL_IS_MISSING, /* and the type has no NaN */
    CELL_IS_FRACTION,
    CELL_IS_OUT_OF_RANGE,
} CellResult;

/* Stores a number, a boolean or a missing value as array[index], of a number type or BOOL.
 * `decimal` is CELL_POINT or CELL_COMMA, and a number must have that flag. */
CellResult cell_store(Cell cell, const char *missing, unsigned decimal, DType dtype, void *array,
                      int64_t index);

static inline size_t cell_length(Cell cell) {
    return (size_t)(cell.end - cell.start);
}

Cell cell_of(const char *string);

/* Takes off spaces, no-break ones too. */
void cell_trim(Cell *cell);

/* Whatever the case of ASCII letters. */
bool cell_matches(Cell cell, Cell other);
bool cell_is_among(Cell cell, const char *list);

/* Takes the next entry of a list with commas between; false at its end, or if *list is NULL. */
bool cell_next_in_list(const char **list, Cell *entry);

/* Writes the cell's text, with doubled quotes made single, and returns its length. */
size_t cell_unquote(Cell cell, char *text);

/* For messages: "%.*s" shows the start of a cell. */
int cell_shown_length(Cell cell);
#define CELL_SHOWN(cell) cell_shown_length(cell), (cell).start
