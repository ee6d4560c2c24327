/* The GPU kernel that applies an epilogue to a finished result. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/epilogue_layout.h"

cudaError_t epilogue_kernel_launch(const Epilogue *epilogue, EpilogueData data, void *y,
                                   cudaStream_t stream);

#ifdef __cplusplus
}
#endif
