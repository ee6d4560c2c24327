/* A contraction while it is compiled: strokes in an order in which they can run, on temporaries
 * that have no addresses yet. A lack of memory sticks in `failed`. */
#pragma once

#include "kernels/ops/linalg/contract/contraction.h"
#include "kernels/ops/linalg/contract/tree.h"

/* A tensor in a buffer or, where that is the workspace, in a temporary. */
typedef struct Operand {
    int buffer;
    int temporary;
    int64_t offset;
    int axis_count;
    const Axis *axes; /* the slowest first. In a buffer, some may have an extent of 1 */
} Operand;

typedef struct Temporary {
    size_t bytes, offset;
    int first_level, last_level;
} Temporary;

typedef struct DraftStroke {
    Stroke stroke; /* with buffers by their own numbers */
    int temporaries[ROLE_COUNT];
    Matrices matrices;
    bool wide;
    int64_t slices;
    int stage, level, number;
} DraftStroke;

typedef struct Draft {
    const Assignment *assignment;
    const Network *network; /* the one being drafted */
    int cut_count;
    int cuts[LEGS_MAX]; /* its sliced indices */
    int stage;
    Region region; /* for that network's operands */
    Text loops, strokes, temporaries;
    bool failed;
} Draft;

#define DRAFTED(draft, list, type) ((type *)(void *)(draft)->list.data)
#define DRAFTED_COUNT(draft, list, type) ((int)((draft)->list.length / sizeof(type)))

/* strokes.c */

/* 0 if it lacks the index. */
int64_t operand_stride(const Operand *operand, int64_t index);
int64_t draft_size(const Draft *draft, const Operand *operand);

/* A dense temporary with those indices, the slowest first. */
Operand draft_temporary(Draft *draft, const Legs *order);

/* c = a b, summed over what c lacks. `b` and `matrices` may be NULL. */
void draft_stroke(Draft *draft, const Operand *a, const Operand *b, const Operand *c,
                  const Matrices *matrices);
void draft_clear(Draft *draft, int buffer, int64_t count);

/* layouts.c */

/* Contracts `a` and `b`, which may be NULL, down to `kept`: into `target` or, if that is NULL, into
 * a temporary whose layout suits the work. */
Operand draft_contract(Draft *draft, const Operand *a, const Operand *b, const Legs *kept,
                       const Operand *target);

/* waves.c */

/* Strokes run early, beside others, while that takes at most `spare_bytes` more. */
Status draft_schedule(Draft *draft, size_t spare_bytes, Contraction *contraction, Error *error);
