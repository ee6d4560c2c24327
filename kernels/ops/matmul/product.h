/* Product: the internal op that every matrix product becomes.
 *
 * An operand is a stack of matrices (rank 3), or one matrix that the whole stack shares (rank 2).
 */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/ops/matmul/product_layout.h"

#define TYPES_PRODUCT (TYPES_FLOAT | TYPE(INT32) | TYPE(INT64) | TYPE(UINT32) | TYPE(UINT64))

extern const Op product_op;

/* alpha A B + bias. The operands have two axes or more, and those before the last two broadcast. */
typedef struct ProductSpec {
    const Value *a, *b;
    const Value *bias; /* NULL, or one number for each column, of type `output` */
    bool transpose_a, transpose_b;
    double alpha;
    DType output; /* the operands' type, or FP32 from narrower floats */
} ProductSpec;

/* Builds one Product and the reshaping round it. */
const Value *product_build(Builder *builder, ProductSpec spec);

ProductLayout product_layout(const Node *node);

/* For `prepare`: notes that the kernel multiplies in `compute`, unless `strict` refuses that. */
Status product_note_precision(const Problem *problem, Precision compute, Kernel *kernel,
                              Error *error);
