/* The launchers of conv.cu. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/conv/convolution.h"

/* The convolution in its direction, without its epilogue. `first` and `second` are the op's inputs.
 */
cudaError_t conv_launch_direct(const Convolution *conv, const void *first, const void *second,
                               void *result, cudaStream_t stream);

/* Converts operands of a narrower type to FP32. */
cudaError_t conv_launch_widen(DType dtype, const void *source, float *target, int64_t count,
                              cudaStream_t stream);
