/* The launchers of attention's own kernels. For C and CUDA C++. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/fault.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/attention/flash_layout.h"
#include "kernels/ops/attention/rotary_layout.h"

cudaError_t flash_launch_forward(const Flash *flash, const FlashTensors *tensors,
                                 cudaStream_t stream);

/* `workspace` has FLASH_ROW_TOTALS times the size of `lse`. */
enum { FLASH_ROW_TOTALS = 3 };
cudaError_t flash_launch_backward(const Flash *flash, const FlashTensors *tensors, void *workspace,
                                  cudaStream_t stream);

/* Gives each row that sees no key zeros in Y and plus infinity in `lse`. There must be a bias. */
cudaError_t flash_launch_clear_masked(const Flash *flash, const FlashTensors *tensors,
                                      cudaStream_t stream);

typedef struct RotaryTensors {
    const void *x, *cos, *sin;
    const int64_t *positions; /* may be NULL */
    void *y;
} RotaryTensors;

cudaError_t rotary_launch(const Rotary *rotary, const RotaryTensors *tensors, FaultSlot fault,
                          cudaStream_t stream);

#ifdef __cplusplus
}
#endif
