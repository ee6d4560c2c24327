/* What MatMulInteger shares with MatMul. */
#pragma once

#include "kernels/ops/matmul/product.h"

/* A vector as a matrix whose new axis is at `axis`; any other shape as it is. */
Shape matmul_as_matrix(Shape shape, int axis);

/* Both read only the node's first two inputs. */
Status matmul_infer(const Node *node, ValueType *outputs, Error *error);
ProductSpec matmul_spec(Builder *builder, const Node *node);
