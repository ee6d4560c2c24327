/* The launcher of descend.cu. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/loss/descent.h"

/* The addresses travel as the kernel's arguments, so a captured graph needs no table in memory. */
enum { DESCEND_LAUNCH_TENSORS = 128 };

/* Takes up to that many FP32 or FP64 tensors, whose addresses are 16-byte aligned. */
cudaError_t descend_launch(const Descent *descent, DType dtype, const void *rate, const void *push,
                           const DescentTensor *tensors, int count, cudaStream_t stream);
