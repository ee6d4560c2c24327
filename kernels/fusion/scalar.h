/* The scalar functions that elementwise ops apply. Their formulas are in scalar_table.h. */
#pragma once

#include "kernels/fusion/cells.h"

enum { SCALAR_MAX_OPERANDS = 3 };

typedef enum ScalarId {
    SCALAR_NONE,
#define SCALAR(name, ...) SCALAR_##name,
#define UNARY(name, ...) SCALAR_##name, SCALAR_##name##Grad,
#include "kernels/fusion/scalar_table.h"
    SCALAR_END,
} ScalarId;

/* Consecutive cells, or with a step of 0 one cell that stands for them all. */
typedef struct Operand {
    const Cell *cells;
    int step;
} Operand;

/* All SCALAR_MAX_OPERANDS operands must be readable. `result` may be the first one's cells. */
typedef void (*ScalarLoop)(Cell *result, const Operand *operands, int count);

typedef struct Scalar {
    const char *name; /* also its op's */
    ScalarLoop loops[CELL_KINDS];
    const char *real_text;
    const char *integer_text;
    const char *quick_text; /* may be NULL */
} Scalar;

const Scalar *scalar_at(ScalarId id);

/* SCALAR_NONE when the op of that name is not elementwise. */
ScalarId scalar_named(const char *name);
