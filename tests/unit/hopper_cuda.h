/* A described GPU, about which cuDNN answers with none present. */
#pragma once

#include <dlfcn.h>

#include "kernels/cuda/cudnn_plan.h"
#include "tests/unit/test.h"

static const char HOPPER[] =
    "{\"deviceName\": \"NVIDIA H200\", \"deviceVer\": 900, \"driverVer\": 13000, "
    "\"cudaDeviceId\": 0, \"pciDeviceId\": 0, \"isTccDriver\": 0, \"supportCoopLaunch\": 1, "
    "\"multiProcessorCount\": 132, \"warpSize\": 32, \"maxCtasPerSM\": 32, "
    "\"maxThreadsPerSM\": 2048, \"maxThreadsPerBlock\": 1024, \"maxBlockSize\": [1024, 1024, 64], "
    "\"maxGridSize\": [2147483647, 65535, 65535], \"maxRegistersPerSM\": 65536, "
    "\"regsPerBlock\": 65536, \"maxSharedMemoryPerBlock\": 49152, "
    "\"maxSharedMemoryPerBlockOptin\": 232448, \"reservedSharedMemoryPerBlock\": 1024, "
    "\"totalGlobalMem\": 150109880320, \"l2CacheSize\": 62914560, \"smClockRateKHz\": 1980000, "
    "\"memClockRateKHz\": 3201000}";

static inline CudnnQuery hopper_query(const PlanOptions *options, DType dtype) {
    CudnnQuery query = cudnn_query(NULL, options, dtype);
    query.description = HOPPER;
    return query;
}

/* Whether cuDNN will list the engines that it compiles. If not, the running test is skipped. */
static inline bool hopper_has_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    if (driver == NULL) {
        test_skip("cuDNN lists such engines only with libcuda.so.1, for which the toolkit's stub "
                  "will do");
        return false;
    }
    dlclose(driver);
    return true;
}
