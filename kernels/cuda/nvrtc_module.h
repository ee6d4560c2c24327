/* Generated kernels, loaded on a device. Plans with the same source share one. Thread-safe. */
#pragma once

#include "kernels/cuda/context.h"

typedef struct NvrtcModule NvrtcModule;

/* Finds the module in memory or on disk, or compiles it. `name` is its extern "C" kernel. */
Status nvrtc_module_acquire(Device *device, const char *source, const char *name,
                            NvrtcModule **module, Error *error);

/* The caller's launches must have ended. A few modules that nothing uses stay loaded. NULL is
 * fine. */
void nvrtc_module_release(NvrtcModule *module);

/* For cudaLaunchKernel. */
const void *nvrtc_module_kernel(const NvrtcModule *module);

/* Unloads a closing device's idle modules. */
void nvrtc_module_forget_device(Device *device);
