/* Opens the devices that a list like "auto", "cpu,cpu" or "cuda:0,cuda:1" names. "cpu-sim" is the
 * CPU back end's GPU-like test mode. */
#pragma once

#include "kernels/core/summand.h"

typedef struct DeviceList {
    int count;
    Device *devices[DEVICES_MAX];
} DeviceList;

/* "auto" takes every GPU, else the CPU, and logs why. A named GPU that is missing is an error. */
Status devices_open(const char *names, const DeviceSettings *settings, DeviceList *list,
                    Error *error);
void devices_close(DeviceList *list);
