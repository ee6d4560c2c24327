/* Einsum as ordinary nodes, in the order of a tree whose indices are the equation's. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/ops/linalg/contract/tree.h"
#include "kernels/ops/linalg/equation.h"

/* Whether a Shape can hold every intermediate. */
bool einsum_fits_shapes(const Tree *tree);

/* For real types, and a tree that fits. The region is for scratch. */
const Value *einsum_by_products(Builder *builder, const Node *node, const Equation *equation,
                                const Tree *tree, Region *region);
