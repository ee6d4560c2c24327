/* A Walk: the order in which a back end goes through a Program's domain.
 *
 * The domain becomes two index spaces: `rows` over the kept axes, and `span`, the points of one
 * row. With no reduced axis there is one row that spans everything. A row is walked in passes:
 * pass p feeds the reductions, and makes the stores, that wait for p earlier rounds of reductions.
 * After the last pass come the stores of one value a row. */
#pragma once

#include "kernels/fusion/program.h"

/* Axes, merged wherever every access allows it. */
typedef struct Space {
    Shape shape;
    int64_t count;
    int64_t strides[PROGRAM_MAX_ACCESSES][SHAPE_MAX_RANK];
} Space;

typedef enum WalkKind {
    WALK_POINTWISE,
    WALK_ROWS,    /* a row's points are neighbours in memory */
    WALK_COLUMNS, /* neighbours in memory belong to different rows */
} WalkKind;

typedef struct Walk {
    const Program *program;
    WalkKind kind;
    Space rows;
    Space span;
    int rounds; /* of reductions; the passes are 0 to `rounds` */
    /* By instruction: the rounds that must end before it is known, and whether it changes along a
     * row. */
    int ready[PROGRAM_MAX_INSTRUCTIONS];
    bool varies[PROGRAM_MAX_INSTRUCTIONS];
} Walk;

/* A set of instructions. */
typedef struct Needs {
    bool has[PROGRAM_MAX_INSTRUCTIONS];
} Needs;

/* The Walk borrows the program. */
void walk_plan(const Program *program, Walk *walk);

/* The report's name for it. */
const char *walk_algorithm(const Walk *walk);

/* The space whose last axis runs along memory. */
const Space *walk_dense_space(const Walk *walk);

/* The pass that follows all others, and makes the stores of one value a row. */
static inline int walk_row_pass(const Walk *walk) {
    return walk->rounds + 1;
}

bool walk_pass_feeds(const Walk *walk, int pass, int instruction);
bool walk_pass_stores(const Walk *walk, int pass, int access);
bool walk_pass_has_stores(const Walk *walk, int pass);

/* The instructions that a pass evaluates; never reductions, nor those in `known` (may be NULL). */
Needs walk_needs(const Walk *walk, int pass, const Needs *known);

/* The size of a space's last axis, and an access's stride along it; 1 and 0 if it has no axes. */
int64_t space_last_size(const Space *space);
int64_t space_last_stride(const Space *space, int access);

/* Whether an access has a stride along any axis of the space. */
bool space_moves(const Space *space, int access);

int64_t space_offset(const Space *space, int access, int64_t index);
