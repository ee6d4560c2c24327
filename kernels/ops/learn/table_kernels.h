/* The launchers in table.cu. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/learn/table_layout.h"

/* To FP32, FP64 or INT64. */
cudaError_t table_launch_convert(const Table *table, DType dtype, void *target,
                                 cudaStream_t stream);

/* Sets *index, on the device, to that of the first such element, or -1. The table holds floats. */
cudaError_t table_launch_find(const Table *table, bool allow_nan, int64_t *index,
                              cudaStream_t stream);
