/* Reading an Einsum's equation against the shapes of its inputs. */
#pragma once

#include "kernels/core/graph.h"

/* An index names an axis. The axes of an ellipsis come first, aligned at their end, and then the
 * letters in the order of ASCII. That is also the order of an implicit output. */
enum { INDEX_LETTERS = SHAPE_MAX_RANK, INDEX_COUNT = INDEX_LETTERS + 52 };

typedef struct Indices {
    int count;
    int list[SHAPE_MAX_RANK];
} Indices;

typedef struct Equation {
    int64_t sizes[INDEX_COUNT];  /* an axis of size 1 broadcasts to these */
    int last_input[INDEX_COUNT]; /* the last in which its size is not 1 */
    Indices output;
} Equation;

Status equation_read(const Node *node, Equation *equation, Error *error);

/* Reads the term at *text for a tensor of that rank, and leaves *text at the next one. */
Status equation_next_term(const char **text, int rank, Indices *indices, Error *error);

/* -1 when it is absent. */
int indices_find(const Indices *indices, int index);
