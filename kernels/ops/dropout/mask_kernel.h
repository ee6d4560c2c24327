/* The launcher of mask.cu. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/dropout/mask.h"

cudaError_t dropout_launch_mask(const DropoutMask *mask, const Draws *draws, void *kept,
                                cudaStream_t stream);
