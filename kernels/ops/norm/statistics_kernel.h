/* The launcher of the Statistics kernels. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/norm/statistics.h"

/* Any of the outputs may be NULL. Addresses are 32-byte aligned. */
cudaError_t statistics_launch(const StatisticsPlan *plan, const void *x, void *const *outputs,
                              void *workspace, cudaStream_t stream);
