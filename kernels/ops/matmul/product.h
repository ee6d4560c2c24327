/* Product: the internal op that every matrix product becomes.
 *
 * An operand is a stack of matrices (rank 3), or one matrix that the whole stack shares (rank 2).
 */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/ops/matmul/product_layout.h"

#define TYPES_PRODUCT (TYPES_FLOAT | TYPE(INT32) | TYPE(INT64) | TYPE(UINT32) | TYPE(UINT64))
#define TYPES_QUANTIZED (TYPE(FP8E4M3) | TYPE(INT8))

extern const Op product_op;

/* alpha A B + bias. The operands have two axes or more, and those before the last two broadcast. */
typedef struct ProductSpec {
    const Value *a, *b;
    const Value *bias; /* NULL, or one number for each column, of type `output` */
    bool transpose_a, transpose_b;
    double alpha;
    /* precision_sum_type of the operands'; or theirs, if it has 16 bits; or BF16 from FP8. */
    DType output;
} ProductSpec;

/* Builds one Product and the reshaping round it. */
const Value *product_build(Builder *builder, ProductSpec spec);

/* The product in the precision that the request asks for, with any type as spec.output. */
const Value *product_multiply(Builder *builder, ProductSpec spec);

/* Sets the gradients of the wanted ones of spec.a, spec.b and spec.bias, which are the node's first
 * three inputs, reshaped. */
void product_differentiate(Builder *builder, const Node *node, ProductSpec spec,
                           const Backward *backward);

ProductLayout product_layout(const Node *node);

/* For `prepare`: notes that the kernel multiplies in `compute`, unless `strict` refuses that. */
Status product_note_precision(const Problem *problem, Precision compute, Kernel *kernel,
                              Error *error);
