/* The two ways in which gathers and scatters name places in `data`, their first input, with
 * `indices`, their second: by one coordinate for each element, or by tuples of coordinates. */
#pragma once

#include "kernels/core/builder.h"

/* The places, with the data seen as a matrix. */
typedef struct Addresses {
    const Value *matrix; /* [S, C] */
    const Value *rows;   /* [N], checked */
} Addresses;

/* Checks a node that has an `axis`. */
Status addressing_check_elements(const Node *node, Error *error);
Addresses addressing_build_elements(Builder *builder, const Node *node);

/* Checks the node, and gives the shape of what its tuples name. */
Status addressing_check_tuples(const Node *node, int64_t batch_dims, Shape *named, Error *error);
Addresses addressing_build_tuples(Builder *builder, const Node *node, int batch_dims);
