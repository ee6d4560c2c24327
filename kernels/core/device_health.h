/* Noticing that a device is lost. After some errors only a new process can use a GPU again. */
#pragma once

#include "kernels/core/device.h"

/* Marks the device as broken, logs that once, and fails. `doing` completes "while ...". */
Status device_lose(Device *device, const char *cause, const char *doing, Error *error);

/* Asks an idle device for a sign of life, so that one that has died is marked as broken before a
 * request meets it. Skips its turn while the device is transferring or capturing. */
void device_check_health(Device *device);
