/* The launcher of noise.cu. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/random/noise.h"

cudaError_t noise_launch(const Noise *noise, const Draws *draws, void *output, cudaStream_t stream);
