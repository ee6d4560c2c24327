/* The launcher of the direct convolution kernel. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/conv/convolution.h"

cudaError_t conv_launch_direct(const Convolution *conv, const void *x, const void *w, void *y,
                               cudaStream_t stream);
