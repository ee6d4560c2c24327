/* The index arithmetic of fusion. A term is a value laid over a group's domain: its strides say
 * which of its elements each point of the domain means. Computing a term inside the group lays its
 * node's inputs over the domain too, which may cut an axis in two or add reduced axes. */
#pragma once

#include "kernels/core/graph.h"
#include "kernels/fusion/program.h"

typedef enum Role {
    ROLE_OTHER,
    ROLE_VIEW,
    ROLE_MOVE, /* Transpose and Expand, which only change strides */
    ROLE_ELEMENTWISE,
    ROLE_REDUCE,
} Role;

typedef struct Term {
    const Value *value; /* never a view's output */
    Role role;          /* ROLE_OTHER while the value comes from outside the group */
    bool tried;
    bool stored;
    int operand_count;
    int operands[SCALAR_MAX_OPERANDS];
    int64_t strides[SHAPE_MAX_RANK];
} Term;

/* One term more than a Program has instructions, as room for one that turns out to be known. */
enum { TERMS_MAX = PROGRAM_MAX_INSTRUCTIONS + 1 };

typedef struct Terms {
    Shape domain;
    bool reduced[SHAPE_MAX_RANK];
    int count;
    Term list[TERMS_MAX];
} Terms;

Role fuse_role(const Node *node);

/* Starts with one term that covers the domain. */
void terms_begin(Terms *terms, const Value *value);
void terms_copy(Terms *target, const Terms *source);

/* Adds a value with as many elements as term `model`, laid out alike. Gives its index, or -1. */
int terms_add_like(Terms *terms, const Value *value, int model);

/* Computes a term from its node's inputs; sources[id] is the value behind any views. False when
 * they do not fit the domain, which leaves `terms` useless. */
bool terms_compute(Terms *terms, int index, const Value *const *sources);

/* Whether a term changes along every axis. */
bool terms_fills_domain(const Terms *terms, int index);

/* Whether a term changes along exactly the axes that are not reduced. If none is reduced yet and
 * `claim` is set, those that the term lacks become so. */
bool terms_one_per_row(Terms *terms, int index, bool claim);

/* Whether a term from outside travels as a kernel argument, not as a load. */
bool term_is_constant(const Term *term);
