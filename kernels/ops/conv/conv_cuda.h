/* Convolution through cuDNN, apart from its candidates so that it can be planned with no GPU. */
#pragma once

#include "kernels/cuda/cudnn_plan.h"
#include "kernels/ops/conv/convolution.h"

/* A plan whose arguments are X, W and Y. */
Status conv_plan_cudnn(const Convolution *conv, const CudnnQuery *query, CudnnPlan **plan,
                       CudnnEngine *engine, Error *error);
