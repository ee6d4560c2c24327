/* What a user is told when CUDA cannot start. */
#include <cuda_runtime_api.h>
#include <string.h>

#include "kernels/cuda/backend.h"
#include "tests/unit/test.h"

static bool says(cudaError_t result, int driver_version, const char *words) {
    Error error;
    cuda_explain_no_device((int)result, driver_version, &error);
    return strstr(error.message, words) != NULL;
}

TEST(driver, each_cause_gets_its_own_advice) {
    CU_ASSERT(says(cudaErrorInsufficientDriver, 0, "--gpus all"));
    CU_ASSERT(says(cudaErrorInsufficientDriver, 12040, "too old: it supports CUDA 12.4"));
    CU_ASSERT(says(cudaErrorNoDevice, 13000, "CUDA_VISIBLE_DEVICES"));
}
