/* The CPU back end: the default where there is no GPU, and the reference for every kernel. */
#pragma once

#include "kernels/core/device.h"

Status cpu_open(const DeviceSettings *settings, Device **device, Error *error);

/* The same kernels behind a GPU's manners, for tests: it defers work until that is awaited, bakes
 * addresses into captures, poisons fresh and freed memory, and rejects waits during a capture. */
Status cpu_open_simulated(const DeviceSettings *settings, Device **device, Error *error);
