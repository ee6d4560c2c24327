/* The gradient rules of elementwise ops. At kinks and ties they do as PyTorch does. */
#pragma once

#include "kernels/core/builder.h"

/* For an op of one input that has a companion named like "SinGrad", which takes that input, the
 * output's gradient and the same attributes. */
void gradient_by_companion(Builder *builder, const Node *node, const Backward *backward);

/* For ops that are flat wherever they are smooth. */
void gradient_none(Builder *builder, const Node *node, const Backward *backward);

void gradient_neg(Builder *builder, const Node *node, const Backward *backward);
void gradient_cast(Builder *builder, const Node *node, const Backward *backward);
void gradient_add(Builder *builder, const Node *node, const Backward *backward);
void gradient_sub(Builder *builder, const Node *node, const Backward *backward);
void gradient_mul(Builder *builder, const Node *node, const Backward *backward);
void gradient_div(Builder *builder, const Node *node, const Backward *backward);
void gradient_pow(Builder *builder, const Node *node, const Backward *backward);
void gradient_max(Builder *builder, const Node *node, const Backward *backward);
void gradient_min(Builder *builder, const Node *node, const Backward *backward);
void gradient_where(Builder *builder, const Node *node, const Backward *backward);
