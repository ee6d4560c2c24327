/* Reading an Einsum's equation against the shapes of its inputs. */
#pragma once

#include "kernels/core/graph.h"

/* An index names an axis. The axes of an ellipsis come first, aligned at their end, and then the
 * equation's letters in the order of Unicode. That is also the order of an implicit output. */
enum { INDEX_LETTERS = SHAPE_MAX_RANK };

typedef struct Indices {
    int count;
    int list[SHAPE_MAX_RANK];
} Indices;

typedef struct Equation {
    int index_count;
    uint32_t *letters; /* by index */
    int64_t *sizes;    /* by index; an axis of size 1 broadcasts to these */
    Indices *terms;    /* by input */
    Indices output;
} Equation;

/* What the equation points to comes from the region. */
Status equation_read(const Node *node, Region *region, Equation *equation, Error *error);

Shape equation_shape(const Equation *equation, const Indices *indices);

/* -1 when it is absent. */
int indices_find(const Indices *indices, int index);
