/* The two internal ops by which a graph asks for gradients. pass_gradient replaces them.
 *
 *     Seed(V, seed, earlier?) -> seeds    starts the gradient at V. The seeds form one chain
 *     Grad(X, seeds) -> X's gradient      takes the end of that chain */
#pragma once

#include "kernels/core/op.h"

extern const Op op_seed;
extern const Op op_grad;
