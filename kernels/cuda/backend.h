/* The CUDA back end, as the rest of the server sees it. Needs no CUDA header. */
#pragma once

#include "kernels/core/device.h"

/* At least 1 on success; else the error says why there is no GPU, and what to do. */
Status cuda_count_devices(int *count, Error *error);

Status cuda_open(int ordinal, const DeviceSettings *settings, Device **device, Error *error);

/* Words a failed count, from its cudaError_t and the CUDA version of the driver (0 for none). */
Status cuda_explain_no_device(int result, int driver_version, Error *error);
