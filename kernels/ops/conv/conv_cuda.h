/* Convolution through cuDNN, apart from its candidates so that it can be planned with no GPU. */
#pragma once

#include "kernels/cuda/cudnn_plan.h"
#include "kernels/ops/conv/convolution.h"

/* How much of the epilogue the graph holds, which decides the engines that can take it. */
typedef enum ConvForm {
    CONV_FORM_PLAIN, /* none of it */
    /* All of it, in the one order that precompiled engines take: the residual, a bias that must be
     * there, and Relu or nothing. Only those engines are asked, and only on tensor cores. */
    CONV_FORM_FUSED,
    CONV_FORM_COMPILED, /* all of it, for engines that take seconds to compile; channels last */
} ConvForm;

/* A plan whose arguments are X, W and Y, or their gradients, and then the residual and the bias
 * where the graph has them. It narrows the query to the engines that suit the form. */
Status conv_plan_cudnn(const Convolution *conv, ConvForm form, const CudnnQuery *query,
                       CudnnPlan **plan, CudnnEngine *engine, Error *error);

static inline bool conv_form_has_bias(const Convolution *conv, ConvForm form) {
    return form == CONV_FORM_FUSED ||
           (form == CONV_FORM_COMPILED && conv->epilogue.bias_input >= 0);
}
