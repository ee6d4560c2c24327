/* The epilogue of a product or a convolution: work on its result that it does in the same step.
 *
 *     Y = activation(result + bias + residual)
 *
 * An internal op takes one by declaring optional inputs named "bias" (one number for each position
 * along the axis that its `bias_axis` names) and "residual" (of Y's shape), both of Y's type, and
 * EPILOGUE_ATTRIBUTE, by setting OP_EPILOGUE, and by pointing Op.traits to an EpilogueTraits. The
 * epilogue pass then moves the Add and activation nodes that follow it in. That happens after
 * gradients and before batching, so a gradient rule never meets an activation or a residual, but a
 * batch rule does. Every candidate of the op must honour it: in its own kernel where it can, and
 * else by the calls below. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/epilogue_layout.h"

/* The choices are the names of the ops, in the order of Activation. */
#define EPILOGUE_ATTRIBUTE                                                                    \
    {                                                                                         \
        "activation",                                                                         \
            .kind = ATTRIBUTE_CHOICE,                                                         \
            .choices = CHOICES("none", "Relu", "Gelu", "GeluTanh", "Silu", "Sigmoid", "Tanh") \
    }

typedef struct EpilogueTraits {
    int (*bias_axis)(const Node *node); /* of the output, from 0 */
} EpilogueTraits;

Epilogue epilogue_of(const Node *node);
Activation epilogue_activation(const Node *node);

/* The choice of the attribute that stands for an op; NULL when the op is not one of them. */
const char *epilogue_activation_choice(const Op *op);

double epilogue_activate(Activation activation, double x);

/* For a CPU kernel that rounds only once: what becomes of `result`, which is element `index`. */
double epilogue_finish(const Epilogue *epilogue, const Launch *launch, int64_t index,
                       double result);

/* The launch's addresses, for a GPU kernel that calls epilogue.cuh. */
EpilogueData epilogue_data(const Epilogue *epilogue, const Launch *launch);

/* Applies it in place to the launch's first output; does nothing when it is empty. To leave out a
 * part that the kernel has done itself, clear that part in a copy. */
void epilogue_apply(const Epilogue *epilogue, const Launch *launch);
Status epilogue_launch_cuda(const Epilogue *epilogue, const Launch *launch, Error *error);
